//! Finds out why the kernel refused, and what the smallest cure is. Errors and `doctor` share this.

use crate::sys::{self, Subject};
use crate::target::status_field;
use oxperf_base::{Error, Machine};
use oxperf_events::{Catalog, EventSpec};
use oxperf_format::attr::{Attr, AttrFlags, SampleType, pmu_type, software};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

pub const CAP_SYS_ADMIN: u32 = 21;
pub const CAP_PERFMON: u32 = 38;
pub const CAP_BPF: u32 = 39;

pub fn has_capability(number: u32) -> bool {
    let effective = status_field(std::process::id(), "CapEff").and_then(|text| u64::from_str_radix(&text, 16).ok());
    effective.is_some_and(|bits| bits & (1 << number | 1 << CAP_SYS_ADMIN) != 0)
}

/// Tries an event on the calling thread.
pub fn try_event(attr: Attr) -> Result<(), Errno> {
    sys::perf_event_open(
        &Attr { flags: attr.flags | AttrFlags::DISABLED, ..attr },
        Subject::Thread(0),
        None,
        None,
        None,
    )
    .map(drop)
}

/// Tries the least that any user may be allowed.
pub fn try_anything() -> Result<(), Errno> {
    try_event(Attr { flags: AttrFlags::USER_ONLY, ..Attr::new(pmu_type::SOFTWARE, software::DUMMY) })
}

/// Tries an event for a whole CPU. It is a disabled dummy, which observes nothing.
pub fn try_whole_cpu(cpu: u32) -> Result<(), Errno> {
    let attr = Attr { flags: AttrFlags::DISABLED, ..Attr::new(pmu_type::SOFTWARE, software::DUMMY) };
    sys::perf_event_open(&attr, Subject::Everyone, Some(cpu), None, None).map(drop)
}

/// A cause and a cure, if no event at all can be opened.
pub fn total_refusal(machine: &Machine) -> Option<(String, String)> {
    let error = try_anything().err().filter(|error| matches!(*error, Errno::PERM | Errno::ACCESS | Errno::NOSYS))?;
    let is_filtered = status_field(std::process::id(), "Seccomp").is_some_and(|mode| mode == "2");
    let (cause, cure) = match machine.sysctl("perf_event_paranoid") {
        Some(level @ 3..) if error == Errno::ACCESS && !has_capability(CAP_PERFMON) => {
            return Some(paranoid(level, 2, "any use of perf events"));
        }
        None if !is_filtered => ("this kernel has no perf events", "it needs CONFIG_PERF_EVENTS"),
        _ if is_filtered => (
            "a seccomp filter denies the system call perf_event_open",
            "in a container, add `--cap-add PERFMON` or a seccomp profile that allows the call; in a systemd unit, `SystemCallFilter=perf_event_open`",
        ),
        _ => (
            "a security module such as SELinux or AppArmor denies perf events",
            "look for the denial in the audit log (`dmesg`)",
        ),
    };
    Some((cause.to_owned(), cure.to_owned()))
}

/// The cause and cure when `perf_event_paranoid` would have to be `needed` or less.
pub fn paranoid(level: i64, needed: i64, what: &str) -> (String, String) {
    (
        format!("kernel.perf_event_paranoid is {level}, which keeps {what} from ordinary users"),
        format!("run as root or with CAP_PERFMON, or `sudo sysctl kernel.perf_event_paranoid={needed}`"),
    )
}

/// Refuses a run that cannot do without samples of the kernel, for the reason given, if this user gets none.
pub fn require_kernel_activity(machine: &Machine, reason: &str) -> Result<(), Error> {
    if try_event(Attr::new(pmu_type::SOFTWARE, software::DUMMY)) != Err(Errno::ACCESS) {
        return Ok(());
    }
    let (cause, cure) = paranoid(machine.sysctl("perf_event_paranoid").unwrap_or(2), 1, "those");
    Err(Error::new(format!("{reason}: {cause}")).help(cure))
}

pub fn no_counters(machine: &Machine) -> String {
    let is_guest =
        machine.proc_field("cpuinfo", "flags").is_some_and(|flags| flags.split(' ').any(|flag| flag == "hypervisor"));
    format!("this machine has no hardware counters{}", if is_guest { " (it is a virtual machine)" } else { "" })
}

pub fn cure_for(error: Errno) -> &'static str {
    if error == Errno::MFILE {
        "raise the hard limit on descriptors (`ulimit -Hn`)"
    } else {
        "`oxperf doctor` shows what works here"
    }
}

/// Refuses a run that needs more descriptors than we may have. `alternative` is a further cure, or empty.
pub fn check_descriptors(events: usize, alternative: &str) -> Result<(), Error> {
    const FOR_OTHER_USES: usize = 24;
    let (needed, limit) = (events + FOR_OTHER_USES, getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX));
    if needed as u64 <= limit {
        return Ok(());
    }
    Err(Error::new(format!("this run needs {needed} file descriptors, but the limit is {limit}")).help(format!(
        "{alternative}raise the hard limit as root with `ulimit -n {needed}`, or observe fewer events, threads or CPUs"
    )))
}

/// Explains why an event could not be opened. `verb` is "count" or "sample".
pub(crate) fn refusal(verb: &str, spec: &EventSpec, error: Errno, subject: Subject, catalog: &Catalog) -> Error {
    let (machine, attr) = (&catalog.machine, &spec.attr);
    let is_hardware = matches!(attr.pmu_type, pmu_type::HARDWARE | pmu_type::HW_CACHE | pmu_type::RAW);
    let pair = |cause: &str, cure: &str| (cause.to_owned(), cure.to_owned());
    let (cause, cure) = total_refusal(machine).unwrap_or_else(|| match error {
        Errno::ACCESS | Errno::PERM => denial(spec, subject, machine),
        Errno::NOENT if matches!(subject, Subject::Cgroup(_)) && attr.pmu_type == pmu_type::SOFTWARE => crate::cgroup::no_controller(),
        _ if is_hardware && !catalog.has_hardware_counters() => {
            (no_counters(machine), "`task-clock` and `cpu-clock` work here; `oxperf doctor` shows what else does".to_owned())
        }
        Errno::NOENT | Errno::INVAL if spec.probe.is_some() => pair("the kernel cannot put a probe there", "check the name; inlined and `notrace` functions cannot be probed"),
        Errno::NOENT | Errno::NXIO | Errno::NODEV => pair("this machine does not have that event", "`oxperf list` shows those that it has"),
        Errno::INVAL if lacks_page_sizes(attr) => pair("this kernel cannot put page sizes into samples", "that came with Linux 5.11; leave out `--code-page-size` and `--data-page-size`"),
        Errno::OPNOTSUPP | Errno::INVAL if attr.samples(SampleType::BRANCH_STACK) => {
            pair("it cannot record branches here", "that takes a hardware event on a processor with a branch record, such as Intel's LBR; `--call-graph auto` works anywhere")
        }
        Errno::OPNOTSUPP | Errno::INVAL if attr.precise_ip() > 0 => pair("its PMU is not that precise", "use `:P` for as much as it offers"),
        Errno::OPNOTSUPP if attr.sample_period != 0 => pair("its PMU cannot interrupt for samples", "count it with `oxperf stat`, or sample `cpu-clock`"),
        Errno::NOSPC if attr.pmu_type == pmu_type::BREAKPOINT => pair("all hardware breakpoints are taken", "x86 has four"),
        Errno::INVAL if attr.pmu_type == pmu_type::BREAKPOINT => pair("the processor has no such breakpoint", "align the address to the length; x86 has `w`, `rw` and `x`, but no `r`"),
        Errno::OVERFLOW => pair("it asks for deeper stacks than kernel.perf_event_max_stack allows", "ask for fewer frames, or raise that setting"),
        Errno::BUSY => pair("another program has its PMU to itself", "stop that program"),
        Errno::INVAL => pair("the kernel finds its settings invalid", "its PMU may not count for single tasks (try `-a`), take these modifiers, or fit the whole group (try `{...}:W`)"),
        _ => (std::io::Error::from(error).to_string(), cure_for(error).to_owned()),
    });
    Error::new(format!("cannot {verb} `{}`: {cause}", spec.name)).help(cure).with_errno(error.raw_os_error())
}

/// Whether the kernel refuses the page sizes that an event asks for, even on the plainest of events.
fn lacks_page_sizes(attr: &Attr) -> bool {
    let sizes = attr.sample_type & (SampleType::CODE_PAGE_SIZE | SampleType::DATA_PAGE_SIZE);
    let plain = Attr { flags: AttrFlags::USER_ONLY, ..Attr::new(pmu_type::SOFTWARE, software::DUMMY) };
    !sizes.is_empty() && try_event(Attr { sample_type: sizes, ..plain }) == Err(Errno::INVAL)
}

fn denial(spec: &EventSpec, subject: Subject, machine: &Machine) -> (String, String) {
    let level = machine.sysctl("perf_event_paranoid").unwrap_or(2);
    let owner = |tid| status_field(tid, "Uid")?.split_whitespace().next()?.parse::<u32>().ok();
    let as_root = |cause: String| (cause, "run as root".to_owned());
    match subject {
        _ if has_capability(CAP_PERFMON) && spec.probe.is_none() => (
            "the kernel denies it even to a privileged user".to_owned(),
            "a security module, kernel lockdown or a user namespace may be the cause; see `dmesg`".to_owned(),
        ),
        _ if spec.probe.is_some() => as_root("probes need privilege".to_owned()),
        Subject::Thread(tid @ 1..) if is_other_user(owner(tid), rustix::process::getuid().as_raw()) => (
            format!("thread {tid} belongs to another user"),
            "run as that user, as root or with CAP_PERFMON".to_owned(),
        ),
        Subject::Everyone | Subject::Cgroup(_) if level > 0 => paranoid(level, 0, "the watching of whole CPUs"),
        _ if spec.tracepoint.is_some() && spec.attr.samples(SampleType::RAW) => {
            paranoid(level, -1, "the data of tracepoints")
        }
        _ if !spec.attr.has(AttrFlags::EXCLUDE_KERNEL) && level > 1 => {
            paranoid(level, 1, "all that happens in the kernel")
        }
        _ => as_root("the process is not one that you may trace".to_owned()),
    }
}

fn is_other_user(owner: Option<u32>, user: u32) -> bool {
    owner.is_some_and(|owner| owner != user)
}

/// Says that the kernel's part is missing, and how large it was if that is known.
pub fn kernel_left_out(machine: &Machine, exit: Option<crate::workload::Exit>) -> String {
    let (cause, cure) = paranoid(machine.sysctl("perf_event_paranoid").unwrap_or(2), 1, "it");
    let share = exit.filter(|exit| !exit.system_time.is_zero()).map(|exit| {
        let (kernel, total) = (exit.system_time.as_secs_f64(), (exit.user_time + exit.system_time).as_secs_f64());
        format!(" ({kernel:.2} s of {total:.2} s of CPU time)")
    });
    format!(
        "kernel activity is left out{}, context switches included: {cause}\nhelp: {cure}",
        share.unwrap_or_default()
    )
}
