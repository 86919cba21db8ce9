//! The file that holds a runtime, as one process has mapped it.

use oxperf_base::Address;
use oxperf_symbols::elf::RawSymbols;
use std::ops::Range;
use std::sync::Arc;

/// A runtime's symbols, at their addresses in one process.
#[derive(Clone, Default)]
pub struct Image {
    /// Shared by all processes that map the file.
    pub symbols: Arc<RawSymbols>,
    /// Takes the linker's addresses to the process's. It wraps around.
    pub bias: u64,
}

impl Image {
    /// Where a function or a variable is, from its first byte to the one after its last.
    pub fn range_of(&self, name: &str) -> Option<Range<Address>> {
        let range = self.symbols.get(name.as_bytes())?;
        Some(range.start.plus(self.bias)..range.end.plus(self.bias))
    }

    /// Where a function or a variable starts.
    pub fn address_of(&self, name: &str) -> Option<Address> {
        Some(self.range_of(name)?.start)
    }
}

/// Why a runtime's frames are not read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// It has not yet set up what is needed, or its memory could not be read just now. It is asked again.
    NotYet,
    /// Its layout is not known. This names it and its version, as in `Python 3.8`.
    UnknownVersion(String),
}
