//! What can be measured: the event grammar, PMUs, tracepoints and metrics.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.
#![warn(missing_docs)]

mod catalog;
mod definitions;
mod generic;
mod grammar;
pub mod list;
pub mod memory;
pub mod metric;
mod owner;
mod parse;
#[allow(unsafe_code)]
mod pfm;
mod pmu;
mod processor;
mod shown;
mod spec;
pub mod syscalls;
pub mod tables;
pub mod tracefs;

pub use catalog::{Catalog, FurtherTables};
pub use pmu::Pmu;
pub use processor::Processor;
pub use shown::{ShownEvent, ShownEvents, ShownMetric};
pub use spec::{CallGraph, EventGroup, EventSpec, Probe, Rate, Tool, Tracepoint};
