//! The PMUs of real processors, as their drivers present them: a library to preload into `oxperf`, or into `perf`.
//!
//! ```sh
//! LD_PRELOAD=liboxperf_simulator.so SYSFS_PATH=/tmp/new-folder SIMULATED_MACHINE=zen4,5.15 oxperf stat true
//! ```
//!
//! `SIMULATED_MACHINE` is a processor's name, a version of Linux, and any of `user` (without privileges), `no-smt` and
//! `no-watchdog`. The machine's sysfs is written to `SYSFS_PATH` unless that exists.
//!
//! - Counting is simulated whole, so `-a` observes nothing. Each read is one second later than the last.
//! - Samples are real: an event that the driver accepts becomes a timer of the same task. Whole CPUs are refused.
//! - Every machine has two CPUs. A task spends three quarters of its time on the first.
//!
//! Internal to oxperf: nothing here is stable.
// A harness that was linked with this would have its own system calls taken over.
#![cfg(not(test))]

mod drivers;
mod kernel;
mod model;
#[allow(unsafe_code)]
mod preload;
mod processors;
mod schedule;
mod sysfs;
