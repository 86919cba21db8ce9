//! Talking to the kernel: counters, rings, the event loop, workloads, cgroups and probes.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.
#![warn(missing_docs)]

pub mod blocked;
pub mod bpf;
pub mod cgroup;
pub mod count;
pub mod family;
pub mod heap;
pub mod host;
pub mod hotplug;
mod notice;
pub mod open;
pub mod probes;
mod ring;
pub mod sample;
#[allow(unsafe_code)]
mod sys;
pub mod target;
pub mod tasks;
pub mod wait;

pub use host::Host;
pub use notice::{Notice, Notify};
pub use sys::return_freed_memory;
pub use sys::{inherited_descriptor, known_work};
