//! What BPF programs need to know about this machine and about a run's target, and the events that they hang on.

use crate::cgroup::{Cgroup, Hierarchy};
use crate::host::{EventCommand, EventScope, Host};
use crate::open::diagnosis;
use crate::target::Target;
use oxperf_base::{Error, Machine, Pid, Result};
use oxperf_bpf::filter::pinned;
use oxperf_bpf::{CgroupPlace, Cpus, Kernel, ObservedTasks};
use oxperf_events::EventSpec;
use oxperf_format::attr::AttrFlags;
use rustix::io::Errno;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// The running kernel's types and functions, for a user who may load programs.
pub fn kernel(machine: &Machine) -> Result<Kernel> {
    Kernel::running(&machine.sys, &machine.proc, Cpus { online: machine.online_cpus(), possible: machine.all_cpus() })
}

/// Where a cgroup is in the kernel's whole tree, of which our mount may show only a branch.
pub fn place_of(cgroup: &Cgroup, hierarchy: &Hierarchy, kernel: &Kernel) -> Result<CgroupPlace> {
    Ok(CgroupPlace { id: cgroup.id, level: kernel.level_of_cgroup(hierarchy.open(cgroup)?.as_fd())? })
}

/// A target as programs see it, which run for every task. `inherits` makes them follow its children.
pub fn observed_tasks(
    machine: &Machine,
    kernel: &Kernel,
    target: &Target,
    workload: Option<Pid>,
    inherits: bool,
) -> Result<ObservedTasks> {
    match target {
        Target::Cpus(cpus) if *cpus == kernel.cpus.possible => Ok(ObservedTasks::default()),
        Target::Cpus(cpus) => ObservedTasks::of_cpus(cpus),
        _ => {
            let is_held = *target == Target::Workload;
            ObservedTasks::of_threads(kernel, || target.threads(machine, workload), is_held, inherits)
        }
    }
}

/// The event of a tracepoint or a probe, opened only for a program to hang on. It is never enabled.
pub struct Anchor(OwnedFd);

impl Anchor {
    /// `verb` says what it is for, in an error.
    pub fn open(host: &Host, spec: &EventSpec, verb: &str) -> Result<Self> {
        let mut spec = spec.clone();
        spec.attr.set(AttrFlags::DISABLED, true);
        let cpu = host.machine().online_cpus().first().copied();
        match host.kernel.open_spec(&spec, EventScope::AllTasks, cpu, None) {
            Ok(event) => Ok(Self(event)),
            Err(error) => Err(diagnosis::refusal(host, verb, &spec, EventScope::AllTasks, error)),
        }
    }

    /// The program runs on every CPU for as long as this lives.
    pub fn attach(&self, host: &Host, program: BorrowedFd) -> Result<(), Errno> {
        host.kernel.control(self.0.as_fd(), EventCommand::SetBpf(program))
    }
}

/// Lets users without privilege filter their samples, or takes that back.
pub fn share_filters(machine: &Machine, is_shared: bool) -> Result<()> {
    if is_shared { pinned::pin(&kernel(machine)?, &machine.sys) } else { pinned::unpin(&machine.sys) }
}

/// Refuses a user to whom even a pinned filter is closed.
pub fn check_pinned_filters(machine: &Machine) -> Result<()> {
    if pinned::can_be_opened() {
        return Ok(());
    }
    Err(match machine.sysctl("unprivileged_bpf_disabled") {
        Some(level @ 1..) => Error::new(format!(
            "kernel.unprivileged_bpf_disabled is {level}, with which this kernel keeps even a pinned filter from \
             users without privilege"
        ))
        .help("run as root, or with CAP_BPF and CAP_PERFMON; or use a kernel from 5.19, or that setting at 0"),
        _ => Error::new("this process may not call `bpf` at all, not even for a pinned filter")
            .help("a seccomp filter or a security module can deny that"),
    })
}
