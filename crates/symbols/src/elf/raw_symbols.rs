//! A file's symbols by their exact names, for those who read a program's variables.

use super::{Elf, TableKind};
use crate::table::SymbolTable;
use foldhash::HashMap;
use oxperf_base::{Address, FileOffset};
use std::ops::Range;

/// The linker's addresses, by names that are not demangled.
pub type RawSymbols = HashMap<Box<[u8]>, Range<Address>>;

impl Elf {
    /// Everything that it exports, if `marker` is among that. Other files cost one search of their names.
    pub fn exports_with(&self, marker: &str) -> Option<RawSymbols> {
        self.table_with(marker, ".dynstr", TableKind::Dynamic)
    }

    /// The same for its full table, which a program that is linked statically has alone.
    pub fn full_table_with(&self, marker: &str) -> Option<RawSymbols> {
        self.table_with(marker, ".strtab", TableKind::Full)
    }

    /// Whether it can be started, as a library as a rule cannot.
    pub fn is_program(&self) -> bool {
        self.section(".interp").is_some() || self.section(".dynamic").is_none()
    }

    /// What takes the linker's addresses to those of a process that has mapped its code, from an offset on.
    pub fn bias_of_code(&self, mapped: Range<Address>, offset: FileOffset) -> Option<u64> {
        // The mapping may begin with the end of the segment before, whose addresses count from elsewhere.
        let is_mapped = |place: &FileOffset| place.bytes_from(offset) < mapped.end.bytes_from(mapped.start);
        let mut code = self.sections.iter().filter(|section| section.is_code);
        let place = code.find_map(|section| section.offset.filter(is_mapped)).unwrap_or(offset);
        Some(mapped.start.plus(place.bytes_from(offset)).bytes_from(self.address_of(place)?))
    }

    /// Those of its full table whose names start with one of `prefixes`, which costs far less than all of them.
    pub fn symbols_starting_with(&self, prefixes: &[&str]) -> RawSymbols {
        let mut table = SymbolTable::default();
        if !prefixes.is_empty() {
            self.add_symbols(&mut table, TableKind::Full);
        }
        let is_wanted = |name: &[u8]| prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
        let all = table.entries.iter().map(|entry| (table.raw_name(entry), entry.start..entry.end));
        all.filter(|(name, _)| is_wanted(name)).map(|(name, range)| (name.into(), range)).collect()
    }

    fn table_with(&self, marker: &str, names: &str, kind: TableKind) -> Option<RawSymbols> {
        memchr::memmem::find(&self.section_bytes(names)?, marker.as_bytes())?;
        let mut table = SymbolTable::default();
        self.add_symbols(&mut table, kind);
        let entries = table.entries.iter().map(|entry| (table.raw_name(entry).into(), entry.start..entry.end));
        Some(entries.collect::<RawSymbols>()).filter(|symbols| symbols.contains_key(marker.as_bytes()))
    }
}
