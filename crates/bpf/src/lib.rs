//! Programs that run in the kernel. They are compiled at run time, for the running kernel and the question asked.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.

pub mod btf;
mod builder;
pub mod cgroup_counters;
mod cgroups;
mod coordination;
pub mod features;
pub mod filter;
mod kernel;
pub mod latency;
pub mod locks;
mod object;
pub mod paths;
#[allow(unsafe_code)]
mod sys;
pub mod totals;

pub use cgroups::CgroupPlace;
pub use kernel::{Cpus, Kernel};
pub use object::{check_privilege, loaded_programs};
