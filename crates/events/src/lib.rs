//! What can be measured: the event grammar, PMUs, tracepoints and metrics.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.

mod catalog;
mod generic;
pub mod grammar;
pub mod list;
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
pub use spec::{CallGraph, EventGroup, EventSpec, Probe, Rate, Tool, Tracepoint};
