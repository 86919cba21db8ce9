//! Addresses to names, source lines and callers: ELF, DWARF, Go's table, kallsyms, JIT maps and unwinding.
//!
//! A [`Finder`] gives the [`elf::Elf`] file that a recording means, and a [`Binary`] answers questions about its
//! addresses. Code that is in no file has its names from [`kernel`] or [`jit`].
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.
#![warn(missing_docs)]

mod binary;
pub mod cache;
pub mod debuginfod;
mod demangle;
pub mod disassemble;
mod dwarf;
pub mod elf;
mod finder;
mod go;
pub mod http;
pub mod jit;
pub mod kernel;
#[allow(unsafe_code)]
pub mod mapped;
mod source;
mod table;
pub mod unwind;

#[cfg(test)]
mod testing;

pub use binary::Binary;
pub use demangle::{demangle, signature, stable_name, without_clones};
pub use dwarf::{Scope, Scopes};
pub use finder::{Finder, HeldFiles, Missing, Preferences, Wanted};
pub use source::{Inline, SourceLine};
pub use table::{Symbol, SymbolTable};
