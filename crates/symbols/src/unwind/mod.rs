//! Steps from a frame to its caller's, by call frame information or by frame pointer.
//!
//! A binary's call frame information (`cfi`) gives a [`Rule`] for an address. Where it has none, `rules` turns to what
//! toolchains do by `convention`, and to `inference` from the instructions. A [`Walker`] applies rules to a `snapshot`
//! of a thread's registers and stack.
//!
//! For a snapshot that lacks registers, `distance`, `callees` and `references` tell from the `instructions` where a
//! frame can end, and which calls can have made it.

mod arch;
mod callees;
mod calls;
mod cfi;
mod convention;
mod distance;
mod expression;
mod go;
mod inference;
mod instructions;
mod references;
mod rule;
mod rules;
mod signal;
mod snapshot;
mod walker;

#[cfg(test)]
mod tests;

pub(crate) use callees::calls_around;
pub(crate) use calls::{follows_call, is_call_of};
pub(crate) use cfi::CallFrames;
pub(crate) use distance::distance_to_base;
pub(crate) use go::rule_in_go;
pub(crate) use references::{calls_like, is_only_called_directly};
pub(crate) use rules::{Evidence, choose_rule};

pub use arch::{ARM64, Arch, X86, X86_64};
pub use callees::Callees;
pub use convention::is_thread_start;
pub use distance::Distance;
pub use rule::Rule;
pub use rules::Position;
pub use snapshot::End;
pub use walker::Walker;
