//! Steps from a frame to its caller's, by call frame information or by frame pointer.
//!
//! A binary's call frame information (`cfi`) gives a [`Rule`] for an address. Where it has none, `rules` turns to what
//! toolchains do by `convention`, and to `inference` from the instructions. A [`Walker`] applies rules to a `snapshot` of a thread's registers and stack.

mod arch;
mod calls;
mod cfi;
mod convention;
mod expression;
mod go;
mod inference;
mod rule;
mod rules;
mod signal;
mod snapshot;
mod walker;

#[cfg(test)]
mod tests;

pub(crate) use calls::{follows_call, is_call_of};
pub(crate) use cfi::CallFrames;
pub(crate) use go::rule_in_go;
pub(crate) use rules::{Evidence, choose_rule};

pub use arch::{ARM64, Arch, X86, X86_64};
pub use convention::is_thread_start;
pub use rule::Rule;
pub use rules::Position;
pub use snapshot::End;
pub use walker::Walker;
