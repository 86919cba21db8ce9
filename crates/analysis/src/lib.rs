//! Recordings in, answers out.
//!
//! A sample passes through the stages in this order, and never goes back:
//!
//! ```text
//! source -> order -> timeline -> feed -> stacks -> sums -> names -> profile -> query
//! ```
//!
//! The stages up to [`feed`] run on one thread at a time, and those after it on any number. [`engine`] drives them.
//! [`explore`] keeps a profile beside its [`samples`], for question after question. [`tracing`] and [`counts`] take
//! their batches straight from the feed.
//! [`table`] turns a profile into a table of named stacks. Such a table is a source too, which joins at `sums`.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod code;
pub mod counts;
pub mod data;
pub mod engine;
pub mod explore;
pub mod feed;
pub mod heap;
mod index;
mod listed;
pub mod names;
mod order;
pub mod parallel;
pub mod profile;
pub mod query;
pub mod samples;
pub mod selection;
mod source;
pub mod stacks;
pub mod sums;
pub mod table;
#[cfg(test)]
mod testing;
pub mod timeline;
pub mod tracing;
pub mod waits;

pub use engine::{Analysis, Options};
