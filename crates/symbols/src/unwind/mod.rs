//! Steps from a frame to its caller's, by call frame information or by frame pointer.
//!
//! A binary's call frame information (`cfi`), or else what toolchains do by `convention`, gives a [`Rule`] for an
//! address. A [`Walker`] applies rules to a `snapshot` of a thread's registers and stack.

mod arch;
mod cfi;
mod convention;
mod expression;
mod rule;
mod snapshot;
mod walker;

#[cfg(test)]
mod tests;

pub(crate) use cfi::CallFrames;
pub(crate) use convention::conventional_rule;

pub use arch::{ARM64, Arch, X86, X86_64};
pub use rule::Rule;
pub use snapshot::End;
pub use walker::Walker;
