//! Recordings in, answers out.
//!
//! ```text
//! bytes -> batches of records -> timeline -> stacks of sites -> sums -> names -> views
//! ```
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.
#![forbid(unsafe_code)]

pub mod annotate;
pub mod archive;
pub mod callgraph;
pub mod counts;
pub mod diff;
mod engine;
pub mod feed;
pub mod histogram;
pub mod module;
mod order;
pub mod parallel;
pub mod profile;
pub mod quality;
pub mod selection;
pub mod site;
mod site_cache;
mod sources;
pub mod stack;
pub mod stat_file;
pub mod timeline;
pub mod tracing;
pub mod unwinder;

pub use engine::{Analysis, Options};
