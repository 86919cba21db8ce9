//! Counts and samples work whose counts are known, on the calling thread, and says how near the counters came.

mod checks;
mod measuring;

use checks::Checks;
use oxperf_base::Result;
use oxperf_base::text::printable;
use oxperf_capture::Host;
use oxperf_capture::count::Affinity;
use oxperf_capture::open::diagnosis;
use oxperf_events::Pmu;

/// What came of one check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// With the figures.
    Passed(String),
    /// With the figures.
    Failed(String),
    /// With why it cannot run here.
    Skipped(String),
}

/// One check, on one kind of core.
#[derive(Clone, Debug)]
pub struct Check {
    /// What was measured.
    pub subject: String,
    /// What came of it.
    pub outcome: Outcome,
}

/// What a report of a fault needs to know of a machine. None of it says whose it is.
pub fn describe_machine(host: &Host) -> Vec<(&'static str, String)> {
    let machine = host.machine();
    let system = rustix::system::uname();
    let model = machine.proc_field("cpuinfo", "model name").unwrap_or_default();
    let describe_pmu = |pmu: &Pmu| {
        pmu.capability("pmu_name").map_or_else(|| pmu.name.clone(), |design| format!("{} ({design})", pmu.name))
    };
    let pmus: Vec<String> = host.catalog.core_pmus().map(describe_pmu).collect();
    let state = |is_on| if is_on { "on" } else { "off" };
    let facts = [
        ("oxperf", env!("CARGO_PKG_VERSION").to_owned()),
        ("kernel", format!("{} {}", system.release().to_string_lossy(), system.machine().to_string_lossy())),
        ("processor", format!("{} {model}", host.catalog.processor())),
        ("PMUs", if pmus.is_empty() { diagnosis::no_counters(machine) } else { pmus.join(", ") }),
        (
            "settings",
            format!(
                "perf_event_paranoid {}, NMI watchdog {}, SMT {}",
                diagnosis::paranoia_level(machine),
                state(machine.sysctl("nmi_watchdog") == Some(1)),
                state(machine.has_smt())
            ),
        ),
    ];
    facts.into_iter().map(|(name, text)| (name, printable(text.trim()).into_owned())).collect()
}

/// Hands over each check as it ends. The calling thread moves to each kind of core in turn, and then back.
pub fn run(host: &Host, each: &mut dyn FnMut(Check) -> Result<()>) -> Result<()> {
    if let Some(refusal) = diagnosis::total_refusal(host) {
        return Err(refusal.into());
    }
    for (subject, outcome) in Checks::new(host).of_kernel() {
        each(Check { subject: subject.to_owned(), outcome })?;
    }
    for pmu in host.catalog.core_pmus() {
        let cpus = pmu.cpus.clone().unwrap_or_else(|| host.machine().online_cpus());
        let affinity = Affinity::remembered();
        let checks = match cpus.into_iter().any(|cpu| affinity.move_to_cpu(cpu)) {
            true => Checks::new(host).of_cores(pmu),
            false => vec![("counters", Outcome::Skipped("this process may not run on its CPUs".to_owned()))],
        };
        for (subject, outcome) in checks {
            let subject =
                if host.catalog.is_hybrid() { format!("{subject} on {}", pmu.name) } else { subject.to_owned() };
            each(Check { subject, outcome })?;
        }
    }
    if host.catalog.has_hardware_counters() {
        return Ok(());
    }
    each(Check { subject: "counters".to_owned(), outcome: Outcome::Skipped(diagnosis::no_counters(host.machine())) })
}
