//! Programs that run in the kernel. They are compiled at run time, for the running kernel and the question asked.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.
#![warn(missing_docs)]

pub mod btf;
mod builder;
pub mod cgroup_counters;
mod cgroups;
mod coordination;
pub mod features;
pub mod filter;
mod instruction;
mod kernel;
pub mod latency;
pub mod locks;
mod map;
mod observed;
pub mod paths;
mod program;
mod refusal;
#[cfg(test)]
mod simulation;
#[allow(unsafe_code)]
mod sys;
pub mod totals;
mod value;

pub use cgroups::CgroupPlace;
pub use kernel::{Cpus, Kernel};
pub use observed::ObservedTasks;
pub use program::{check_privilege, loaded_programs};
