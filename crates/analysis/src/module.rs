//! Something that holds code: a file, the kernel, or a JIT compiler's memory. It gives names to its offsets.

use crate::sources::Sources;
use oxperf_base::text::printable;
use oxperf_base::{Address, FileOffset, Nanos};
use oxperf_symbols::jit::JitCode;
use oxperf_symbols::mapped::open_regular;
use oxperf_symbols::unwind::Rule;
use oxperf_symbols::{Binary, Inline, Missing, SourceLine, Symbol, Wanted, kernel};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Offsets are those of the file.
    File,
    Vdso,
    /// Offsets are addresses, or once `Module::pin` has found the function, its index and an offset into it.
    Jit {
        pid: u32,
    },
    /// Offsets are addresses. The anchor is a symbol whose address shows where the kernel was loaded.
    Kernel {
        anchor: String,
        anchor_address: u64,
    },
    /// Offsets count from the module's address.
    KernelModule {
        address: u64,
    },
    KernelFunction {
        size: u64,
    },
    /// Mapped, but with no names to give.
    Nameless,
    /// Stands for addresses that nothing is mapped at.
    Unmapped {
        is_kernel: bool,
    },
}

/// How much to find out about an address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Detail {
    pub inlines: bool,
    pub lines: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Naming {
    /// Its start and end are offsets of the module.
    pub symbol: Option<Symbol>,
    /// The innermost first.
    pub inlines: Vec<Inline>,
    /// In the innermost function.
    pub line: Option<SourceLine>,
}

enum Code {
    /// `slide` takes a kernel's offsets to its linker's addresses.
    Binary {
        binary: Box<Binary>,
        slide: Option<u64>,
    },
    Kallsyms {
        slide: u64,
    },
    Jit {
        code: JitCode,
        clock_offset: u64,
    },
    None,
}

/// Marks the offsets that [`Module::pin`] makes. No user address has this bit.
const PINNED: u64 = 1 << 63;

pub struct Module {
    /// Rises in the order of first appearance.
    pub id: u32,
    pub path: String,
    /// The short name that reports show.
    pub name: String,
    pub kind: Kind,
    pub wanted: Wanted,
    sources: Arc<Sources>,
    /// The path of the process's jitdump file, and when it was mapped.
    jitdump: OnceLock<(PathBuf, u64)>,
    code: OnceLock<Result<Code, Missing>>,
}

impl Module {
    /// The ids before it are those of the two unmapped modules.
    pub(crate) const FIRST_ID: u32 = 2;

    pub(crate) fn new(id: u32, path: String, name: String, kind: Kind, wanted: Wanted, sources: Arc<Sources>) -> Self {
        Self { id, path, name, kind, wanted, sources, jitdump: OnceLock::new(), code: OnceLock::new() }
    }

    pub(crate) fn unmapped(is_kernel: bool, sources: Arc<Sources>) -> Self {
        let name = || "[unknown]".to_owned();
        Self::new(is_kernel.into(), name(), name(), Kind::Unmapped { is_kernel }, Wanted::default(), sources)
    }

    pub fn is_kernel(&self) -> bool {
        matches!(
            self.kind,
            Kind::Kernel { .. }
                | Kind::KernelModule { .. }
                | Kind::KernelFunction { .. }
                | Kind::Unmapped { is_kernel: true }
        )
    }

    pub fn is_unmapped(&self) -> bool {
        matches!(self.kind, Kind::Unmapped { .. })
    }

    /// A path of the recorded machine, on this one.
    pub(crate) fn rooted(&self, path: &Path) -> PathBuf {
        self.sources.finder.rooted(path)
    }

    /// For the kernel: where a symbol was while the recording was made.
    pub fn kernel_address_of(&self, name: &str) -> Option<u64> {
        match self.code() {
            Code::Kallsyms { slide } => Some(self.sources.kallsyms().ok()?.address_of(name)?.0.wrapping_sub(*slide)),
            Code::Binary { binary, slide } => {
                Some(binary.symbols().named(name).next()?.start.0.wrapping_sub((*slide)?))
            }
            _ => None,
        }
    }

    /// Whether this is the running kernel, at the address that it has now.
    pub fn is_running_kernel(&self) -> bool {
        let is_in_place = |anchor: &str, address| {
            self.sources.kallsyms().ok().and_then(|symbols| symbols.address_of(anchor)) == Some(address)
        };
        matches!(&self.kind, Kind::Kernel { anchor, anchor_address } if self.sources.is_running_kernel() && is_in_place(anchor, Address(*anchor_address)))
    }

    pub(crate) fn set_jitdump(&self, path: &[u8], time: u64) {
        _ = self.jitdump.set((PathBuf::from(OsStr::from_bytes(path)), time));
    }

    fn code(&self) -> &Code {
        self.code.get_or_init(|| self.load()).as_ref().unwrap_or(&Code::None)
    }

    fn load(&self) -> Result<Code, Missing> {
        let Sources { finder, release, .. } = &*self.sources;
        let build_id = self.wanted.build_id.as_deref();
        let binary = |elf| Box::new(Binary::new(elf, finder.clone()));
        Ok(match &self.kind {
            Kind::File => Code::Binary { binary: binary(finder.binary(&self.wanted)?), slide: None },
            Kind::Vdso => {
                Code::Binary { binary: binary(finder.vdso(build_id, self.sources.is_running_kernel())?), slide: None }
            }
            Kind::Jit { pid } => self.load_jit(*pid)?,
            Kind::Kernel { anchor, anchor_address } => {
                let slide = |now: Option<Address>| {
                    now.filter(|_| *anchor_address != 0).map_or(0, |now| now.0.wrapping_sub(*anchor_address))
                };
                match finder.kernel_image(build_id, release) {
                    Ok(elf) if finder.kallsyms.is_none() => {
                        let binary = binary(elf);
                        let slide = Some(slide(binary.symbols().named(anchor).next().map(|symbol| symbol.start)));
                        Code::Binary { binary, slide }
                    }
                    Err(missing) if finder.vmlinux.is_some() => return Err(missing),
                    _ => Code::Kallsyms { slide: slide(self.sources.kallsyms()?.address_of(anchor)) },
                }
            }
            Kind::KernelModule { address } => {
                self.sources.kallsyms()?;
                Code::Kallsyms { slide: if finder.kallsyms.is_some() { *address } else { self.loaded_address()? } }
            }
            Kind::KernelFunction { .. } | Kind::Nameless | Kind::Unmapped { .. } => Code::None,
        })
    }

    /// Where this kernel module is now, which after a reboot is not where it was.
    fn loaded_address(&self) -> Result<u64, Missing> {
        let name = self.name.trim_matches(['[', ']']);
        let loaded = oxperf_base::proc::LoadedModule::read_all(Path::new("/proc/modules"))
            .into_iter()
            .find(|module| module.name == name);
        let loaded =
            loaded.filter(|_| self.sources.is_running_kernel()).ok_or(Missing::Unreadable("not loaded".to_owned()))?;
        let notes = format!("/sys/module/{name}/notes/.note.gnu.build-id");
        match self.wanted.build_id.as_ref().zip(kernel::build_id_in_notes(Path::new(&notes))) {
            Some((recorded, loaded)) if !recorded.starts_with(&loaded) => Err(Missing::Changed),
            _ => Ok(loaded.address.0),
        }
    }

    fn load_jit(&self, pid: u32) -> Result<Code, Missing> {
        const LARGEST: u64 = 4 << 30;
        let read = |key: String, path: &Path| {
            self.sources.jit_files.get(key.as_bytes()).cloned().or_else(|| {
                let mut bytes = Vec::new();
                open_regular(&self.sources.finder.rooted(path))
                    .ok()?
                    .take(LARGEST)
                    .read_to_end(&mut bytes)
                    .ok()
                    .map(|_| bytes)
            })
        };
        if let Some((path, mapped_at)) = self.jitdump.get()
            && let Some(bytes) = read(format!("{pid}.dump"), path)
        {
            let code = JitCode::from_dump(&bytes);
            // The file is mapped as it is started, which ties the compiler's clock to the recording's.
            let offset = code.start_time.filter(|_| *mapped_at != 0).map(|start| start.0.wrapping_sub(*mapped_at));
            let first_load = code.functions.first().map(|function| function.time.0.wrapping_sub(*mapped_at));
            // V8 puts the time of day into the header, but the monotonic clock into its records.
            let is_one_clock = code
                .start_time
                .zip(code.functions.first())
                .is_some_and(|(start, first)| start <= first.time && first.time - start < Nanos(10_000_000_000));
            let clock_offset = if self.sources.has_monotonic_clock || *mapped_at == 0 {
                None
            } else if is_one_clock {
                offset
            } else {
                first_load
            };
            return Ok(Code::Jit { code, clock_offset: clock_offset.unwrap_or(0) });
        }
        let bytes = read(format!("{pid}.map"), &self.wanted.path).ok_or(Missing::Absent)?;
        Ok(Code::Jit { code: JitCode::from_map(&String::from_utf8_lossy(&bytes)), clock_offset: 0 })
    }

    /// Turns an address in JIT code into an offset that means the same function at any time.
    pub(crate) fn pin(&self, address: u64, is_return: bool, time: u64) -> u64 {
        let Code::Jit { code, clock_offset } = self.code() else { return address };
        match code.find(Address(address).minus(is_return.into()), Nanos(time.wrapping_add(*clock_offset))) {
            Some(index) => PINNED | (index as u64) << 32 | (address - code.functions[index].start.0) & 0xffff_ffff,
            None => address,
        }
    }

    /// The binary, and the address that its linker gave to an offset.
    pub fn binary_at(&self, offset: u64) -> Option<(&Binary, u64)> {
        let Code::Binary { binary, slide } = self.code() else { return None };
        Some((
            binary,
            slide
                .map_or_else(
                    || binary.elf.address_of(FileOffset(offset)),
                    |slide| Some(Address(offset.wrapping_add(slide))),
                )?
                .0,
        ))
    }

    pub(crate) fn unwind_rule(&self, offset: u64) -> Option<Rule> {
        let (binary, address) = matches!(self.kind, Kind::File | Kind::Vdso).then(|| self.binary_at(offset))??;
        binary.unwind_rule(Address(address))
    }

    /// The build id that the recording gives, or else that of the file that stands in for it.
    pub fn build_id(&self) -> Option<&[u8]> {
        self.wanted.build_id.as_deref().or_else(|| match self.code() {
            Code::Binary { binary, .. } => binary.elf.build_id(),
            _ => None,
        })
    }

    pub fn name_offset(&self, offset: u64, detail: Detail) -> Naming {
        let mut naming =
            self.sources.archive.find(self, offset, detail).unwrap_or_else(|| self.look_up(offset, detail));
        let clean = |text: &mut Arc<str>| {
            if let std::borrow::Cow::Owned(escaped) = printable(text) {
                *text = escaped.into();
            }
        };
        naming.symbol.iter_mut().for_each(|symbol| symbol.name = printable(&symbol.name).into_owned());
        naming.line.iter_mut().for_each(|line| clean(&mut line.path));
        for Inline { name, site } in &mut naming.inlines {
            clean(name);
            site.iter_mut().for_each(|site| clean(&mut site.path));
        }
        naming
    }

    fn look_up(&self, offset: u64, detail: Detail) -> Naming {
        let unslide = |symbol: Symbol, slide: u64| Symbol {
            start: symbol.start.minus(slide),
            end: symbol.end.minus(slide),
            ..symbol
        };
        let plain = |symbol| Naming { symbol, ..Naming::default() };
        match (self.code(), &self.kind) {
            (_, Kind::KernelFunction { size }) => {
                plain(Some(Symbol { name: self.name.clone(), start: Address(0), end: Address(*size) }))
            }
            (Code::Binary { .. }, _) => {
                let Some((binary, address)) = self.binary_at(offset) else { return Naming::default() };
                let symbol =
                    binary.symbol(Address(address)).map(|symbol| unslide(symbol, address.wrapping_sub(offset)));
                let has_inlines = detail.inlines && symbol.is_some();
                let inlines = if has_inlines { binary.inlines(Address(address), detail.lines) } else { Vec::new() };
                Naming { symbol, inlines, line: detail.lines.then(|| binary.line(Address(address))).flatten() }
            }
            (Code::Kallsyms { slide }, _) => {
                let symbol = self
                    .sources
                    .kallsyms()
                    .ok()
                    .and_then(|kallsyms| kallsyms.find(Address(offset.wrapping_add(*slide))));
                plain(symbol.map(|symbol| unslide(symbol, *slide)))
            }
            (Code::Jit { code, .. }, _) if offset & PINNED != 0 => {
                let Some(function) = code.functions.get(((offset & !PINNED) >> 32) as usize) else {
                    return Naming::default();
                };
                let start = offset & !0xffff_ffff;
                let line = function.line_at(offset - start).filter(|_| detail.lines).cloned();
                let symbol = Symbol {
                    name: function.name.to_string(),
                    start: Address(start),
                    end: Address(start.saturating_add(function.size)),
                };
                Naming { line, ..plain(Some(symbol)) }
            }
            _ => Naming::default(),
        }
    }

    /// Why it gave no names, if it was asked for any.
    pub fn missing(&self) -> Option<&Missing> {
        self.code.get()?.as_ref().err()
    }

    /// Why it may have given fewer names than it should.
    pub fn damage(&self) -> Option<&'static str> {
        match self.code.get()?.as_ref().ok()? {
            Code::Binary { binary, .. } => binary.damage(),
            Code::Jit { code, .. } => code.is_damaged.then_some("some of its entries are cut or damaged"),
            _ => None,
        }
    }
}
