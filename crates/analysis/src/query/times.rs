//! What a user is told when a selection of times misses samples.

use crate::profile::waiting_of;
use oxperf_base::{Error, Nanos};
use oxperf_format::attr::software;
use oxperf_format::metadata::{Event, Metadata};
use std::ops::RangeInclusive;

/// As `--time` takes it, to the nanosecond.
fn seconds(Nanos(time): Nanos) -> String {
    format!("{}.{:09}", time / 1_000_000_000, time % 1_000_000_000)
}

/// The error for a `--time` that has left nothing to show of `recording`.
pub fn nothing_selected(recording: &str, span: &RangeInclusive<Nanos>) -> Error {
    let [first, last, length] = [*span.start(), *span.end(), *span.end() - *span.start()].map(seconds);
    Error::new(format!("{recording} has no samples that the flags select; its samples are from {first} to {last}")).help(
        format!("give `--time` within `+0,+{length}`, which counts from its start, or in those seconds, or in shares such as `0%-10%`"),
    )
}

/// Says that a selection of times lacks the sums of waits that perf makes, if the recording can have any.
pub fn note_waits_without_times(metadata: &Metadata) {
    let is_perfs = |event: &Event| waiting_of(event).is_some() && event.attr.is_software(software::BPF_OUTPUT);
    if metadata.events().iter().any(is_perfs) {
        log::info!("`--time` leaves out the waits that `perf record --off-cpu` has added up, since they have no times");
    }
}
