//! What the figures of an answer are shares of, and the `report` that gives the same.

use super::dictionary::Dictionary;
use crate::state::{State, seconds};
use oxperf_analysis::explore::{LabelId, Query, Shape, Slice};
use oxperf_analysis::sums::Weight;
use oxperf_format::features::feature;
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
    if slice.is_comparison() || is_part || *shape != plain || !threads.names.iter().all(is_listable) {
        return None;
    }
    let key = match state.text("by") {
        Some("library") => "dso",
        Some("file") => "srcfile",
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

/// The mean period of the samples that are no waits. Counts of those vary by chance, and lengths of waits do not.
pub fn usual_period(slice: &Slice) -> u64 {
    let profile = slice.current().profile();
    let sampled = slice.measure.events.iter().filter(|event| profile.waiting(**event).is_none());
    let Weight { samples, period } = sampled.map(|event| profile.totals[event.index()]).sum();
    period / samples.max(1)
}

pub fn scope(slice: &Slice, state: &State, flags: &[String], dictionary: &mut Dictionary) -> Value {
    let Shape { focused, dropped, hidden, .. } = &slice.query.shape;
    let mut numbers = |ids: &[LabelId]| Vec::from_iter(ids.iter().map(|id| dictionary.number(*id)));
    json!({
        "event": slice.measure.name,
        "isTime": slice.measure.is_time,
        "isComparison": slice.is_comparison(),
        "totals": slice.totals.map(|weight| weight.period),
        "chosen": slice.chosen.map(|weight| weight.period),
        "samples": slice.chosen[0].samples,
        "usualPeriod": usual_period(slice),
        "command": report_command(slice, state, flags),
        "shaping": { "focus": numbers(focused), "drop": numbers(dropped), "hide": numbers(hidden) },
    })
}
