//! What can be measured: the event grammar, PMUs, tracepoints and metrics.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.

mod catalog;
mod generic;
pub mod grammar;
pub mod list;
pub mod machine;
pub mod metric;
mod modifiers;
#[allow(unsafe_code)]
mod pfm;
mod pmu;
mod spec;
pub mod syscalls;
mod terms;
pub mod tracefs;
mod vendor;

pub use catalog::Catalog;
pub use machine::Machine;
pub use spec::{CallGraph, EventGroup, EventSpec, Probe, Rate, Tool, Tracepoint};

/// Matches a name against a pattern with `*`, `?` and `[...]`, ignoring case.
pub fn glob_matches(pattern: &str, name: &str) -> bool {
    oxperf_format::text::glob_matches(pattern.to_ascii_lowercase().as_bytes(), name.to_ascii_lowercase().as_bytes())
}
