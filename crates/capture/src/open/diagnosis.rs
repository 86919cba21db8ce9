//! Finds out why the kernel refused, and what the smallest cure is. Errors and `doctor` share this.

use super::Trials;
use crate::host::Host;
use crate::sys::EventScope;
use crate::tasks::{self, CpuTime};
use oxperf_base::{Diagnostic, Error, Machine, Result};
use oxperf_events::EventSpec;
use oxperf_format::attr::{Attr, AttrFlags, SampleType, pmu_type, software};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

/// A privilege, by the kernel's number for it.
#[derive(Clone, Copy, Debug)]
pub enum Capability {
    /// Includes the others.
    SysAdmin = 21,
    /// For perf events.
    Perfmon = 38,
    /// For loading programs.
    Bpf = 39,
}

/// Whether this process has it, or the one that includes it.
pub fn has_capability(machine: &Machine, capability: Capability) -> bool {
    let effective = machine.proc_field("self/status", "CapEff").and_then(|text| u64::from_str_radix(&text, 16).ok());
    let either = 1 << capability as u32 | 1 << Capability::SysAdmin as u32;
    effective.is_some_and(|bits| bits & either != 0)
}

/// `kernel.perf_event_paranoid`, or its usual value.
pub fn paranoia_level(machine: &Machine) -> i64 {
    machine.sysctl("perf_event_paranoid").unwrap_or(2)
}

/// For something that ordinary users get only where `perf_event_paranoid` is `needed` or less.
pub fn too_paranoid(machine: &Machine, needed: i64, what: &str) -> Diagnostic {
    Diagnostic::new(
        format!("kernel.perf_event_paranoid is {}, which keeps {what} from ordinary users", paranoia_level(machine)),
        format!("run as root or with CAP_PERFMON, or `sudo sysctl kernel.perf_event_paranoid={needed}`"),
    )
}

/// Why no event at all can be opened, if none can.
pub fn total_refusal(host: &Host) -> Option<Diagnostic> {
    let machine = host.machine();
    let Err(error @ (Errno::PERM | Errno::ACCESS | Errno::NOSYS)) = host.kernel.try_anything() else { return None };
    let is_filtered = machine.proc_field("self/status", "Seccomp").is_some_and(|mode| mode == "2");
    Some(match machine.sysctl("perf_event_paranoid") {
        Some(3..) if error == Errno::ACCESS && !has_capability(machine, Capability::Perfmon) => {
            too_paranoid(machine, 2, "any use of perf events")
        }
        _ if is_filtered => Diagnostic::new(
            "a seccomp filter denies the system call perf_event_open",
            "in a container, add `--cap-add PERFMON` or a seccomp profile that allows the call; in a systemd unit, \
             `SystemCallFilter=perf_event_open`",
        ),
        None => Diagnostic::new("this kernel has no perf events", "it needs CONFIG_PERF_EVENTS"),
        Some(_) => Diagnostic::new(
            "a security module such as SELinux or AppArmor denies perf events",
            "look for the denial in the audit log (`dmesg`)",
        ),
    })
}

/// Refuses a run that cannot do without samples of the kernel, for the reason given, if this user gets none.
pub fn require_kernel_activity(host: &Host, reason: &str) -> Result<()> {
    if host.kernel.try_kernel_activity() != Err(Errno::ACCESS) {
        return Ok(());
    }
    Err(Error::from(too_paranoid(host.machine(), 1, "those")).prefixed(format_args!("{reason}:")))
}

/// Says that there is no PMU.
pub fn no_counters(machine: &Machine) -> String {
    let flags = machine.proc_field("cpuinfo", "flags").unwrap_or_default();
    let is_guest = flags.split(' ').any(|flag| flag == "hypervisor");
    format!("this machine has no hardware counters{}", if is_guest { " (it is a virtual machine)" } else { "" })
}

/// For a cgroup that perf events cannot see.
pub(crate) fn no_controller() -> Diagnostic {
    Diagnostic::new(
        "the cgroup has no perf_event controller",
        "it may have been removed; on a fresh cgroup2 mount, enable any controller first: \
         `echo +cpu > /sys/fs/cgroup/cgroup.subtree_control`",
    )
}

/// For an error that has no explanation of its own.
pub(crate) fn cure_for(error: Errno) -> &'static str {
    if error == Errno::MFILE {
        "raise the hard limit on descriptors (`ulimit -Hn`)"
    } else {
        "`oxperf doctor` shows what works here"
    }
}

/// Refuses a run that needs more descriptors than we may have. `alternative` is a further cure, or empty.
pub(crate) fn check_descriptors(events: usize, alternative: &str) -> Result<()> {
    const FOR_OTHER_USES: usize = 24;
    let needed = events + FOR_OTHER_USES;
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    if needed as u64 <= limit {
        return Ok(());
    }
    Err(Error::new(format!("this run needs {needed} file descriptors, but the limit is {limit}")).help(format!(
        "{alternative}raise the hard limit as root with `ulimit -n {needed}`, or observe fewer events, threads or CPUs"
    )))
}

/// Whether an event needs the processor's own counters.
pub fn is_hardware(attr: &Attr) -> bool {
    matches!(attr.pmu_type, pmu_type::HARDWARE | pmu_type::HW_CACHE | pmu_type::RAW)
}

/// Explains why an event could not be opened. `verb` is what it was for, such as "count".
pub(crate) fn refusal(host: &Host, verb: &str, spec: &EventSpec, scope: EventScope, error: Errno) -> Error {
    let diagnostic = total_refusal(host).unwrap_or_else(|| explain(host, spec, scope, error));
    Error::from(diagnostic).prefixed(format_args!("cannot {verb} `{}`:", spec.name)).with_errno(error.raw_os_error())
}

fn explain(host: &Host, spec: &EventSpec, scope: EventScope, error: Errno) -> Diagnostic {
    let attr = &spec.attr;
    let is_in_cgroup = matches!(scope, EventScope::Cgroup(_));
    let is_breakpoint = attr.pmu_type == pmu_type::BREAKPOINT;
    if let Some(diagnostic) = explain_ibs(host, spec, scope, error) {
        return diagnostic;
    }
    match error {
        Errno::ACCESS | Errno::PERM => explain_denial(host.machine(), spec, scope),
        Errno::NOENT if is_in_cgroup && attr.pmu_type == pmu_type::SOFTWARE => no_controller(),
        _ if is_hardware(attr) && !host.catalog.has_hardware_counters() => Diagnostic::new(
            no_counters(host.machine()),
            "`task-clock` and `cpu-clock` work here; `oxperf doctor` shows what else does",
        ),
        Errno::NOENT | Errno::INVAL if spec.probe.is_some() => Diagnostic::new(
            "the kernel cannot put a probe there",
            "check the name; inlined and `notrace` functions cannot be probed",
        ),
        Errno::NOENT if attr.precise_ip() > 0 && can_count_roughly(host, spec) => {
            Diagnostic::new("its PMU has no precise samples of it", "use `:P` for as much as it offers")
        }
        Errno::NODATA => Diagnostic::new(
            "this processor gives the source of a load only in a group with `mem-loads-aux`",
            "`oxperf mem record` sets that up",
        ),
        Errno::NOENT | Errno::NXIO | Errno::NODEV => {
            Diagnostic::new("this machine does not have that event", "`oxperf list` shows those that it has")
        }
        Errno::INVAL if lacks_page_sizes(host, attr) => Diagnostic::new(
            "this kernel cannot put page sizes into samples",
            "that came with Linux 5.11; leave out `--code-page-size` and `--data-page-size`",
        ),
        Errno::OPNOTSUPP | Errno::INVAL if attr.samples(SampleType::BRANCH_STACK) => Diagnostic::new(
            "it cannot record branches here",
            "that takes a hardware event on a processor with a branch record, such as Intel's LBR; \
             `--call-graph auto` works anywhere",
        ),
        Errno::OPNOTSUPP | Errno::INVAL if attr.precise_ip() > 0 && attr.sample_period == 0 => {
            Diagnostic::new("only samples can be precise", "leave out the `p`")
        }
        Errno::OPNOTSUPP | Errno::INVAL if attr.precise_ip() > 0 => {
            Diagnostic::new("its PMU is not that precise", "use `:P` for as much as it offers")
        }
        Errno::OPNOTSUPP if attr.sample_period != 0 => Diagnostic::new(
            "its PMU cannot interrupt for samples",
            "count it with `oxperf stat`, or sample `cpu-clock`",
        ),
        Errno::NOSPC if is_breakpoint => Diagnostic::new("all hardware breakpoints are taken", "x86 has four"),
        Errno::INVAL if is_breakpoint => Diagnostic::new(
            "the processor has no such breakpoint",
            "align the address to the length; x86 has `w`, `rw` and `x`, but no `r`",
        ),
        Errno::OVERFLOW => Diagnostic::new(
            "it asks for deeper stacks than kernel.perf_event_max_stack allows",
            "ask for fewer frames, or raise that setting",
        ),
        Errno::BUSY => Diagnostic::new("another program has its PMU to itself", "stop that program"),
        Errno::INVAL => Diagnostic::new(
            "the kernel finds its settings invalid",
            "its PMU may not count for single tasks (try `-a`), take these modifiers, or fit the whole group \
             (try `{...}:W`)",
        ),
        _ => Diagnostic::new(std::io::Error::from(error).to_string(), cure_for(error)),
    }
}

/// Whether the kernel takes an event when it is only counted, and without precision.
pub(crate) fn can_count_roughly(host: &Host, spec: &EventSpec) -> bool {
    let Attr { pmu_type, config, config1, config2, .. } = spec.attr;
    let plain =
        EventSpec { attr: Attr { config1, config2, ..Attr::new(pmu_type, config) }, has_levels: false, ..spec.clone() };
    Trials::new(host).can_count(&plain).unwrap_or(false)
}

/// AMD's IBS, which also takes the precise samples of `cycles`, has gained over time what other PMUs always had.
fn explain_ibs(host: &Host, spec: &EventSpec, scope: EventScope, error: Errno) -> Option<Diagnostic> {
    let (ibs, _) = host.catalog.pmu_types().into_iter().find(|(_, name)| *name == "ibs_op")?;
    let is_forwarded = is_hardware(&spec.attr) && spec.attr.precise_ip() > 0;
    if !matches!(error, Errno::INVAL | Errno::ACCESS) || !(spec.attr.pmu_type == ibs || is_forwarded) {
        return None;
    }
    let plain = Attr { sample_period: 1 << 16, ..Attr::new(ibs, 0) };
    let is_of_tasks = matches!(scope, EventScope::CallingThread | EventScope::Thread(_));
    match host.kernel.try_event(plain) {
        Err(Errno::INVAL) if is_of_tasks && error == Errno::INVAL => {
            Some(Diagnostic::new("this kernel's IBS samples only whole CPUs", "add `-a`; tasks came with Linux 6.2"))
        }
        Err(Errno::ACCESS) if is_of_tasks && spec.attr.config2 == 0 => {
            Some(too_paranoid(host.machine(), 1, "IBS, which here cannot leave out the kernel,"))
        }
        Ok(()) if error == Errno::INVAL && spec.attr.has(AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_USER) => {
            Some(Diagnostic::new(
                "IBS cannot leave out the kernel or user code",
                "sample both; from Linux 6.14 on, `ibs_op/swfilt=1/u` filters",
            ))
        }
        _ => None,
    }
}

/// Whether the kernel refuses the page sizes that an event asks for, even on the plainest of events.
fn lacks_page_sizes(host: &Host, attr: &Attr) -> bool {
    let sizes = attr.sample_type & (SampleType::CODE_PAGE_SIZE | SampleType::DATA_PAGE_SIZE);
    let plain = Attr { sample_type: sizes, ..Attr::new(pmu_type::SOFTWARE, software::DUMMY) };
    !sizes.is_empty() && host.kernel.try_in_user_code(plain) == Err(Errno::INVAL)
}

fn explain_denial(machine: &Machine, spec: &EventSpec, scope: EventScope) -> Diagnostic {
    /// Intel's `any` term.
    const ANY_THREAD: u64 = 1 << 21;
    if spec.probe.is_some() {
        return Diagnostic::new("probes need privilege", "run as root");
    }
    if has_capability(machine, Capability::Perfmon) {
        return Diagnostic::new(
            "the kernel denies it even to a privileged user",
            "a security module, kernel lockdown or a user namespace may be the cause; see `dmesg`",
        );
    }
    let level = paranoia_level(machine);
    let owner_of = |tid| tasks::status_field(machine, tid, "Uid")?.split_whitespace().next()?.parse::<u32>().ok();
    match scope {
        EventScope::Thread(tid) if owner_of(tid).is_some_and(|owner| owner != rustix::process::getuid().as_raw()) => {
            Diagnostic::new(
                format!("thread {tid} belongs to another user"),
                "run as that user, as root or with CAP_PERFMON",
            )
        }
        EventScope::AllTasks | EventScope::Cgroup(_) if level > 0 => {
            too_paranoid(machine, 0, "the watching of whole CPUs")
        }
        _ if cfg!(target_arch = "x86_64")
            && spec.attr.pmu_type == pmu_type::RAW
            && spec.attr.config & ANY_THREAD != 0
            && level > 0 =>
        {
            too_paranoid(machine, 0, "the events of both threads of a core")
        }
        _ if spec.attr.samples(SampleType::PHYS_ADDR) && level > 1 => {
            too_paranoid(machine, 1, "the physical addresses of `--phys-data`")
        }
        _ if spec.tracepoint.is_some() && spec.attr.samples(SampleType::RAW) => {
            too_paranoid(machine, -1, "the data of tracepoints")
        }
        _ if !spec.attr.has(AttrFlags::EXCLUDE_KERNEL) && level > 1 => {
            too_paranoid(machine, 1, "all that happens in the kernel")
        }
        _ => Diagnostic::new("the process is not one that you may trace", "run as root"),
    }
}

/// Says that the kernel's part is missing, and how large it was if the workload's `time` is known.
pub fn kernel_left_out(machine: &Machine, time: Option<CpuTime>) -> Diagnostic {
    let Diagnostic { cause, cures } = too_paranoid(machine, 1, "it");
    let share = match time {
        Some(CpuTime { user, system }) if !system.is_zero() => {
            format!(" ({:.2} s of {:.2} s of CPU time)", system.as_secs_f64(), (user + system).as_secs_f64())
        }
        _ => String::new(),
    };
    Diagnostic { cause: format!("kernel activity is left out{share}, context switches included: {cause}"), cures }
}
