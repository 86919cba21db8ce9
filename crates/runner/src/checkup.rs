//! Finds out by trying what works on this machine for this user. Nothing but the calling thread is observed.

use crate::summing::locks;
use oxperf_base::machine::list_folder;
use oxperf_base::proc::KernelSymbol;
use oxperf_base::{Address, Diagnostic, Machine, Result};
use oxperf_bpf::btf::Btf;
use oxperf_bpf::features;
use oxperf_capture::cgroup::Hierarchy;
use oxperf_capture::host::EventScope;
use oxperf_capture::open::Trials;
use oxperf_capture::open::diagnosis::{self, Capability};
use oxperf_capture::sample::{SampleConfig, Sampler};
use oxperf_capture::target::Target;
use oxperf_capture::{Host, bpf};
use oxperf_events::CallGraph;
use oxperf_format::attr::{Attr, AttrFlags, SampleType, pmu_type, software};
use rustix::process::{Resource, getrlimit};
use std::fs::File;
use std::io::{BufRead, BufReader};

/// How a thing works here, or why it does not.
pub type Verdict = Result<String, Diagnostic>;

/// The outcome of trying one thing.
#[derive(Clone, Debug)]
pub struct Finding {
    /// What was tried.
    pub subject: &'static str,
    /// What came of it. A cause has one line.
    pub verdict: Verdict,
}

/// All that was tried.
#[derive(Default)]
pub struct Checkup {
    /// In the order in which they are shown.
    pub findings: Vec<Finding>,
    /// Whether any event at all can be opened.
    pub has_perf_events: bool,
}

impl Checkup {
    fn add(&mut self, subject: &'static str, verdict: Verdict) {
        self.findings.push(Finding { subject, verdict });
    }

    fn add_result(&mut self, subject: &'static str, outcome: Result<String>) {
        let verdict = outcome.map_err(|error| {
            let Diagnostic { cause, cures } = error.diagnostic();
            // Further lines point into a text that the user has not written here.
            Diagnostic { cause: cause.lines().next().unwrap_or_default().to_owned(), cures: cures.clone() }
        });
        self.add(subject, verdict);
    }

    /// What depends on the kernel's BPF, if this user may find out.
    fn add_bpf_features(&mut self, host: &Host) {
        let machine = host.machine();
        if oxperf_bpf::check_privilege().is_err() {
            let state = "work once root has run `record --setup-filter pin`";
            return self.add_result("pinned filters", bpf::check_pinned_filters(machine).map(|()| state.to_owned()));
        }
        match try_bpf_features(host) {
            Ok(findings) => {
                for (subject, outcome) in findings {
                    self.add_result(subject, outcome);
                }
            }
            Err(error) => self.add_result("all that uses BPF", Err(error)),
        }
    }
}

/// Tries each thing in turn.
pub fn examine(host: &Host) -> Checkup {
    let machine = host.machine();
    let refusal = diagnosis::total_refusal(host);
    // Where all is refused, any other cause would be a guess.
    let unless_refused = |verdict: Verdict| verdict.map_err(|own| refusal.clone().unwrap_or(own));

    let perf_events = unless_refused(perf_events(host));
    let mut checkup = Checkup { has_perf_events: perf_events.is_ok(), findings: Vec::new() };
    checkup.add("perf events", perf_events);
    checkup.add_result("sampling", sampling(host));
    checkup.add("hardware counters", unless_refused(hardware_counters(host)));
    checkup.add("kernel activity", unless_refused(kernel_activity(host)));
    checkup.add("whole CPUs", unless_refused(whole_cpus(host)));
    checkup.add("kernel symbols", kernel_symbols(machine));
    checkup.add_result("tracepoints", tracepoints(host));
    checkup.add_result("BTF", Btf::of_kernel(&machine.sys).map(|_| "the kernel describes its types".to_owned()));
    checkup.add_result("BPF", oxperf_bpf::check_privilege().map(|()| "this user may load programs".to_owned()));
    checkup.add_result("cgroups", Hierarchy::find(machine).map(|found| format!("are in {}", found.mount.display())));
    checkup.add("descriptors", descriptors());
    if refusal.is_none() {
        checkup.add(":S in children", group_samples_of_children(host));
    }
    if host.catalog.tracefs().is_ok() {
        let outcome = locks::check_tracepoints(&host.catalog);
        checkup.add_result("lock record", outcome.map(|()| "has its tracepoints".to_owned()));
    }
    checkup.add_bpf_features(host);
    checkup
}

fn perf_events(host: &Host) -> Verdict {
    host.kernel.try_anything().map_err(|error| Diagnostic::new(error.to_string(), "look in `dmesg`"))?;
    let with = |capability| if diagnosis::has_capability(host.machine(), capability) { "with" } else { "without" };
    Ok(format!(
        "perf_event_paranoid is {}; {} CAP_PERFMON, {} CAP_BPF; seccomp lets the call through",
        diagnosis::paranoia_level(host.machine()),
        with(Capability::Perfmon),
        with(Capability::Bpf)
    ))
}

fn sampling(host: &Host) -> Result<String> {
    let config = SampleConfig {
        call_graph: CallGraph::AUTO,
        default_frequency: 999,
        ..SampleConfig::new(host.catalog.parse("cpu-clock")?, Target::CallingThread)
    };
    let sampler = Sampler::open(&config, host, None, &mut |_| {})?;
    let highest_rate = host.machine().sysctl("perf_event_max_sample_rate").unwrap_or(0);
    Ok(format!("with stacks, up to {highest_rate} Hz, in {}", sampler.describe_rings()))
}

fn hardware_counters(host: &Host) -> Verdict {
    let trials = Trials::new(host);
    let cycles = host.catalog.parse("cycles").unwrap_or_default();
    if cycles.iter().any(|group| trials.can_count(group.leader()).unwrap_or(false)) {
        return Ok("`cycles` counts; `oxperf doctor --self-test` checks the counts".to_owned());
    }
    let cause = match host.catalog.has_hardware_counters() {
        true => "there is a PMU, but the kernel refuses `cycles`".to_owned(),
        false => diagnosis::no_counters(host.machine()),
    };
    Err(Diagnostic::new(
        cause,
        "use `cpu-clock`, as `record` does by itself; or have the hypervisor pass its PMU through",
    ))
}

fn kernel_activity(host: &Host) -> Verdict {
    match host.kernel.try_kernel_activity() {
        Ok(()) => Ok("is counted and sampled".to_owned()),
        Err(_) => Err(diagnosis::too_paranoid(host.machine(), 1, "it")),
    }
}

fn whole_cpus(host: &Host) -> Verdict {
    match host.kernel.try_on_cpu(EventScope::AllTasks, host.machine().online_cpus()[0]) {
        Ok(()) => Ok("-a, -C and cgroups are allowed".to_owned()),
        Err(_) => Err(diagnosis::too_paranoid(host.machine(), 0, "them")),
    }
}

/// Where the kernel's code starts, as this user is told.
fn start_of_kernel(machine: &Machine) -> Option<Address> {
    let file = File::open(machine.proc.join("kallsyms")).ok()?;
    for line in BufReader::new(file).split(b'\n') {
        if let Some(symbol) = KernelSymbol::parse(&line.ok()?)
            && symbol.name == b"_stext"
        {
            return Some(symbol.address);
        }
    }
    None
}

fn kernel_symbols(machine: &Machine) -> Verdict {
    match start_of_kernel(machine) {
        Some(Address(0)) => Err(Diagnostic::new(
            "/proc/kallsyms hides its addresses",
            "run as root, or `sudo sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1`",
        )),
        Some(_) => Ok("/proc/kallsyms shows addresses".to_owned()),
        None => Err(Diagnostic::new("there is no /proc/kallsyms", "name the kernel's image with `--vmlinux`")),
    }
}

fn tracepoints(host: &Host) -> Result<String> {
    let systems = list_folder(host.catalog.tracefs()?.root.join("events"));
    Ok(format!("tracefs lists {} systems", systems.len()))
}

fn descriptors() -> Verdict {
    const ENOUGH: u64 = 4096;
    match getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX) {
        limit @ ENOUGH.. => Ok(format!("up to {limit}")),
        limit => Err(Diagnostic::new(format!("only {limit}"), "raise `ulimit -Hn` to attach to many threads")),
    }
}

fn group_samples_of_children(host: &Host) -> Verdict {
    let attr = Attr {
        flags: AttrFlags::INHERIT | AttrFlags::USER_ONLY,
        sample_type: SampleType::READ | SampleType::TID,
        ..Attr::new(pmu_type::SOFTWARE, software::DUMMY)
    };
    match host.kernel.try_event(attr) {
        Ok(()) => Ok("samples that read counters are inherited".to_owned()),
        Err(_) => Err(Diagnostic::new(
            "this kernel does not let children inherit samples that read counters",
            "record with `-a`",
        )),
    }
}

/// Fails if the step that every feature starts with does.
fn try_bpf_features(host: &Host) -> Result<Vec<features::Finding>> {
    let kernel = bpf::kernel(host.machine())?;
    let has_kprobes = host.catalog.pmu_types().iter().any(|(_, name)| *name == "kprobe");
    let of_timing = features::of_timing(&kernel, has_kprobes);
    let mut findings = Vec::from(features::of_cgroups(bpf::kernel(host.machine())?));
    findings.extend(features::of_filters(kernel));
    findings.extend(of_timing);
    Ok(findings)
}

#[cfg(test)]
mod tests {
    use super::*;
    use oxperf_capture::open::simulated::Simulation;
    use rustix::io::Errno;

    #[test]
    fn a_paranoid_kernel_without_a_pmu_gets_a_cause_and_a_cure_for_each() {
        let simulation = Simulation::new(|request| {
            if diagnosis::is_hardware(&request.attr) {
                return Some(Errno::NOENT);
            }
            (!request.attr.has(AttrFlags::EXCLUDE_KERNEL)).then_some(Errno::ACCESS)
        });
        let host = simulation.host();
        assert!(perf_events(&host).unwrap().starts_with("perf_event_paranoid is 2; without CAP_PERFMON, without"));
        assert_eq!(hardware_counters(&host).unwrap_err().cause, "this machine has no hardware counters");
        assert!(kernel_activity(&host).unwrap_err().cures[0].contains("perf_event_paranoid=1"));
        assert!(whole_cpus(&host).unwrap_err().cures[0].contains("perf_event_paranoid=0"));
    }

    #[test]
    fn kernel_symbols_are_missing_hidden_or_shown() {
        let simulation = Simulation::new(|_| None);
        let verdict = || kernel_symbols(simulation.host().machine()).unwrap_or_else(|problem| problem.cause);
        assert_eq!(verdict(), "there is no /proc/kallsyms");
        simulation.describe("proc/kallsyms", "0000000000000000 T _stext\n");
        assert_eq!(verdict(), "/proc/kallsyms hides its addresses");
        simulation.describe("proc/kallsyms", "0000000000000000 A per_cpu\nffffffff81000000 T _stext\n");
        assert_eq!(verdict(), "/proc/kallsyms shows addresses");
    }

    #[test]
    fn a_finding_keeps_an_errors_cure_but_not_its_caret() {
        let mut checkup = Checkup::default();
        checkup.add_result("x", Err(oxperf_base::Error::at("refused", "cpu-clock", 0..3).help("ask")));
        assert_eq!(checkup.findings[0].verdict, Err(Diagnostic::new("refused", "ask")));
    }
}
