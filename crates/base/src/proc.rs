//! The tables of `/proc` that have a format of their own. Names in them are bytes, which need not be UTF-8.

use crate::{Address, FileOffset, Pid};
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

fn parse_hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

/// A line of `/proc/PID/maps`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region<'a> {
    /// Its first byte.
    pub start: Address,
    /// The first byte after it.
    pub end: Address,
    /// Like `r-xp`.
    pub permissions: &'a str,
    /// Where in the file it starts.
    pub offset: FileOffset,
    /// The major number of the file's device.
    pub major: u32,
    /// The minor number of the file's device.
    pub minor: u32,
    /// 0 where there is no file.
    pub inode: u64,
    /// A file, a name such as `[vdso]`, or nothing.
    pub path: &'a [u8],
}

impl<'a> Region<'a> {
    /// Every region in the contents of a `maps` file.
    pub fn parse_all(maps: &'a [u8]) -> impl Iterator<Item = Self> {
        maps.split(|byte| *byte == b'\n').filter_map(Self::parse)
    }

    fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let mut next_text = || str::from_utf8(fields.next()?).ok();
        let (start, end) = next_text()?.split_once('-')?;
        let permissions = next_text()?;
        let offset = next_text()?;
        let (major, minor) = next_text()?.split_once(':')?;
        let inode = next_text()?;
        Some(Self {
            start: Address(parse_hex(start)?),
            end: Address(parse_hex(end)?),
            permissions,
            offset: FileOffset(parse_hex(offset)?),
            major: u32::from_str_radix(major, 16).ok()?,
            minor: u32::from_str_radix(minor, 16).ok()?,
            inode: inode.parse().ok()?,
            path: fields.next().unwrap_or_default().trim_ascii_start(),
        })
    }
}

/// The ways to a mapped file through its live process, which also lead into containers and to deleted files.
pub fn paths_to_mapped_file(proc: &Path, pid: Pid, addresses: &Range<Address>, path: &[u8]) -> Vec<PathBuf> {
    let process = proc.join(pid.to_string());
    let by_address = process.join(format!("map_files/{:x}-{:x}", addresses.start, addresses.end));
    let mut below_root = OsString::from(process.join("root"));
    below_root.push(OsStr::from_bytes(path));
    let mut paths = vec![by_address, below_root.into()];
    if path.ends_with(b" (deleted)") {
        paths.push(process.join("exe"));
    }
    paths
}

/// A line of `/proc/kallsyms`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelSymbol<'a> {
    /// 0 where the kernel hides it from this user.
    pub address: Address,
    /// The letter that `nm` would give it.
    pub kind: u8,
    /// As the linker knows it.
    pub name: &'a [u8],
    /// With its brackets.
    pub module: Option<&'a [u8]>,
}

impl<'a> KernelSymbol<'a> {
    /// Also reads a line of a copy that an editor has saved.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let mut words = line.split(|byte| *byte <= b' ').filter(|word| !word.is_empty());
        // Not `from_str_radix`, whose check for UTF-8 shows in the time that a kernel's 200,000 lines take.
        let mut address = 0;
        for digit in words.next().filter(|digits| digits.len() <= 16)? {
            address = address << 4 | u64::from(char::from(*digit).to_digit(16)?);
        }
        Some(Self { address: Address(address), kind: words.next()?[0], name: words.next()?, module: words.next() })
    }
}

/// A line of `/proc/modules`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadedModule {
    /// Without brackets.
    pub name: String,
    /// Where its code starts.
    pub address: Address,
    /// Of its code and data together, which need not be adjacent.
    pub size: u64,
}

impl LoadedModule {
    /// Those in a `modules` file whose addresses are not hidden, in address order.
    pub fn read_all(path: &Path) -> Vec<Self> {
        let text = std::fs::read_to_string(path).unwrap_or_default();
        let mut modules: Vec<Self> = text.lines().filter_map(Self::parse).collect();
        modules.sort_by_key(|module| module.address);
        modules
    }

    fn parse(line: &str) -> Option<Self> {
        let words: Vec<&str> = line.split_whitespace().collect();
        let [name, size, _users, _dependents, _state, address, ..] = words[..] else { return None };
        let address = parse_hex(address).filter(|address| *address != 0)?;
        Some(Self { name: name.to_owned(), address: Address(address), size: size.parse().ok()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_spaces_and_its_bytes() {
        let maps = b"1000-3000 r-xp 00002000 fe:01 77     /a b/\xff (deleted)\n4000-5000 rw-p 00000000 00:00 0 \n";
        let regions: Vec<Region> = Region::parse_all(maps).collect();
        let file = Region {
            start: Address(0x1000),
            end: Address(0x3000),
            permissions: "r-xp",
            offset: FileOffset(0x2000),
            major: 0xfe,
            minor: 1,
            inode: 77,
            path: b"/a b/\xff (deleted)",
        };
        assert_eq!(regions.len(), 2);
        assert_eq!(regions[0], file);
        assert_eq!(regions[1].path, b"");
    }

    #[test]
    fn a_kernel_symbol_may_be_a_modules() {
        let symbol = KernelSymbol::parse(b"ffffffffc0001000 t kvm_run\t[kvm]\r\n").unwrap();
        assert_eq!(symbol.address, Address(0xffff_ffff_c000_1000));
        assert_eq!((symbol.kind, symbol.name, symbol.module), (b't', &b"kvm_run"[..], Some(&b"[kvm]"[..])));
        assert_eq!(KernelSymbol::parse(b"no address here"), None);
    }

    #[test]
    fn a_module_whose_address_is_hidden_is_left_out() {
        let module = LoadedModule::parse("kvm 4096 1 kvm_intel, Live 0xffffffffc0001000 (OE)").unwrap();
        assert_eq!((&*module.name, module.address, module.size), ("kvm", Address(0xffff_ffff_c000_1000), 4096));
        assert_eq!(LoadedModule::parse("kvm 4096 1 - Live 0x0000000000000000"), None);
    }
}
