//! The workloads of `bench`. Each does a known amount of one thing, and says how long that took.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.
#![warn(missing_docs)]

pub mod futex;
pub mod memory;
mod meter;
pub mod sched;
#[allow(unsafe_code)]
mod sys;
mod tasks;

use std::time::{Duration, Instant};

pub use tasks::Worker;

/// Calls `getppid`, which does next to nothing, and whose result no library keeps.
pub fn system_calls(count: u64) -> Duration {
    let start = Instant::now();
    for _ in 0..count {
        std::hint::black_box(rustix::process::getppid());
    }
    start.elapsed()
}
