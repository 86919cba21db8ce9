//! A file's symbols by their exact names, for those who read a program's variables.

use super::{Elf, TableKind};
use crate::table::SymbolTable;
use foldhash::HashMap;
use oxperf_base::Address;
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

    fn table_with(&self, marker: &str, names: &str, kind: TableKind) -> Option<RawSymbols> {
        memchr::memmem::find(&self.section_bytes(names)?, marker.as_bytes())?;
        let mut table = SymbolTable::default();
        self.add_symbols(&mut table, kind);
        let entries = table.entries.iter().map(|entry| (table.raw_name(entry).into(), entry.start..entry.end));
        Some(entries.collect::<RawSymbols>()).filter(|symbols| symbols.contains_key(marker.as_bytes()))
    }
}
