//! A table of symbols by address. Names stay in their file, and are demangled only when asked for.

use crate::demangle::{Evidence, demangle, is_cold_part, signature};
use crate::mapped::Bytes;
use foldhash::HashMap;
use oxperf_base::Address;
use std::cmp::Reverse;
use std::sync::{Mutex, OnceLock, PoisonError};

/// A function or a variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// Demangled, without parameters.
    pub name: String,
    /// The name with its parameters, in a language that overloads names.
    pub signature: Option<String>,
    /// Its first byte.
    pub start: Address,
    /// The first byte after it.
    pub end: Address,
}

impl Symbol {
    /// Whether it is the part of a function that the compiler has moved away, since it seldom runs.
    pub(crate) fn is_cold_part(&self) -> bool {
        is_cold_part(self.signature.as_ref().unwrap_or(&self.name))
    }
}

/// In rising order of preference among aliases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Binding {
    LocalLabel,
    Label,
    Weak,
    Local,
    Global,
}

/// A symbol whose name is not read yet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub start: Address,
    pub end: Address,
    /// Without a size a symbol reaches to the next one, but no further than `end`.
    pub is_sized: bool,
    pub binding: Binding,
    /// The number of the string table that holds the name.
    pub string_table: u8,
    /// Where in that table the name starts. A zero byte ends it.
    pub name_offset: u32,
}

impl Entry {
    /// Its name, in its string table.
    pub fn name_in<'a>(&self, strings: &'a [u8]) -> &'a [u8] {
        let rest = strings.get(self.name_offset as usize..).unwrap_or_default();
        &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
    }
}

/// The symbols of one binary or of the kernel.
#[derive(Debug, Default)]
pub struct SymbolTable {
    pub(crate) entries: Vec<Entry>,
    /// Labels inside functions, which can be asked for only by name.
    inner_labels: Vec<Entry>,
    string_tables: Vec<Bytes>,
    /// Whether Go's linker made the file.
    is_go: bool,
    /// Whether names are given as they are stored.
    pub(crate) keeps_mangled: bool,
    /// Gathered when a name first needs it, which is after all entries are added.
    evidence: OnceLock<Evidence>,
    /// The mangled symbols that addresses have led to, by their start and the place of their name.
    demangled: Mutex<HashMap<(Address, u8, u32), Symbol>>,
}

impl SymbolTable {
    /// An empty table, whose names will be the same whether they come from Go's linker or from its runtime.
    pub(crate) fn for_go() -> Self {
        Self { is_go: true, ..Self::default() }
    }

    /// The number that the next string table will have.
    pub(crate) fn next_string_table(&self) -> u8 {
        self.string_tables.len() as u8
    }

    /// Adds a string table, and gives its number.
    pub(crate) fn add_string_table(&mut self, strings: Bytes) -> u8 {
        let number = self.next_string_table();
        self.string_tables.push(strings);
        number
    }

    /// Puts the entries in order, and leaves their ends.
    pub(crate) fn order(&mut self) {
        self.entries.sort_by_cached_key(|entry| entry.start);
    }

    /// To be called after adding entries.
    pub(crate) fn sort(&mut self) {
        // This sort is the quick one where most are in order already.
        self.entries.sort_by_key(|entry| entry.start);
        let mut next_start = Address(u64::MAX);
        for aliases in self.entries.chunk_by_mut(|a, b| a.start == b.start).rev() {
            let known_end = aliases.iter().filter(|entry| entry.is_sized).map(|entry| entry.end).max();
            for entry in aliases.iter_mut().filter(|entry| !entry.is_sized) {
                entry.end = entry.end.min(next_start).min(known_end.unwrap_or(next_start));
            }
            next_start = aliases[0].start;
        }
    }

    /// Makes inner labels of the entries that are marked.
    pub(crate) fn set_aside(&mut self, is_inner: &[bool]) {
        let mut marks = is_inner.iter();
        self.inner_labels.extend(self.entries.extract_if(.., |_| marks.next() == Some(&true)));
    }

    /// Whether it names nothing at all.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn raw_name(&self, entry: &Entry) -> &[u8] {
        entry.name_in(&self.string_tables[usize::from(entry.string_table)])
    }

    fn symbol(&self, entry: &Entry) -> Symbol {
        let raw_name = self.raw_name(entry);
        let Entry { start, end, .. } = *entry;
        if self.keeps_mangled {
            return Symbol { name: String::from_utf8_lossy(raw_name).into_owned(), signature: None, start, end };
        }
        Symbol { name: self.demangled(raw_name), signature: signature(raw_name), start, end }
    }

    /// A function has many sampled addresses, and demangling costs more than all else that is done for one.
    fn remembered_symbol(&self, entry: &Entry) -> Symbol {
        if !matches!(self.raw_name(entry), [b'_', b'Z' | b'R' | b'D', ..]) {
            return self.symbol(entry);
        }
        let key = (entry.start, entry.string_table, entry.name_offset);
        let demangled = || self.demangled.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = demangled().get(&key) {
            return Symbol { end: entry.end, ..known.clone() };
        }
        let symbol = self.symbol(entry);
        demangled().insert(key, symbol.clone());
        symbol
    }

    fn starting_at(&self, address: Address) -> impl Iterator<Item = &Entry> + Clone {
        let first = self.entries.partition_point(|entry| entry.start < address);
        self.entries[first..].iter().take_while(move |entry| entry.start == address)
    }

    fn demangled(&self, raw_name: &[u8]) -> String {
        if self.is_go {
            return go_name(&demangle(raw_name));
        }
        let gather = || Evidence::new(self.entries.iter().map(|entry| self.raw_name(entry)));
        Evidence::demangle(raw_name, || self.evidence.get_or_init(gather)).unwrap_or_else(|| demangle(raw_name))
    }

    /// The innermost symbol around an address. Among aliases, picks the name that perf picks.
    pub fn find(&self, address: Address) -> Option<Symbol> {
        let aliases = self.starting_at(self.start_around(address)?).filter(|entry| address < entry.end);
        let rank = |entry: &Entry| (entry.is_sized, entry.binding);
        let best_rank = aliases.clone().map(rank).max()?;
        let best = aliases.filter(|entry| rank(entry) == best_rank).map(|entry| self.remembered_symbol(entry));
        best.min_by_key(|symbol| {
            let leading_underscores = symbol.name.bytes().take_while(|byte| *byte == b'_').count();
            (leading_underscores, Reverse(symbol.name.len()))
        })
    }

    /// All that start at an address and have a size, which labels and markers have not.
    pub fn functions_at(&self, address: Address) -> impl Iterator<Item = Symbol> {
        self.starting_at(address).filter(|entry| entry.is_sized).map(|entry| self.symbol(entry))
    }

    /// Where the innermost symbol around an address starts.
    fn start_around(&self, address: Address) -> Option<Address> {
        /// A function can have labels inside it, which end before it does. We look back past this many.
        const MOST_ENCLOSED: usize = 16;
        let before = &self.entries[..self.entries.partition_point(|entry| entry.start <= address)];
        let nearest = before.last()?.start;
        let alias_count = before.iter().rev().take_while(|entry| entry.start == nearest).count();
        let around = before.iter().rev().take(alias_count + MOST_ENCLOSED).find(|entry| address < entry.end)?;
        Some(around.start)
    }

    /// Whether a bare label of assembly code starts at an address, and nothing else does.
    pub fn is_label(&self, address: Address) -> bool {
        self.starting_at(address).map(|entry| entry.binding).max().is_some_and(|best| best <= Binding::Label)
    }

    /// ELF's number for the binding of the strongest symbol that starts at an address.
    pub fn binding_at(&self, address: Address) -> Option<u8> {
        Some(match self.starting_at(address).map(|entry| entry.binding).max()? {
            Binding::Local | Binding::LocalLabel => object::elf::STB_LOCAL.0,
            Binding::Global | Binding::Label => object::elf::STB_GLOBAL.0,
            Binding::Weak => object::elf::STB_WEAK.0,
        })
    }

    /// Whether a symbol that starts at an address says where it ends.
    pub(crate) fn has_size_at(&self, address: Address) -> bool {
        self.starting_at(address).any(|entry| entry.is_sized)
    }

    /// Every symbol.
    pub fn iter(&self) -> impl Iterator<Item = Symbol> {
        self.entries.iter().chain(&self.inner_labels).map(|entry| self.symbol(entry))
    }

    /// The symbols with this raw or demangled name, whatever their version. A PLT stub is none of them.
    pub fn named(&self, name: &str) -> impl Iterator<Item = Symbol> {
        // Demangling every name would be slow, and a mangled name contains the last part of the demangled one.
        let unqualified = name.rsplit("::").next().unwrap_or(name);
        let last_part = memchr::memmem::Finder::new(unqualified.split('<').next().unwrap_or(unqualified));
        let is_named = move |text: &[u8]| without_version(text) == name.as_bytes();
        self.entries.iter().chain(&self.inner_labels).filter_map(move |entry| {
            let raw_name = self.raw_name(entry);
            last_part.find(raw_name)?;
            let symbol = self.symbol(entry);
            let is_match = is_named(raw_name) || is_named(symbol.name.as_bytes());
            (is_match && !symbol.name.ends_with("@plt")).then_some(symbol)
        })
    }
}

/// Only the linker's symbols tell a function's calling convention, and only the runtime's names keep a middle dot.
fn go_name(name: &str) -> String {
    name.trim_end_matches(".abi0").trim_end_matches(".abiinternal").replace('·', ".")
}

/// `memcpy` for `memcpy@@GLIBC_2.14`.
fn without_version(name: &[u8]) -> &[u8] {
    &name[..memchr::memchr(b'@', name).unwrap_or(name.len())]
}
