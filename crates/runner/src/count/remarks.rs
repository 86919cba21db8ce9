//! What a user should know of a run's counts, to read them rightly.

use super::one_run::FinishedRun;
use super::plan::StatPlan;
use oxperf_base::Diagnostic;
use oxperf_capture::open::{Trials, diagnosis};
use oxperf_capture::{Host, Notice};
use oxperf_events::EventSpec;
use oxperf_format::stat::Count;
use std::collections::BTreeSet;

pub(super) fn remarks_on(run: &FinishedRun, plan: &StatPlan, host: &Host) -> Vec<Notice> {
    let mut remarks = run.unsupported.clone();
    remarks.extend(plan.notes.iter().cloned().map(Notice::Note));
    remarks.extend(foreign_tables(plan).map(Notice::Warning));
    remarks.extend(never_on(run, host).map(Notice::Warning));
    remarks.extend(split_metrics(plan).map(Notice::Note));
    if plan.has_tree() {
        remarks.extend(turns_taken(run, plan).map(Notice::Warning));
        remarks.extend(shared_cores(plan).map(Notice::Warning));
    }
    remarks.extend(time_by_kind(run, plan, host).map(Notice::Note));
    if run.layout.lacks_kernel() {
        remarks.push(Notice::Note(diagnosis::kernel_left_out(host.machine(), run.times.cpu)));
    }
    if let Some(signal) = run.exit.and_then(|exit| exit.signal) {
        remarks.push(Notice::warning(format!("the command was ended by signal {signal}")));
    }
    remarks
}

fn foreign_tables(plan: &StatPlan) -> impl Iterator<Item = Diagnostic> {
    let of_events = plan.config.counters.specs().filter_map(|spec| spec.caveat.as_deref());
    let of_metrics = plan.metrics.iter().filter_map(|metric| metric.planned.caveat.as_deref());
    let caveats: BTreeSet<&str> = of_events.chain(of_metrics).collect();
    caveats.into_iter().map(|caveat| Diagnostic::new(caveat, "its codes may count something else here"))
}

/// About the first group that was meant to count and never had its counters, or the first that the watchdog keeps off.
fn never_on(run: &FinishedRun, host: &Host) -> Option<Diagnostic> {
    let has_waited = |group: &&Vec<usize>| matches!(run.sums[group[0]], Count { enabled: 1.., running: 0, .. });
    let members = |group: &Vec<usize>| group.iter().map(|event| run.layout.events[*event].clone()).collect();
    let mut waiting: Vec<Vec<EventSpec>> = run.layout.groups().iter().filter(has_waited).map(members).collect();
    waiting.retain(|members| members.iter().any(|spec| host.catalog.counting_pmu(spec).is_some()));
    let trials = Trials::new(host);
    if let Some(members) = waiting.iter().find(|members| trials.needs_watchdogs_counter(members)) {
        return Some(Diagnostic::new(
            format!("the group of `{}` needs a counter that the NMI watchdog holds", members[0].name),
            "make the group smaller or weak (`{...}:W`), or free the counter: `sudo sysctl kernel.nmi_watchdog=0`",
        ));
    }
    Some(Diagnostic::new(
        format!("`{}` never had a counter", waiting.first()?[0].name),
        "events take turns every few milliseconds, with those of other programs too; run for longer, or count fewer",
    ))
}

fn split_metrics(plan: &StatPlan) -> Option<Diagnostic> {
    let (first, others) = plan.split_metrics.split_first()?;
    let others = match others.len() {
        0 => String::new(),
        more => format!(", as may those of {more} more"),
    };
    Some(Diagnostic::without_help(format!(
        "the events of `{first}` cannot be one group, and so may count at different times{others}"
    )))
}

fn turns_taken(run: &FinishedRun, plan: &StatPlan) -> Option<Diagnostic> {
    let events = plan
        .metrics
        .iter()
        .filter(|metric| metric.planned.node.is_some())
        .flat_map(|metric| metric.inputs.iter().flatten());
    let counts = events.map(|event| run.sums[*event]).filter(|count| count.running > 0);
    let least = counts.map(|count| 100 * u128::from(count.running) / u128::from(count.enabled.max(1))).min()?;
    (least < 99).then(|| {
        Diagnostic::new(
            format!(
                "the events took turns, some for {least}% of the time, so the shares are estimates that need not add up"
            ),
            "they hold for a steady program; fewer levels or events, or `kernel.nmi_watchdog=0`, may need fewer turns",
        )
    })
}

/// AMD's cores count what the other thread takes as a share of its own.
fn shared_cores(plan: &StatPlan) -> Option<Diagnostic> {
    let has_own_share = plan.metrics.iter().any(|metric| metric.planned.name.to_lowercase().contains("smt"));
    (!plan.is_core_wide && !has_own_share).then(|| {
        Diagnostic::new(
            "SMT is on, and whatever ran on the other thread of a core has a part in these shares",
            "keep that thread idle, or count whole cores with `-a --per-core`",
        )
    })
}

fn time_by_kind(run: &FinishedRun, plan: &StatPlan, host: &Host) -> Option<Diagnostic> {
    if plan.config.counters.target.is_cpus() || run.layout.events.iter().all(|spec| spec.core_kind.is_none()) {
        return None;
    }
    let mut times = Vec::new();
    for pmu in host.catalog.core_pmus() {
        let own = run.layout.events.iter().zip(&run.sums).filter(|(spec, _)| spec.core_kind == Some(pmu.pmu_type));
        times.push((&pmu.name, own.map(|(_, count)| count.enabled).max()? as f64));
    }
    let whole: f64 = times.iter().map(|(_, time)| time).sum();
    let parts: Vec<String> =
        times.iter().map(|(name, time)| format!("{:.0}% on `{name}`", 100.0 * time / whole)).collect();
    (whole > 0.0).then(|| {
        Diagnostic::without_help(format!("the time was {}; each kind's counts are of its part", parts.join(" and ")))
    })
}
