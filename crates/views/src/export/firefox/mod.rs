//! The two formats of the Firefox Profiler, with one track for each thread and measure.

pub mod gecko;
pub mod processed;
mod tables;

use super::timeline::{Timeline, Track, TrackKey};
use oxperf_analysis::profile::{FrameKind, Measure, Profile};
use serde_json::{Value, json};

/// Repeating and dividing samples stops at about so many, which the profiler loads in a few seconds.
const MOST_ADDED_SAMPLES: u128 = 500_000;

const CATEGORIES: [(&str, &str); 4] =
    [("Other", "grey"), ("User", "yellow"), ("Kernel", "orange"), ("Waiting", "blue")];

fn categories() -> Value {
    CATEGORIES.map(|(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]})).into()
}

/// An index into [`CATEGORIES`].
fn category(kind: FrameKind) -> u8 {
    match kind {
        FrameKind::NoStack => 0,
        FrameKind::Native | FrameKind::Inlined | FrameKind::Jit | FrameKind::Interpreted => 1,
        FrameKind::Kernel => 2,
        FrameKind::Marker(_) => 3,
    }
}

/// The least weight that a measure's samples can be cut into without adding too many.
fn finest_weight(profile: &Profile, measure: &Measure) -> u64 {
    // The profile's own total saturates, which would lift the bound for a damaged file.
    let total: u128 = profile.sums_of(&measure.events).map(|sum| u128::from(sum.weight.period)).sum();
    let most = u128::from(profile.total(&measure.events).samples) + MOST_ADDED_SAMPLES;
    u64::try_from(total.div_ceil(most)).unwrap_or(u64::MAX)
}

/// A measure's `weightType`.
fn weight_type(measure: &Measure) -> &'static str {
    match measure {
        _ if measure.is_time => "tracing-ms",
        _ if measure.is_bytes() => "bytes",
        _ => "samples",
    }
}

/// The members that a thread has in both formats, without the braces around them.
fn thread_members(timeline: &Timeline, track: &Track) -> String {
    let TrackKey { tid, idle_cpu, measure, .. } = track.key;
    // The profiler wants each track to have an id of its own.
    let tid = match (idle_cpu, measure) {
        (None, 0) => json!(tid),
        (None, _) => json!(format!("{tid}.{measure}")),
        (Some(cpu), _) => json!(format!("{tid}/{cpu}.{measure}")),
    };
    let (name, process) = (json!(timeline.label(track)), json!(timeline.process_name(track)));
    let alike = r#""processType":"default","registerTime":0,"unregisterTime":null"#;
    format!(r#""name":{name},"processName":{process},"tid":{tid},{alike}"#)
}
