//! A profile in other tools' formats.

mod code;
pub mod firefox;
pub mod folded;
mod json;
pub mod jsonl;
pub mod perf_json;
pub mod perfetto;
pub mod pprof;
pub mod speedscope;
mod timeline;
mod tree;

use oxperf_analysis::profile::{Measure, Profile};
use oxperf_format::attr::AttrFlags;

/// By event: the index of its measure, if it is in one.
fn measures_by_event(profile: &Profile, measures: &[Measure]) -> Vec<Option<usize>> {
    let mut by_event = vec![None; profile.totals.len()];
    for (index, measure) in measures.iter().enumerate() {
        for event in &measure.events {
            by_event[event.index()] = Some(index);
        }
    }
    by_event
}

/// The period that a measure was sampled with. There is none for waits, or where the kernel varied it to keep a rate.
/// That of a heap is the mean distance between picked bytes.
fn fixed_period(profile: &Profile, measure: &Measure) -> Option<u64> {
    let sampled = measure.events.iter().find(|event| profile.waiting(**event).is_none())?;
    let attr = &profile.metadata.event(*sampled).attr;
    let period = match (attr.has(AttrFlags::FREQ), attr.is_clock()) {
        (false, _) => attr.sample_period,
        (true, true) => 1_000_000_000u64.checked_div(attr.sample_period)?,
        (true, false) => return None,
    };
    (period > 0).then_some(period)
}

/// The mean period of a measure's samples, and at least 1.
fn mean_period(profile: &Profile, measure: &Measure) -> u64 {
    let total = profile.total(&measure.events);
    (total.period / total.samples.max(1)).max(1)
}
