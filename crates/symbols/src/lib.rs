//! Addresses to names, source lines and callers: ELF, DWARF, kallsyms, JIT maps and unwinding.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.

mod binary;
pub mod cache;
pub mod debuginfod;
mod demangle;
pub mod disassemble;
mod dwarf;
pub mod elf;
mod finder;
pub mod jit;
pub mod kernel;
#[allow(unsafe_code)]
pub mod mapped;
mod table;
pub mod unwind;

pub use binary::Binary;
pub use dwarf::{Inline, SourceLine};
pub use finder::{Finder, Missing, Wanted};
pub use table::{Symbol, SymbolTable};
