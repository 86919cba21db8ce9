//! What BPF programs need to know about this machine and about a run's target.

use oxperf_bpf::Kernel;
use oxperf_bpf::filter::{Audience, pinned};
use oxperf_events::Machine;
use oxperf_format::Result;

use crate::target::{Target, threads_of};

pub fn kernel(machine: &Machine) -> Result<Kernel> {
    Kernel::running(&machine.sys, &machine.proc, machine.online_cpus())
}

pub fn audience(kernel: &Kernel, target: &Target, workload: Option<u32>, inherits: bool) -> Result<Audience> {
    let list = || match target {
        Target::Processes(pids) => pids.iter().flat_map(|pid| threads_of(*pid)).collect(),
        Target::Threads(tids) => tids.clone(),
        Target::CallingThread => vec![rustix::thread::gettid().as_raw_pid() as u32],
        Target::Workload | Target::Cpus(_) => Vec::from_iter(workload),
    };
    match target {
        Target::Cpus(cpus) if *cpus == kernel.cpus => Ok(Audience::default()),
        Target::Cpus(cpus) => Audience::of_cpus(cpus),
        _ => Audience::of_threads(kernel, list, *target == Target::Workload, inherits),
    }
}

/// Lets users without privilege filter their samples, or takes that back.
pub fn share_filters(machine: &Machine, is_shared: bool) -> Result<()> {
    if is_shared { pinned::pin(&kernel(machine)?, &machine.sys) } else { pinned::unpin(&machine.sys) }
}
