//! What can be measured: the event grammar, PMUs, tracepoints and metrics.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.
#![warn(missing_docs)]

mod catalog;
mod generic;
mod grammar;
pub mod list;
pub mod metric;
mod metric_definitions;
mod modifiers;
#[allow(unsafe_code)]
mod pfm;
mod pmu;
mod resolve;
mod shown;
mod spec;
pub mod syscalls;
mod terms;
pub mod tracefs;
mod vendor;

pub use catalog::Catalog;
pub use shown::{ShownEvent, ShownEvents};
pub use spec::{CallGraph, EventGroup, EventSpec, Probe, Rate, Tool, Tracepoint};
