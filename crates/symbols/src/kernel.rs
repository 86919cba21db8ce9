//! The kernel's symbols from kallsyms, and the identity of the running kernel.

use crate::elf::Elf;
use crate::table::{Binding, Entry, Symbol, SymbolTable};
use oxperf_base::Address;
use oxperf_base::proc::{KernelSymbol, Region};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

struct Progress {
    /// `None` once all is read.
    input: Option<BufReader<File>>,
    entries: Vec<Entry>,
    names: Vec<u8>,
}

/// The kernel takes a tenth of a second to list all its symbols. It lists its own in address order, so we read
/// only as far as the addresses that are asked for.
pub struct Kallsyms(Mutex<Progress>);

impl Kallsyms {
    /// `None` if the file cannot be read, or hides its addresses from this user.
    pub fn open(path: &Path) -> Option<Self> {
        let input = Some(BufReader::new(crate::mapped::open_regular(path).ok()?));
        let mut progress = Progress { input, entries: Vec::new(), names: Vec::new() };
        // A copy of the file may be in any order.
        progress.read_until(|entries| path.starts_with("/proc") && !entries.is_empty());
        (!progress.entries.is_empty()).then(|| Self(Mutex::new(progress)))
    }

    pub fn find(&self, Address(address): Address) -> Option<Symbol> {
        let mut progress = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        progress.read_until(|entries| entries.last().is_some_and(|last| last.start > address));
        let Progress { entries, names, .. } = &*progress;
        // Among aliases perf takes the last.
        let next = entries.partition_point(|entry| entry.start <= address);
        let entry = entries[..next].last()?;
        let end = entries.get(next).map_or(entry.end, |next| next.start.min(entry.end));
        let name = names[entry.name as usize..].split(|byte| *byte == 0).next()?;
        (address < end).then(|| Symbol {
            name: crate::demangle::demangle(name),
            start: Address(entry.start),
            end: Address(end),
        })
    }

    pub fn address_of(&self, name: &str) -> Option<Address> {
        let mut progress = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let wanted = [name.as_bytes(), &[0]].concat();
        for index in 0.. {
            progress.read_until(|entries| entries.len() > index);
            let entry = progress.entries.get(index)?;
            if progress.names[entry.name as usize..].starts_with(&wanted) {
                return Some(Address(entry.start));
            }
        }
        None
    }

    pub fn into_table(self) -> SymbolTable {
        let mut progress = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        progress.read_until(|_| false);
        let mut table = SymbolTable { entries: progress.entries, strings: vec![progress.names.into()] };
        table.sort();
        table
    }
}

impl Progress {
    fn read_until(&mut self, is_enough: impl Fn(&[Entry]) -> bool) {
        /// No function is longer. It keeps the last symbol before a gap from claiming the gap.
        const LONGEST: u64 = 1 << 20;
        /// Per-CPU symbols, which come first, have small addresses. A list with no others hides them all.
        const MOST_ZEROS: usize = 16;
        let (mut text, mut zeros, mut is_ordered) = (Vec::new(), 0, true);
        while let Some(input) = self.input.as_mut().filter(|_| !is_ordered || !is_enough(&self.entries)) {
            text.clear();
            if input.read_until(b'\n', &mut text).unwrap_or(0) == 0 || zeros > MOST_ZEROS {
                self.input = None;
                self.entries.sort_by_key(|entry| entry.start);
                return;
            }
            let Some(line) = KernelSymbol::parse(&text) else { continue };
            zeros = if line.address.0 == 0 { zeros + 1 } else { 0 };
            if line.address.0 != 0 && b"TWDB".contains(&line.kind.to_ascii_uppercase()) && !line.name.starts_with(b"$")
            {
                is_ordered &= line.module.is_none();
                let (start, name) = (line.address.0, self.names.len() as u32);
                let end = start.saturating_add(LONGEST);
                self.entries.push(Entry { start, end, is_sized: false, binding: Binding::Global, strings: 0, name });
                self.names.extend_from_slice(line.name);
                self.names.push(0);
            }
        }
    }
}

/// The build id in a file of bare notes, such as `/sys/kernel/notes`.
pub fn build_id_in_notes(path: &Path) -> Option<Vec<u8>> {
    const GNU_BUILD_ID: usize = 3;
    let notes = std::fs::read(path).ok()?;
    let mut rest = &notes[..];
    loop {
        let (header, body) = rest.split_first_chunk::<12>()?;
        let [name_size, size, kind] = [0, 1, 2].map(|index| u32::from_ne_bytes(header.as_chunks().0[index]) as usize);
        let (name, body) = body.split_at_checked(name_size.next_multiple_of(4))?;
        if kind == GNU_BUILD_ID && name == b"GNU\0" {
            return body.get(..size).map(<[u8]>::to_vec);
        }
        rest = body.get(size.next_multiple_of(4)..)?;
    }
}

/// The vdso that the running kernel maps into every process of our word size.
pub fn running_vdso() -> Option<Elf> {
    use std::os::unix::fs::FileExt;
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let region = Region::parse_all(&maps).find(|region| region.path == b"[vdso]")?;
    let mut image = vec![0; region.end.bytes_from(region.start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut image, region.start.0).ok()?;
    Elf::parse(image.into(), Path::new("[vdso]")).ok()
}
