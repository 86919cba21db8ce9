//! The bytes of perf events: attributes, records, and perf.data files in both directions.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod activity;
pub mod attr;
pub mod branch;
pub mod bytes;
pub mod extension;
pub mod features;
mod file;
pub mod heap;
pub mod histogram;
pub mod language_frames;
pub mod losses;
pub mod memory;
pub mod metadata;
pub mod naming;
pub mod read;
pub mod record;
pub mod sample;
pub mod sideband;
pub mod stat;
pub mod topology;
pub mod tracepoint;
pub mod waits;
pub mod write;
