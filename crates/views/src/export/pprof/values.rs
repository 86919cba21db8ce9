//! The values of pprof's samples. Each measure has two: its samples and its period. One of a heap has only its period,
//! since the number of its samples means nothing.

use crate::labels::Labels;
use oxperf_analysis::profile::{Measure, Profile};
use oxperf_fleet::pprof::{Document, Label, ValueType};
use oxperf_fleet::table::Unit;
use oxperf_format::heap::HeapEvent;

/// Every sample has the values of all measures, which makes the file grow with their square. Past so many they share
/// theirs, and a label tells them apart.
const MOST_MEASURES_APART: usize = 1024;
const EVENT_LABEL: &str = "perf_event";

/// Where a measure's figures are among a sample's values.
pub struct Layout {
    pub samples: Option<usize>,
    pub period: usize,
    pub label: Option<Label>,
}

pub fn value_type(name: &str, unit: &str, strings: &mut Labels) -> ValueType {
    ValueType { name: strings.number(name), unit: strings.number(unit) }
}

/// By the names of Go's heap profiles, which `go tool pprof -inuse_space` and Pyroscope know.
fn type_of_heap(event: HeapEvent, strings: &mut Labels) -> ValueType {
    match event {
        HeapEvent::AllocatedBytes => value_type("alloc_space", "bytes", strings),
        HeapEvent::Allocations => value_type("alloc_objects", "count", strings),
        HeapEvent::PeakBytes => value_type("peak_space", "bytes", strings),
        HeapEvent::LeakedBytes => value_type("inuse_space", "bytes", strings),
    }
}

fn has_samples(profile: &Profile, measure: &Measure) -> bool {
    measure.heap.is_none() && profile.metadata.counts_samples()
}

/// The types of a measure's values. The last is that of its period.
fn value_types(profile: &Profile, measure: &Measure, is_first: bool, strings: &mut Labels) -> Vec<ValueType> {
    if let Some(event) = measure.heap {
        return vec![type_of_heap(event, strings)];
    }
    // Pyroscope and Parca know a CPU profile by the names `samples` and `cpu`.
    let name = match measure {
        Measure { is_wall_clock: true, .. } if is_first => "wall",
        Measure { is_time: true, .. } if is_first => "cpu",
        _ => &measure.name,
    };
    let samples = if is_first { "samples".to_owned() } else { format!("{name}_samples") };
    let unit = if measure.is_time { "nanoseconds" } else { measure.unit.map_or("count", Unit::name) };
    let of_samples = has_samples(profile, measure).then(|| value_type(&samples, "count", strings));
    of_samples.into_iter().chain([value_type(name, unit, strings)]).collect()
}

/// Gives the document its types, and each measure its layout.
pub fn lay_out_values(
    profile: &Profile,
    measures: &[Measure],
    strings: &mut Labels,
    document: &mut Document,
) -> Vec<Layout> {
    if measures.len() > MOST_MEASURES_APART {
        return share_values(profile, measures, strings, document);
    }
    let mut layouts = Vec::new();
    for (index, measure) in measures.iter().enumerate() {
        let samples = has_samples(profile, measure).then_some(document.sample_types.len());
        document.sample_types.extend(value_types(profile, measure, index == 0, strings));
        layouts.push(Layout { samples, period: document.sample_types.len() - 1, label: None });
    }
    document.period_type = layouts.first().map(|first| document.sample_types[first.period].clone());
    document.default_sample_type = document.period_type.as_ref().map_or(0, |value| value.name);
    layouts
}

fn share_values(profile: &Profile, measures: &[Measure], strings: &mut Labels, document: &mut Document) -> Vec<Layout> {
    log::info!("{} events share their values; `pprof -tagfocus {EVENT_LABEL}=NAME` chooses one", measures.len());
    let samples = profile.metadata.counts_samples().then_some(0);
    document.sample_types.extend(samples.map(|_| value_type("samples", "count", strings)));
    document.sample_types.push(value_type("events", "count", strings));
    document.period_type = document.sample_types.last().cloned();
    // Unlike periods, the samples of different events can be added up.
    document.default_sample_type = document.sample_types[0].name;
    let layout = |measure: &Measure| {
        let label = Label { key: strings.number(EVENT_LABEL), text: strings.number(&measure.name), number: 0 };
        Layout { samples, period: document.sample_types.len() - 1, label: Some(label) }
    };
    measures.iter().map(layout).collect()
}
