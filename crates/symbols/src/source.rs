//! Places in source code, as DWARF and JIT compilers give them.

use std::sync::Arc;

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLine {
    /// Where the compiler found the file.
    pub path: Arc<str>,
    /// Counted from 1. Code that belongs to no line has 0.
    pub line: u32,
}

impl SourceLine {
    /// Its path without the folders.
    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

/// What a function is called: see [`Inline`].
pub(crate) struct Name {
    pub plain: Arc<str>,
    pub signature: Option<Arc<str>>,
}

/// A call that the compiler replaced by the function's code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inline {
    /// The function that was called, demangled and without parameters.
    pub name: Arc<str>,
    /// The name with its parameters, in a language that overloads names.
    pub signature: Option<Arc<str>>,
    /// Where it was called from, in the function around it.
    pub site: Option<SourceLine>,
}

impl Inline {
    /// What people are shown: its signature, if it has one.
    pub fn full_name(&self) -> &Arc<str> {
        self.signature.as_ref().unwrap_or(&self.name)
    }
}
