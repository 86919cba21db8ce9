//! A program or library with its debug information. Each part is read when it is first needed.

use crate::disassemble::{Referent, disassemble};
use crate::dwarf::{DebugInfo, NeededSections, Scopes};
use crate::elf::{Elf, InstructionSet, TableKind};
use crate::finder::Finder;
use crate::go::{Function, GoTable, Problem};
use crate::source::{Inline, SourceLine};
use crate::table::{Symbol, SymbolTable};
use crate::unwind::{Arch, CallFrames, Evidence, Position, Rule, choose_rule, follows_call, is_call_of, rule_in_go};
use crate::unwind::{Callees, Distance, calls_around, calls_like, distance_to_base, is_only_called_directly};
use oxperf_base::{Address, FileOffset};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

struct Symbols {
    table: SymbolTable,
    /// Whether they are only the exports, and Go's functions.
    is_stripped: bool,
}

/// Answers questions about the code of one file, from any thread.
///
/// All addresses are the linker's: see [`Elf::address_of`].
pub struct Binary {
    /// The file that holds the code.
    pub elf: Elf,
    is_go: bool,
    finder: Arc<Finder>,
    debug_file: OnceLock<Option<Elf>>,
    symbols: OnceLock<Symbols>,
    debug_sections: NeededSections,
    debug_info: OnceLock<Option<DebugInfo>>,
    go_table: OnceLock<Result<GoTable, Problem>>,
    eh_frame: OnceLock<Option<CallFrames>>,
    debug_frame: OnceLock<Option<CallFrames>>,
    /// By where they start in the file.
    embedded: OnceLock<Vec<(FileOffset, Binary)>>,
}

impl Binary {
    /// `finder` is asked for debug information that `elf` does not hold.
    pub fn new(elf: Elf, finder: Arc<Finder>) -> Self {
        Self {
            is_go: elf.is_go(),
            elf,
            finder,
            debug_file: OnceLock::new(),
            symbols: OnceLock::new(),
            debug_sections: NeededSections::default(),
            debug_info: OnceLock::new(),
            go_table: OnceLock::new(),
            eh_frame: OnceLock::new(),
            debug_frame: OnceLock::new(),
            embedded: OnceLock::new(),
        }
    }

    /// What a byte of the file belongs to, which is this binary or one that is appended to it, and its address there.
    pub fn at_offset(&self, offset: FileOffset) -> Option<(&Self, Address)> {
        if let Some(address) = self.elf.address_of(offset) {
            return Some((self, address));
        }
        if offset < self.elf.end_of_segments() {
            return None;
        }
        let open = || self.elf.embedded().map(|(start, elf)| (start, Self::new(elf, self.finder.clone()))).collect();
        let (start, inner) = self.embedded.get_or_init(open).iter().rfind(|(start, _)| *start <= offset)?;
        Some((inner, inner.elf.address_of(FileOffset(offset.bytes_from(*start)))?))
    }

    /// The separate debug file if there is one, else the binary itself.
    fn debug_file(&self) -> &Elf {
        let find = || if self.elf.has_debug_info() { None } else { self.finder.debug_file(&self.elf) };
        self.debug_file.get_or_init(find).as_ref().unwrap_or(&self.elf)
    }

    /// Its functions, variables and PLT stubs.
    pub fn symbols(&self) -> &SymbolTable {
        &self.read_symbols().table
    }

    /// Whether neither it nor a debug file names more than what it exports. Go's functions have their names anyway.
    pub fn is_stripped(&self) -> bool {
        self.read_symbols().is_stripped
    }

    fn read_symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| {
            let mut table = if self.is_go { SymbolTable::for_go() } else { SymbolTable::default() };
            table.keeps_mangled = self.finder.preferences.keeps_mangled;
            let full_table = self.add_full_symbols(&mut table);
            let origin = full_table.or(self.go_table().map(|_| "its Go function table"));
            let origin = origin.unwrap_or("its exports alone, since it is stripped");
            log::debug!("symbols of {}: from {origin}", self.elf.path.display());
            self.elf.add_symbols(&mut table, TableKind::Dynamic);
            table.order();
            if let Some(go_table) = self.go_table() {
                go_table.add_symbols(&mut table);
                table.order();
            }
            self.elf.hide_inner_labels(&mut table);
            table.sort();
            if full_table.is_none() {
                self.elf.bound_unsized_exports(&mut table);
            }
            self.elf.add_plt_symbols(&mut table);
            table.sort();
            Symbols { table, is_stripped: full_table.is_none() }
        })
    }

    /// Adds the first full symbol table that there is, and says where that was.
    fn add_full_symbols(&self, table: &mut SymbolTable) -> Option<&'static str> {
        if self.elf.add_symbols(table, TableKind::Full) {
            Some("its symbol table")
        } else if self.debug_file().add_symbols(table, TableKind::Full) {
            Some("its debug file")
        } else if self.elf.mini_debug_info()?.add_symbols(table, TableKind::Full) {
            Some("its .gnu_debugdata section")
        } else {
            None
        }
    }

    /// The function or variable at an address.
    pub fn symbol(&self, address: Address) -> Option<Symbol> {
        let Symbols { table, is_stripped } = self.read_symbols();
        let symbol = table.find(address)?;
        // An export without a size reaches to the next one, over all the functions that have lost their names.
        let is_in_later_function =
            || self.function_around(address).is_some_and(|function| function.start > symbol.start);
        (!*is_stripped || table.has_size_at(symbol.start) || !is_in_later_function()).then_some(symbol)
    }

    /// The name of an export that only jumps to the function around an address, as the vdso's do, with that function's
    /// bounds.
    pub fn symbol_by_jump(&self, address: Address) -> Option<Symbol> {
        /// With room for a landing pad before it.
        const LONGEST_JUMP: u64 = 9;
        let Range { start, end } = self.function_around(address)?;
        let jumps_there = |export: &Symbol| {
            let size = Some(export.end.bytes_from(export.start)).filter(|size| *size <= LONGEST_JUMP)?;
            let code = self.elf.bytes_from(export.start)?;
            let instructions = disassemble(self.elf.instruction_set, code.get(..size as usize)?, export.start, false)?;
            Some(instructions.last()?.target? == Referent::Code(start))
        };
        let export = self.symbols().iter().find(|export| jumps_there(export) == Some(true))?;
        Some(Symbol { start, end, ..self.symbol(export.start)? })
    }

    /// The addresses of the function around one, by the unwind tables, which stripping leaves.
    pub fn function_around(&self, address: Address) -> Option<Range<Address>> {
        let in_go = self.go_function(address).map(|function| function.code()).filter(|code| code.contains(&address));
        in_go.or_else(|| self.ask_tables(|frames| frames.function(address)))
    }

    /// The same, or else those of its symbol.
    pub fn code_around(&self, address: Address) -> Option<Range<Address>> {
        self.function_around(address).or_else(|| self.symbol(address).map(|symbol| symbol.start..symbol.end))
    }

    fn go_table(&self) -> Option<&GoTable> {
        if !self.is_go {
            return None;
        }
        self.go_table.get_or_init(|| GoTable::read(&self.elf)).as_ref().ok()
    }

    fn go_function(&self, address: Address) -> Option<Function<'_>> {
        self.go_table()?.function_at(address)
    }

    fn debug_info(&self) -> Option<&DebugInfo> {
        if self.debug_info.get().is_none() && self.debug_file().has_debug_info() {
            self.debug_sections.help(self.debug_file());
        }
        let load = || DebugInfo::load(self.debug_file(), &self.debug_sections, &self.elf.path, &self.finder);
        self.debug_info.get_or_init(load).as_ref()
    }

    /// Its debug information once more, with all that describes variables.
    pub fn scopes(&self) -> Option<Scopes> {
        DebugInfo::load_whole(self.debug_file(), &self.elf.path, &self.finder).map(Scopes)
    }

    /// The caller's stack pointer at an address, as the tables give it: a register and a distance from it.
    pub fn frame_address(&self, address: Address) -> Option<(u16, i64)> {
        self.rule_from_tables(address)?.frame_address()
    }

    /// The calls that were inlined at an address, the innermost first. Their sites are read only if `with_sites`.
    pub fn inlines(&self, address: Address, with_sites: bool) -> Vec<Inline> {
        let from_dwarf = self.debug_info().and_then(|info| info.inlines(address, with_sites));
        from_dwarf.or_else(|| self.go_table()?.inlines(&self.elf, address, with_sites)).unwrap_or_default()
    }

    /// The source of the instruction at an address, in the innermost function that was inlined there.
    pub fn line(&self, address: Address) -> Option<SourceLine> {
        self.debug_info().and_then(|info| info.line(address)).or_else(|| self.go_function(address)?.line(address))
    }

    /// Where the statements of a source line start, one address for each stretch of code. `file` is a path's end.
    pub fn addresses_of_line(&self, file: &str, line: u32) -> Vec<Address> {
        let from_dwarf = self.debug_info().map(|info| info.addresses_of_line(file, line));
        from_dwarf.or_else(|| Some(self.go_table()?.addresses_of_line(file, line))).unwrap_or_default()
    }

    /// How to get from the frame at an address to its caller's.
    pub fn unwind_rule(&self, address: Address, position: Position) -> Option<Rule> {
        choose_rule(self, address, position)
    }

    /// Whether a call can have left this return address.
    pub fn follows_call(&self, address: Address) -> bool {
        follows_call(&self.elf, address)
    }

    /// Whether a return address is that of a direct call to the function around `callee`.
    pub fn is_call_of(&self, return_address: Address, callee: Address) -> bool {
        self.function_around(callee).is_some_and(|function| is_call_of(&self.elf, return_address, &function))
    }

    /// The functions that can return to an address after a call.
    pub fn callees_before(&self, return_address: Address) -> Callees {
        Callees::before(self, return_address)
    }

    /// The functions that can return from a call by name. `None` if it defines nothing of that name.
    pub fn callees_by_name(&self, name: &str) -> Option<Callees> {
        // Versions of a symbol, and overloads, share a name.
        self.symbols().named(name).map(|symbol| Callees::from_entry(self, symbol.start)).reduce(Callees::union)
    }

    /// Whether only a direct call can lead to the function around an address. It reads all that the file loads.
    pub fn is_only_called_directly(&self, address: Address) -> bool {
        self.code_around(address).is_some_and(|function| is_only_called_directly(&self.elf, function.start))
    }

    /// For arm64: the return addresses of all calls with the same target as the one before this. It reads the whole
    /// code.
    pub fn calls_like(&self, return_address: Address) -> Vec<Address> {
        calls_like(&self.elf, return_address)
    }

    /// The return addresses of the calls in the function around an address.
    pub fn calls_around(&self, address: Address) -> Vec<Address> {
        calls_around(self, address)
    }

    /// How far above the stack pointer the [`Rule::base`] is at an address. `None` if the instructions do not tell.
    pub fn distance_to_base(&self, address: Address, base: u8) -> Option<Distance> {
        distance_to_base(self, address, base)
    }

    /// Whether the function around an address keeps a frame pointer. `None` if no table describes it.
    pub fn keeps_frame_pointer(&self, address: Address) -> Option<bool> {
        let arch = Arch::of(self.elf.instruction_set)?;
        // Go's tables never mention it, and each function with a frame keeps one.
        if self.is_go && self.is_without_eh_frame(address) {
            let has_frame = self.go_function(address).and_then(|function| function.has_frame());
            let has_frame = has_frame.or_else(|| self.debug_frame()?.has_frame(address, arch))?;
            return (!has_frame).then_some(false);
        }
        self.ask_tables(|frames| frames.keeps_frame_pointer(address, arch))
    }

    /// Whether it is code for x86-64 or arm64 that Go compiled, rather than C that was linked with it.
    pub fn is_in_go_code(&self, address: Address) -> bool {
        let links_frames = matches!(self.elf.instruction_set, InstructionSet::X86_64 | InstructionSet::Arm64);
        self.is_go && links_frames && self.is_without_eh_frame(address)
    }

    fn is_without_eh_frame(&self, address: Address) -> bool {
        self.eh_frame().is_none_or(|frames| frames.function(address).is_none())
    }

    fn ask_tables<T>(&self, ask: impl Fn(&CallFrames) -> Option<T>) -> Option<T> {
        self.eh_frame().and_then(&ask).or_else(|| ask(self.debug_frame()?))
    }

    fn eh_frame(&self) -> Option<&CallFrames> {
        self.eh_frame.get_or_init(|| CallFrames::from_eh_frame(&self.elf)).as_ref()
    }

    fn debug_frame(&self) -> Option<&CallFrames> {
        let load =
            || CallFrames::from_debug_frame(&self.elf).or_else(|| CallFrames::from_debug_frame(self.debug_file()));
        self.debug_frame.get_or_init(load).as_ref()
    }

    /// What has turned out to be damaged so far.
    pub fn damage(&self) -> Option<&'static str> {
        if self.elf.is_damaged {
            return Some("it is cut or damaged");
        }
        if let Some(Some(info)) = self.debug_info.get() {
            return info.problem();
        }
        // DWARF has all that Go's table has.
        let go_table = self.go_table.get().filter(|_| !self.debug_file().has_debug_info())?;
        go_table.as_ref().map_or_else(|problem| Some(*problem), GoTable::problem).map(Problem::text)
    }
}

impl Evidence for Binary {
    fn elf(&self) -> &Elf {
        &self.elf
    }

    fn rule_from_tables(&self, address: Address) -> Option<Rule> {
        // Go's `.debug_frame` says no more than its own table, and has to be decompressed and indexed.
        let in_go = || rule_in_go(Arch::of(self.elf.instruction_set)?, &self.go_function(address)?, address);
        in_go().or_else(|| self.ask_tables(|frames| frames.rule(address)))
    }

    fn is_in_go_code(&self, address: Address) -> bool {
        Self::is_in_go_code(self, address)
    }

    fn symbol(&self, address: Address) -> Option<Symbol> {
        Self::symbol(self, address)
    }

    fn code_around(&self, address: Address) -> Option<Range<Address>> {
        Self::code_around(self, address)
    }
}
