//! What BPF programs need to know about this machine and about a run's target.

use crate::cgroup::{Cgroup, Hierarchy};
use crate::target::{Target, threads_of};
use oxperf_base::{Error, Machine, Result};
use oxperf_bpf::filter::{Audience, pinned};
use oxperf_bpf::{CgroupPlace, Cpus, Kernel};
use std::os::fd::AsFd;

pub fn kernel(machine: &Machine) -> Result<Kernel> {
    Kernel::running(&machine.sys, &machine.proc, Cpus { online: machine.online_cpus(), possible: machine.all_cpus() })
}

/// Where a cgroup is in the kernel's whole tree, of which our mount may show only a branch.
pub(crate) fn place_of(cgroup: &Cgroup, hierarchy: &Hierarchy, kernel: &Kernel) -> Result<CgroupPlace> {
    let folder = hierarchy
        .open(cgroup)
        .map_err(|error| Error::io(format_args!("cannot open the cgroup {}", cgroup.name), error))?;
    Ok(CgroupPlace { id: cgroup.id, level: kernel.level_of_cgroup(folder.as_fd())? })
}

pub fn audience(kernel: &Kernel, target: &Target, workload: Option<u32>, inherits: bool) -> Result<Audience> {
    let list = || match target {
        Target::Processes(pids) => pids.iter().flat_map(|pid| threads_of(*pid)).collect(),
        Target::Threads(tids) => tids.clone(),
        Target::CallingThread => vec![rustix::thread::gettid().as_raw_pid() as u32],
        Target::Workload | Target::Cpus(_) => Vec::from_iter(workload),
    };
    match target {
        Target::Cpus(cpus) if *cpus == kernel.cpus.possible => Ok(Audience::default()),
        Target::Cpus(cpus) => Audience::of_cpus(cpus),
        _ => Audience::of_threads(kernel, list, *target == Target::Workload, inherits),
    }
}

/// Lets users without privilege filter their samples, or takes that back.
pub fn share_filters(machine: &Machine, is_shared: bool) -> Result<()> {
    if is_shared { pinned::pin(&kernel(machine)?, &machine.sys) } else { pinned::unpin(&machine.sys) }
}

/// Refuses a user to whom even a pinned filter is closed.
pub(crate) fn check_pinned_filters(machine: &Machine) -> Result<()> {
    if pinned::can_be_opened() {
        return Ok(());
    }
    Err(match machine.sysctl("unprivileged_bpf_disabled") {
        Some(level @ 1..) => Error::new(format!(
            "kernel.unprivileged_bpf_disabled is {level}, with which this kernel keeps even a pinned filter from users without privilege"
        ))
        .help("run as root, or with CAP_BPF and CAP_PERFMON; or use a kernel from 5.19, or that setting at 0"),
        _ => Error::new("this process may not call `bpf` at all, not even for a pinned filter")
            .help("a seccomp filter or a security module can deny that"),
    })
}
