//! Places in source code, as DWARF and JIT compilers give them.

use std::sync::Arc;

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    /// Where the compiler found the file.
    pub path: Arc<str>,
    /// Counted from 1. Code that belongs to no line has 0.
    pub line: u32,
}

/// A call that the compiler replaced by the function's code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inline {
    /// The function that was called, demangled.
    pub name: Arc<str>,
    /// Where it was called from, in the function around it.
    pub site: Option<SourceLine>,
}
