//! A program or library with its debug information. Each part is read when it is first needed.

use crate::dwarf::{DebugInfo, Inline, SourceLine};
use crate::elf::Elf;
use crate::finder::Finder;
use crate::table::{Symbol, SymbolTable};
use crate::unwind::{CallFrames, Rule};
use oxperf_base::Address;
use std::sync::{Arc, OnceLock};

/// All addresses are the linker's: see [`Elf::address_of`].
pub struct Binary {
    pub elf: Elf,
    finder: Arc<Finder>,
    debug_file: OnceLock<Option<Elf>>,
    symbols: OnceLock<SymbolTable>,
    debug_info: OnceLock<Option<DebugInfo>>,
    eh_frame: OnceLock<Option<CallFrames>>,
    debug_frame: OnceLock<Option<CallFrames>>,
}

impl Binary {
    pub fn new(elf: Elf, finder: Arc<Finder>) -> Self {
        Self {
            elf,
            finder,
            debug_file: OnceLock::new(),
            symbols: OnceLock::new(),
            debug_info: OnceLock::new(),
            eh_frame: OnceLock::new(),
            debug_frame: OnceLock::new(),
        }
    }

    /// The separate debug file if there is one, else the binary itself.
    fn debug_file(&self) -> &Elf {
        let find = || if self.elf.has_debug_info() { None } else { self.finder.debug_file(&self.elf) };
        self.debug_file.get_or_init(find).as_ref().unwrap_or(&self.elf)
    }

    pub fn symbols(&self) -> &SymbolTable {
        self.symbols.get_or_init(|| {
            let mut table = SymbolTable::default();
            if !self.elf.add_symbols(&mut table, false) && !self.debug_file().add_symbols(&mut table, false) {
                self.elf.mini_debug_info().inspect(|mini| _ = mini.add_symbols(&mut table, false));
            }
            self.elf.add_symbols(&mut table, true);
            table.sort();
            self.elf.add_plt_symbols(&mut table);
            table.sort();
            table
        })
    }

    pub fn symbol(&self, address: Address) -> Option<Symbol> {
        self.symbols().find(address)
    }

    fn debug_info(&self) -> Option<&DebugInfo> {
        self.debug_info.get_or_init(|| DebugInfo::load(self.debug_file(), &self.elf.path, &self.finder)).as_ref()
    }

    /// The calls that were inlined at an address, the innermost first. Their sites are read only if `with_sites`.
    pub fn inlines(&self, Address(address): Address, with_sites: bool) -> Vec<Inline> {
        self.debug_info().and_then(|info| info.inlines(address, with_sites)).unwrap_or_default()
    }

    pub fn line(&self, Address(address): Address) -> Option<SourceLine> {
        self.debug_info()?.line(address)
    }

    /// Where the statements of a source line start, one address for each stretch of code. `file` is a path's end.
    pub fn addresses_of_line(&self, file: &str, line: u32) -> Vec<Address> {
        self.debug_info()
            .map(|info| info.addresses_of_line(file, line).into_iter().map(Address).collect())
            .unwrap_or_default()
    }

    /// How to get from the frame at an address to its caller's.
    pub fn unwind_rule(&self, Address(address): Address) -> Option<Rule> {
        let from_eh_frame =
            || self.eh_frame.get_or_init(|| CallFrames::from_eh_frame(&self.elf)).as_ref()?.rule(address);
        let from_debug_frame = || {
            let load =
                || CallFrames::from_debug_frame(&self.elf).or_else(|| CallFrames::from_debug_frame(self.debug_file()));
            self.debug_frame.get_or_init(load).as_ref()?.rule(address)
        };
        from_eh_frame().or_else(from_debug_frame).or_else(|| Rule::by_convention(&self.elf, address))
    }

    /// What has turned out to be damaged so far.
    pub fn damage(&self) -> Option<&'static str> {
        if self.elf.is_damaged {
            return Some("it is cut or damaged");
        }
        let info = self.debug_info.get()?.as_ref()?;
        info.problem()
    }
}
