//! Finds out by trying what works on this machine for this user. Nothing but the calling thread is observed.

use crate::diagnosis::{self, CAP_BPF, CAP_PERFMON, has_capability, try_event};
use crate::record::{Config, Sampler};
use crate::target::Target;
use oxperf_base::Result;
use oxperf_bpf::btf::Btf;
use oxperf_bpf::features;
use oxperf_events::{CallGraph, Catalog};
use oxperf_format::attr::{Attr, AttrFlags, SampleType, pmu_type, software};
use rustix::process::{Resource, getrlimit};
use std::io::BufRead;

pub struct Finding {
    pub subject: &'static str,
    pub state: String,
    /// `None` if it works.
    pub fix: Option<String>,
}

type Verdict = std::result::Result<String, (String, String)>;

fn from_result(outcome: Result<String>) -> Verdict {
    outcome.map_err(|error| {
        let text = error.to_string();
        let (cause, cure) = text.split_once("\nhelp: ").unwrap_or((&text, "none is known"));
        // Further lines point into a text that the user has not written here.
        (cause.lines().next().unwrap_or_default().to_owned(), cure.to_owned())
    })
}

fn failed(cause: &str, cure: &str) -> Verdict {
    Err((cause.to_owned(), cure.to_owned()))
}

fn sampling(catalog: &Catalog) -> Result<String> {
    let config = Config {
        call_graph: CallGraph::AUTO,
        default_frequency: 999,
        ..Config::new(catalog.parse("cpu-clock")?, Target::CallingThread)
    };
    let mut rings = String::new();
    Sampler::open(&config, catalog, None, &mut |notice| {
        if let crate::Notice::Detail(text) = notice {
            rings = text;
        }
    })?;
    Ok(format!(
        "with stacks, up to {} Hz, in {rings}",
        catalog.machine.sysctl("perf_event_max_sample_rate").unwrap_or(0)
    ))
}

fn kernel_symbols(catalog: &Catalog) -> Verdict {
    let lines = std::fs::File::open(catalog.machine.proc.join("kallsyms"))
        .map(|file| std::io::BufReader::new(file).lines().map_while(Result::ok));
    match lines.map(|mut lines| lines.find(|line| line.ends_with(" _stext"))) {
        Ok(Some(line)) if !line.starts_with("00000000000") => Ok("/proc/kallsyms shows addresses".to_owned()),
        Ok(Some(_)) => failed(
            "/proc/kallsyms hides its addresses",
            "run as root, or `sudo sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1`",
        ),
        _ => failed("there is no /proc/kallsyms", "name the kernel's image with `--vmlinux`"),
    }
}

fn group_samples_of_children() -> Verdict {
    let attr = Attr {
        flags: AttrFlags::INHERIT | AttrFlags::USER_ONLY,
        sample_type: SampleType::READ | SampleType::TID,
        ..Attr::new(pmu_type::SOFTWARE, software::DUMMY)
    };
    match try_event(attr) {
        Ok(()) => Ok("samples that read counters are inherited".to_owned()),
        Err(_) => failed("this kernel does not let children inherit samples that read counters", "record with `-a`"),
    }
}

/// What depends on the kernel's BPF, if this user may find out.
fn features_of_bpf(catalog: &Catalog) -> Vec<features::Finding> {
    let (machine, mut findings) = (&catalog.machine, Vec::new());
    if oxperf_bpf::check_privilege().is_err() {
        let pinned = crate::bpf::check_pinned_filters(machine);
        return vec![(
            "pinned filters",
            pinned.map(|()| "work once root has run `record --setup-filter pin`".to_owned()),
        )];
    }
    let open = || crate::bpf::kernel(machine);
    match (open(), open()) {
        (Ok(for_cgroups), Ok(kernel)) => {
            let timing = features::of_timing(&kernel, catalog.pmu_types().iter().any(|(_, name)| *name == "kprobe"));
            findings.extend(features::of_cgroups(for_cgroups));
            findings.extend(features::of_filters(kernel));
            findings.extend(timing);
        }
        // Every feature starts with this step.
        (Err(error), _) | (_, Err(error)) => findings.push(("all that uses BPF", Err(error))),
    }
    findings
}

/// The first finding is whether anything works at all.
pub fn examine(catalog: &Catalog) -> Vec<Finding> {
    let (machine, level) = (&catalog.machine, catalog.machine.sysctl("perf_event_paranoid").unwrap_or(2));
    let refusal = diagnosis::total_refusal(machine);
    let unless_refused = |verdict: Verdict| verdict.map_err(|own| refusal.clone().unwrap_or(own));
    let capabilities = [("CAP_PERFMON", CAP_PERFMON), ("CAP_BPF", CAP_BPF)]
        .map(|(name, number)| format!("{} {name}", if has_capability(number) { "with" } else { "without" }));
    let basics = format!("perf_event_paranoid is {level}; {}; seccomp lets the call through", capabilities.join(", "));
    let cycles = Attr { flags: AttrFlags::USER_ONLY, ..Attr::new(pmu_type::HARDWARE, 0) };
    let no_counters = |_| {
        (
            diagnosis::no_counters(machine),
            "use `cpu-clock`, as `record` does by itself; or have the hypervisor pass its PMU through".to_owned(),
        )
    };
    let descriptors = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    let whole_cpu = diagnosis::try_whole_cpu(machine.online_cpus()[0]);
    let verdicts: [(&str, Verdict); 11] = [
        (
            "perf events",
            unless_refused(
                diagnosis::try_anything()
                    .map(|()| basics)
                    .map_err(|error| (error.to_string(), "look in `dmesg`".to_owned())),
            ),
        ),
        ("sampling", from_result(sampling(catalog))),
        (
            "hardware counters",
            unless_refused(try_event(cycles).map(|()| "`cycles` counts".to_owned()).map_err(no_counters)),
        ),
        (
            "kernel activity",
            unless_refused(
                try_event(Attr::new(pmu_type::SOFTWARE, software::DUMMY))
                    .map(|()| "is counted and sampled".to_owned())
                    .map_err(|_| diagnosis::paranoid(level, 1, "it")),
            ),
        ),
        (
            "whole CPUs",
            unless_refused(
                whole_cpu
                    .map(|()| "-a, -C and cgroups are allowed".to_owned())
                    .map_err(|_| diagnosis::paranoid(level, 0, "them")),
            ),
        ),
        ("kernel symbols", kernel_symbols(catalog)),
        (
            "tracepoints",
            from_result(catalog.tracefs().map(|tracefs| {
                format!(
                    "tracefs lists {} systems",
                    oxperf_base::machine::list_folder(tracefs.root.join("events")).len()
                )
            })),
        ),
        ("BTF", from_result(Btf::of_kernel(&machine.sys).map(|_| "the kernel describes its types".to_owned()))),
        ("BPF", from_result(oxperf_bpf::check_privilege().map(|()| "this user may load programs".to_owned()))),
        (
            "cgroups",
            from_result(
                crate::cgroup::Hierarchy::find(machine)
                    .map(|hierarchy| format!("are in {}", hierarchy.mount.display())),
            ),
        ),
        (
            "descriptors",
            if descriptors >= 4096 {
                Ok(format!("up to {descriptors}"))
            } else {
                failed(&format!("only {descriptors}"), "raise `ulimit -Hn` to attach to many threads")
            },
        ),
    ];
    let finding = |(subject, verdict): (&'static str, Verdict)| {
        let (state, fix) = verdict.map_or_else(|(cause, cure)| (cause, Some(cure)), |state| (state, None));
        Finding { subject, state, fix }
    };
    let mut verdicts = Vec::from(verdicts);
    if refusal.is_none() {
        verdicts.push((":S in children", group_samples_of_children()));
    }
    if catalog.tracefs().is_ok() {
        let recorded = crate::locks::check_tracepoints(catalog).map(|()| "has its tracepoints".to_owned());
        verdicts.push(("lock record", from_result(recorded)));
    }
    verdicts.extend(features_of_bpf(catalog).into_iter().map(|(subject, outcome)| (subject, from_result(outcome))));
    verdicts.into_iter().map(finding).collect()
}
