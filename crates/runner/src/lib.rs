//! A run from plan to finish, counting or sampling, with the account of what it lost.
//!
//! Nothing here prints, or takes signals and limits that its caller has not handed over in a [`Launch`].
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.
#![warn(missing_docs)]

pub mod checkup;
mod control;
pub mod count;
mod header;
mod launch;
pub mod list;
pub mod probes;
pub mod sample;
mod scrape;
pub mod selection;
pub mod self_test;
pub mod summing;
pub mod tables;
mod task_watch;
mod threads;

pub use launch::{Launch, Owner};
