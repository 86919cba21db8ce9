//! Makes the lines of the output from the events as the kernel took them, and gives each metric its line.

use super::plan::{CountedMetric, StatPlan};
use oxperf_capture::count::CounterLayout;
use oxperf_events::{EventSpec, ShownEvent, ShownEvents, ShownMetric};
use oxperf_format::naming::without_core_pmu;

/// The sum of some events, of which there is at least one.
fn sum_of(events: &[usize], layout: &CounterLayout) -> ShownEvent {
    ShownEvent {
        events: events.to_vec(),
        is_supported: events.iter().any(|event| layout.is_supported[*event]),
        ..ShownEvent::of(events[0], &layout.events[events[0]])
    }
}

pub(super) fn shown_events(plan: &StatPlan, layout: &CounterLayout) -> ShownEvents {
    let choice = &plan.config.metrics;
    let has_only_tree = plan.has_only_tree();
    let mut entries: Vec<ShownEvent> = Vec::new();
    for &event in &plan.lines {
        let spec = &layout.events[event];
        let mut own = sum_of(&[event], layout);
        own.is_hidden = event >= plan.named_events && (has_only_tree || (own.is_tool && choice.has_defaults));
        if plan.config.merges_hybrid_halves {
            own.name = without_core_pmu(&spec.name);
        }
        match entries.iter_mut().find(|entry| is_on_other_pmus(entry, &own.name, spec, layout)) {
            Some(entry) => {
                entry.events.push(event);
                entry.is_supported |= own.is_supported;
            }
            None => entries.push(own),
        }
    }
    for (index, metric) in plan.metrics.iter().enumerate() {
        if let Some(entry) = entry_for(metric, &entries).filter(|_| metric.planned.is_shown && !has_only_tree) {
            entries[entry].metrics.push(index);
        }
    }
    let shown = |metric: &CountedMetric| ShownMetric {
        planned: metric.planned.clone(),
        inputs: metric.inputs.iter().map(|events| sum_of(events, layout)).collect(),
    };
    ShownEvents { entries, metrics: plan.metrics.iter().map(shown).collect() }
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
fn entry_for(metric: &CountedMetric, entries: &[ShownEvent]) -> Option<usize> {
    let is_visible = |index: &usize| entries.get(*index).is_some_and(|entry| !entry.is_hidden);
    let entry_of = |event: &usize| entries.iter().position(|entry| entry.events.contains(event));
    let own: Vec<usize> = metric.lines.iter().filter_map(entry_of).filter(is_visible).collect();
    let free = own.iter().find(|index| entries[**index].metrics.is_empty());
    free.or(own.first()).copied().or(Some(0).filter(is_visible))
}
