//! Makes the lines of the output from the events as the kernel took them, and gives each metric its line.

use super::plan::StatPlan;
use oxperf_capture::count::CounterLayout;
use oxperf_events::metric::PlannedMetric;
use oxperf_events::{EventSpec, ShownEvent, ShownEvents};
use oxperf_format::naming::without_core_pmu;
use std::collections::BTreeSet;

pub(super) fn shown_events(plan: &StatPlan, layout: &CounterLayout) -> ShownEvents {
    let mut entries: Vec<ShownEvent> = Vec::new();
    let mut entry_of_event = Vec::new();
    for (event, spec) in layout.events.iter().enumerate() {
        let mut own = ShownEvent { is_supported: layout.is_supported[event], ..ShownEvent::of(event, spec) };
        own.is_hidden = own.is_tool && plan.config.metrics.has_defaults && event >= plan.named_events;
        if plan.config.merges_hybrid_halves {
            own.name = without_core_pmu(&spec.name);
        }
        if let Some(index) = entries.iter().position(|entry| is_on_other_pmus(entry, &own.name, spec, layout)) {
            entries[index].events.push(event);
            entries[index].is_supported |= own.is_supported;
            entry_of_event.push(index);
        } else {
            entry_of_event.push(entries.len());
            entries.push(own);
        }
    }

    let mut metric_inputs = Vec::new();
    for events in &plan.metric_inputs {
        let distinct: BTreeSet<usize> = events.iter().map(|event| entry_of_event[*event]).collect();
        metric_inputs.push(Vec::from_iter(distinct));
    }
    for (index, metric) in plan.metrics.iter().enumerate() {
        if let Some(entry) = entry_for(metric, &metric_inputs, &entries) {
            entries[entry].metrics.push(index);
        }
    }
    ShownEvents { entries, metrics: plan.metrics.clone(), metric_inputs }
}

/// Whether a line is of the same event, but so far only on other PMUs.
fn is_on_other_pmus(entry: &ShownEvent, name: &str, spec: &EventSpec, layout: &CounterLayout) -> bool {
    // A generic event has its PMU in the high half of its config.
    let is_same_pmu = |other: &EventSpec| {
        other.attr.pmu_type == spec.attr.pmu_type && other.attr.config >> 32 == spec.attr.config >> 32
    };
    spec.cpus.is_some()
        && entry.name == name
        && entry.cgroup == spec.cgroup
        && !entry.events.iter().any(|other| is_same_pmu(&layout.events[*other]))
}

/// The first of a metric's lines that has no metric yet, or else the first of them, or else the first of all.
fn entry_for(metric: &PlannedMetric, metric_inputs: &[Vec<usize>], entries: &[ShownEvent]) -> Option<usize> {
    let is_visible = |index: &usize| entries.get(*index).is_some_and(|entry| !entry.is_hidden);
    let own: Vec<usize> =
        metric.events.iter().filter_map(|input| metric_inputs[*input].first().copied()).filter(is_visible).collect();
    let free = own.iter().find(|index| entries[**index].metrics.is_empty());
    free.or(own.first()).copied().or(Some(0).filter(is_visible))
}
