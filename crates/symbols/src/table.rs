//! A table of symbols by address. Names stay in their file, and are demangled only when asked for.

use crate::demangle::demangle;
use crate::mapped::Bytes;
use oxperf_base::Address;
use std::cmp::Reverse;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    pub name: String,
    pub start: Address,
    pub end: Address,
}

/// In rising order of preference among aliases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Binding {
    Label,
    Weak,
    Local,
    Global,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub start: u64,
    pub end: u64,
    /// Without a size of its own a symbol reaches to the next one, but no further than `end`.
    pub is_sized: bool,
    pub binding: Binding,
    /// Which string table holds the name, and where.
    pub strings: u8,
    pub name: u32,
}

#[derive(Debug, Default)]
pub struct SymbolTable {
    pub(crate) entries: Vec<Entry>,
    pub(crate) strings: Vec<Bytes>,
}

impl SymbolTable {
    /// Adds a string table, and gives its number.
    pub(crate) fn add_strings(&mut self, strings: Bytes) -> u8 {
        self.strings.push(strings);
        self.strings.len() as u8 - 1
    }

    /// To be called after adding entries.
    pub(crate) fn sort(&mut self) {
        self.entries.sort_by_cached_key(|entry| entry.start);
        for index in 1..self.entries.len() {
            let next_start = self.entries[index].start;
            let entry = &mut self.entries[index - 1];
            if !entry.is_sized {
                entry.end = entry.end.min(next_start);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn raw_name(&self, entry: &Entry) -> &[u8] {
        let rest = self.strings[usize::from(entry.strings)].get(entry.name as usize..).unwrap_or_default();
        &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
    }

    fn symbol(&self, entry: &Entry) -> Symbol {
        Symbol { name: demangle(self.raw_name(entry)), start: Address(entry.start), end: Address(entry.end) }
    }

    /// Among aliases, picks the name that perf picks.
    pub fn find(&self, Address(address): Address) -> Option<Symbol> {
        // A function can have labels inside it, which end before it does.
        const MOST_ENCLOSED: usize = 16;
        let before = &self.entries[..self.entries.partition_point(|entry| entry.start <= address)];
        let nearest = before.last()?.start;
        let aliases = before.iter().rev().take_while(|entry| entry.start == nearest).count();
        let start = before.iter().rev().take(aliases + MOST_ENCLOSED).find(|entry| address < entry.end)?.start;
        let first = before.partition_point(|entry| entry.start < start);
        let candidates =
            before[first..].iter().take_while(|entry| entry.start == start).filter(|entry| address < entry.end);
        let best_binding = candidates.clone().map(|entry| entry.binding).max()?;
        candidates.filter(|entry| entry.binding == best_binding).map(|entry| self.symbol(entry)).min_by_key(|symbol| {
            (symbol.name.bytes().take_while(|byte| *byte == b'_').count(), Reverse(symbol.name.len()))
        })
    }

    /// Whether a bare label of assembly code starts at an address, and nothing else does.
    pub fn is_label(&self, Address(address): Address) -> bool {
        let from_there = &self.entries[self.entries.partition_point(|entry| entry.start < address)..];
        from_there.iter().take_while(|entry| entry.start == address).map(|entry| entry.binding).max()
            == Some(Binding::Label)
    }

    /// Every symbol, in address order.
    pub fn iter(&self) -> impl Iterator<Item = Symbol> {
        self.entries.iter().map(|entry| self.symbol(entry))
    }

    /// The symbols with this raw or demangled name, whatever their version.
    pub fn named(&self, name: &str) -> impl Iterator<Item = Symbol> {
        let last_part = name.rsplit("::").next().unwrap_or(name).split('<').next().unwrap_or(name);
        let finder = memchr::memmem::Finder::new(last_part);
        let is_named = move |text: &[u8]| text.split(|byte| *byte == b'@').next() == Some(name.as_bytes());
        self.entries.iter().filter(move |entry| finder.find(self.raw_name(entry)).is_some()).filter_map(move |entry| {
            let symbol = self.symbol(entry);
            let is_match = is_named(self.raw_name(entry)) || is_named(symbol.name.as_bytes());
            (is_match && !symbol.name.ends_with("@plt")).then_some(symbol)
        })
    }
}
