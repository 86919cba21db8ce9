//! What every other crate shares: the error type, ids and times, the ledger of losses, text that is safe to print, and
//! `/proc` and `/sys`.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod error;
mod language;
mod language_gaps;
mod ledger;
pub mod machine;
mod numbers;
mod pattern;
pub mod proc;
mod size;
mod stack_flaws;
pub mod text;
pub mod variables;

pub use error::{Diagnostic, Error, Result};
pub use language::{Language, LanguageFrame, LanguageFunction, Tier};
pub use language_gaps::{LanguageGap, LanguageGaps};
pub use ledger::{Ledger, Loss, StackCounts};
pub use machine::Machine;
pub use numbers::{Address, Cpu, FileOffset, Nanos, Pid, Tid};
pub use pattern::Pattern;
pub use size::{ByteSize, parse_size};
pub use stack_flaws::{StackFlaw, StackFlaws};
