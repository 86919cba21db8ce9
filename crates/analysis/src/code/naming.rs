//! What is known about one place in a module.

use super::offset::ModuleOffset;
use oxperf_base::Address;
use oxperf_base::text::printable;
use oxperf_symbols::{Inline, SourceLine, Symbol};
use std::borrow::Cow;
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
    /// Demangled.
    pub name: String,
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
        }
    }
}

/// The names of one place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Naming {
    /// The function that the linker knows it to be in.
    pub symbol: Option<ModuleSymbol>,
    /// The functions that were inlined there, the innermost first.
    pub inlines: Vec<Inline>,
    /// Its line in the innermost function.
    pub line: Option<SourceLine>,
}

impl Naming {
    pub(super) fn of_symbol(symbol: Option<ModuleSymbol>) -> Self {
        Self { symbol, ..Self::default() }
    }

    /// Names come from files that anybody may have written, and go to a terminal.
    pub(super) fn make_printable(&mut self) {
        if let Some(symbol) = &mut self.symbol
            && let Cow::Owned(escaped) = printable(&symbol.name)
        {
            symbol.name = escaped;
        }
        if let Some(line) = &mut self.line {
            escape(&mut line.path);
        }
        for Inline { name, site } in &mut self.inlines {
            escape(name);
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
