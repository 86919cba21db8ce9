//! The bytes that a heap held over time, in as many columns as a picture has.

use super::heap_history::Change;
use super::slice::Slice;
use oxperf_base::Nanos;
use std::ops::Range;

/// Each column has the most that was held at any moment in it, so that no spike is lost.
#[derive(Debug, PartialEq, Eq)]
pub struct LiveBytes {
    /// Of the chosen threads' allocations.
    pub all: Vec<u64>,
    /// Of those that they made within the query's range. Empty without one.
    pub of_range: Vec<u64>,
}

/// `changes` are in the order of time, and `window` is on their clock.
fn highest_levels<'a>(changes: impl Iterator<Item = &'a Change>, window: &Range<Nanos>, count: usize) -> Vec<u64> {
    let length = u128::from((window.end - window.start).0);
    let edge = |column: usize| window.start + Nanos((length * column as u128 / count as u128) as u64);
    let mut changes = changes.peekable();
    let mut level = 0i128;
    let mut columns = Vec::with_capacity(count);
    for column in 0..count {
        while let Some(change) = changes.next_if(|change| change.time <= edge(column)) {
            level += i128::from(change.bytes);
        }
        let mut highest = level;
        while let Some(change) = changes.next_if(|change| change.time < edge(column + 1)) {
            level += i128::from(change.bytes);
            if changes.peek().is_none_or(|next| next.time != change.time) {
                highest = highest.max(level);
            }
        }
        columns.push(u64::try_from(highest).unwrap_or(u64::MAX));
    }
    columns
}

impl Slice<'_> {
    /// Of the current recording, if that is of a heap. `window` is what the columns show, counted from the start.
    pub fn live_bytes(&self, window: &Range<Nanos>, column_count: usize) -> Option<LiveBytes> {
        let recording = self.current();
        let (heap_history, profile) = (recording.heap_history.as_ref()?, recording.profile());
        let is_chosen = |sum| {
            let context = profile.context(sum);
            self.query.threads.has(context.pid, context.tid, &context.comm)
        };
        let by_sum: Vec<bool> = profile.sums.iter().map(is_chosen).collect();
        let chosen = || heap_history.changes.iter().filter(|change| by_sum[change.sum.index()]);
        let window = recording.on_clock(window);
        let of_range = self.query.range.as_ref().map(|range| {
            let range = recording.on_clock(range);
            highest_levels(chosen().filter(|change| range.contains(&change.since)), &window, column_count)
        });
        Some(LiveBytes { all: highest_levels(chosen(), &window, column_count), of_range: of_range.unwrap_or_default() })
    }
}
