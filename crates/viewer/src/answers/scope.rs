//! What the figures of an answer are shares of, and the `report` that gives the same.

use super::dictionary::Dictionary;
use crate::state::{State, seconds};
use oxperf_analysis::explore::{HELD_BYTES, LabelId, Query, Shape, Slice};
use oxperf_analysis::profile::Profile;
use oxperf_analysis::query::diff::knows_noise;
use oxperf_analysis::sums::Weight;
use oxperf_format::features::feature;
use oxperf_format::heap::HeapEvent;
use serde_json::{Value, json};

fn joined(numbers: impl Iterator<Item = i32>) -> String {
    numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(",")
}

/// `None` where `report` has no flags for the choice.
fn report_command(slice: &Slice, state: &State, flags: &[String]) -> Option<String> {
    let Query { range, threads, shape, .. } = slice.query;
    let is_listable = |name: &String| !name.contains(',') && !name.starts_with("file://");
    let plain = Shape { hides_inlined: shape.hides_inlined, ..Shape::default() };
    let recording = slice.current();
    let is_part = !recording.profile().measures().iter().any(|whole| whole.events == slice.measure.events);
    let is_reported = !is_part && slice.measure.name != HELD_BYTES;
    if slice.is_comparison() || !is_reported || *shape != plain || !threads.names.iter().all(is_listable) {
        return None;
    }
    let key = match state.text("by") {
        Some("library") => "dso",
        Some("file") => "srcfile",
        Some("thread") if recording.profile().metadata.table.is_some() => "comm",
        Some("thread") => "pid",
        _ => "sym",
    };
    let mut words = vec!["oxperf".to_owned(), "report".to_owned()];
    let mut add = |flag: &str, value: String| {
        if !value.is_empty() {
            words.extend([flag.to_owned(), value]);
        }
    };
    add("-i", recording.name.clone());
    add("-e", slice.measure.heap.map_or("", HeapEvent::name).to_owned());
    add("--sort", key.to_owned());
    add(
        "--time",
        range.as_ref().map(|range| format!("+{},+{}", seconds(range.start), seconds(range.end))).unwrap_or_default(),
    );
    add("--pid", joined(threads.pids.iter().map(|pid| pid.signed())));
    add("--tid", joined(threads.tids.iter().map(|tid| tid.signed())));
    add("--comms", threads.names.join(","));
    add("--percentage", if state.is_on("relative") { "relative" } else { "" }.to_owned());
    let switches = [
        (key == "srcfile", "--full-source-path"),
        (shape.hides_inlined, "--no-inline"),
        (recording.profile().metadata.features.has(feature::BRANCH_STACK), "--no-branch-stack"),
    ];
    words.extend(switches.into_iter().filter(|(is_on, _)| *is_on).map(|(_, flag)| flag.to_owned()));
    words.extend_from_slice(flags);
    shlex::try_join(words.iter().map(String::as_str)).ok()
}

/// A figure's variance divided by the figure. For bytes, that of the smallest blocks, which vary most.
fn spread_of_heap(profile: &Profile, event: HeapEvent) -> Option<u64> {
    let total = profile.estimate_total(&[event.index_in(&profile.metadata)?])?;
    Some(match total.interval {
        interval if interval.is_exact() => 0,
        interval if event.weighs_bytes() => interval.0,
        _ => (total.variance / total.amount.max(1) as f64).ceil() as u64,
    })
}

/// The mean period of the samples that are no waits. Counts of those vary by chance, and lengths of waits do not.
/// For a heap, it is the period of samples that would vary as much as its figures do.
pub fn usual_period(slice: &Slice) -> u64 {
    if let Some(event) = slice.measure.heap {
        return slice
            .recordings
            .iter()
            .filter_map(|recording| spread_of_heap(recording.profile(), event))
            .max()
            .unwrap_or(0);
    }
    if !slice.recordings.iter().all(|recording| knows_noise(recording.profile(), &slice.measure)) {
        return 0;
    }
    let profile = slice.current().profile();
    let sampled = slice.measure.events.iter().filter(|event| profile.waiting(**event).is_none());
    let Weight { samples, period } = sampled.map(|event| profile.totals[event.index()]).sum();
    period / samples.max(1)
}

pub fn scope(slice: &Slice, state: &State, flags: &[String], dictionary: &mut Dictionary) -> Value {
    let Shape { focused, dropped, hidden, .. } = &slice.query.shape;
    let mut numbers = |ids: &[LabelId]| Vec::from_iter(ids.iter().map(|id| dictionary.number(*id)));
    let mut scope = json!({
        "event": slice.measure.name,
        "isTime": slice.measure.is_time,
        "isComparison": slice.is_comparison(),
        "totals": slice.totals.map(|weight| weight.period),
        "chosen": slice.chosen.map(|weight| weight.period),
        "samples": slice.chosen[0].samples,
        "usualPeriod": usual_period(slice),
        "command": report_command(slice, state, flags),
        "shaping": { "focus": numbers(focused), "drop": numbers(dropped), "hide": numbers(hidden) },
    });
    if slice.measure.is_bytes() {
        scope["isBytes"] = true.into();
    }
    if let Some(estimate) = slice.estimate(slice.members) {
        scope["isBytes"] = estimate.event.weighs_bytes().into();
        scope["margin"] = estimate.margin().into();
    }
    scope
}
