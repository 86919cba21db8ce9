//! What is known about one place in a module.

use super::offset::ModuleOffset;
use oxperf_base::text::printable;
use oxperf_base::{Address, Tier};
use oxperf_symbols::{Inline, SourceLine, Symbol};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

/// How much to find out about an address, besides its symbol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Detail {
    /// The functions that were inlined there.
    pub inlines: bool,
    /// Source files and lines.
    pub lines: bool,
}

/// All that can be known, which is what an archive keeps.
pub const FULL_DETAIL: Detail = Detail { inlines: true, lines: true };

/// A function or a variable of a module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModuleSymbol {
    /// Demangled, without parameters.
    pub name: String,
    /// The name with its parameters, in a language that overloads names.
    pub signature: Option<String>,
    /// Its first byte.
    pub start: ModuleOffset,
    /// The first byte after it.
    pub end: ModuleOffset,
}

impl ModuleSymbol {
    /// For a symbol that was found at `address`, which is where the module has `offset`.
    pub(super) fn around(symbol: Symbol, address: Address, offset: ModuleOffset) -> Self {
        Self {
            start: offset.minus(address.bytes_from(symbol.start)),
            end: offset.plus(symbol.end.bytes_from(address)),
            name: symbol.name,
            signature: symbol.signature,
        }
    }

    /// What people are shown: its signature, if it has one.
    pub fn full_name(&self) -> &str {
        self.signature.as_ref().unwrap_or(&self.name)
    }
}

/// The names of one place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Naming {
    /// The function that the linker knows it to be in.
    pub symbol: Option<ModuleSymbol>,
    /// Where there is no symbol: the function that the unwind tables know it to be in.
    pub bounds: Option<Range<ModuleOffset>>,
    /// The functions that were inlined there, the innermost first.
    pub inlines: Vec<Inline>,
    /// Its line in the innermost function.
    pub line: Option<SourceLine>,
    /// How its function was running, in a language that has several ways.
    pub tier: Option<Tier>,
}

impl Naming {
    pub(super) fn of_symbol(symbol: Option<ModuleSymbol>) -> Self {
        Self { symbol, ..Self::default() }
    }

    /// The function that it is in, whether that has a name or not.
    pub fn function(&self) -> Option<Range<ModuleOffset>> {
        self.symbol.as_ref().map(|symbol| symbol.start..symbol.end).or_else(|| self.bounds.clone())
    }

    /// Names come from files that anybody may have written, and go to a terminal.
    pub(super) fn make_printable(&mut self) {
        if let Some(ModuleSymbol { name, signature, .. }) = &mut self.symbol {
            for text in std::iter::once(name).chain(signature) {
                if let Cow::Owned(escaped) = printable(text) {
                    *text = escaped;
                }
            }
        }
        if let Some(line) = &mut self.line {
            escape(&mut line.path);
        }
        for Inline { name, signature, site } in &mut self.inlines {
            escape(name);
            if let Some(signature) = signature {
                escape(signature);
            }
            if let Some(site) = site {
                escape(&mut site.path);
            }
        }
    }
}

fn escape(text: &mut Arc<str>) {
    if let Cow::Owned(escaped) = printable(text) {
        *text = escaped.into();
    }
}
