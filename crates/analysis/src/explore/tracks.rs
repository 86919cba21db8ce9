//! When threads ran and waited, in as many columns as a picture has.

use super::slice::Slice;
use crate::feed::measures_time;
use crate::profile::{Context, Waiting};
use crate::samples::{Sample, ThreadSamples};
use oxperf_base::{Nanos, Pid, Tid};
use oxperf_format::heap::HeapEvent;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

const SECOND: u64 = 1_000_000_000;
const MOST_HEAT_COLUMNS: u64 = 300;

/// A thread, or a process.
pub struct TrackOwner<'a> {
    /// The process.
    pub pid: Pid,
    /// `None` for a process.
    pub tid: Option<Tid>,
    /// The last name of the thread, or of the process's main thread.
    pub name: &'a str,
    /// All that it stands for.
    pub threads: Vec<&'a ThreadSamples>,
}

/// What the threads of a track did. Its triples are: running or sampled, preempted, blocked.
#[derive(Debug, PartialEq, Eq)]
pub struct Track {
    /// The periods in the query's range.
    pub periods: [u64; 3],
    /// Percentages of the track's height, which together are 100 at most.
    pub columns: Vec<[u8; 3]>,
}

/// Activity by the second and by the offset in it, in which what repeats stands out as stripes.
#[derive(Debug, PartialEq, Eq)]
pub struct HeatMap {
    /// Of a long recording, several seconds are laid over each other.
    pub seconds_per_column: u64,
    /// Periods of what is not a wait.
    pub columns: Vec<[u64; HeatMap::ROWS]>,
}

impl HeatMap {
    /// The parts of a second.
    pub const ROWS: usize = 50;
}

fn state_of(sample: &Sample) -> usize {
    match sample.waiting {
        None => 0,
        Some(Waiting::Preempted) => 1,
        Some(Waiting::Blocked) => 2,
    }
}

/// Adds to each column how much of it a stretch covers. Its ends are in columns.
fn spread(columns: &mut [[f64; 3]], state: usize, start: f64, end: f64) {
    let covered = (start.max(0.0) as usize..).take_while(|index| (*index as f64) < end);
    for (index, column) in covered.zip(columns.iter_mut().skip(start.max(0.0) as usize)) {
        column[state] += end.min(index as f64 + 1.0) - start.max(index as f64);
    }
}

/// Running goes before waiting, which in a process with idle threads would fill any height.
fn percentages(column: [f64; 3], full: f64) -> [u8; 3] {
    let mut free = 100;
    column.map(|amount| {
        let height = ((100.0 * amount / full).round() as u8).max((amount > 0.0).into()).min(free);
        free -= height;
        height
    })
}

impl<'a> Slice<'a> {
    /// By event: whether the timeline shows it. With one part of the wall clock it shows all.
    fn tracked_events(&self) -> Vec<bool> {
        let recording = self.current();
        // Peaks and leaks have no times of their own, so their tracks show when threads allocated.
        if self.measure.is_bytes() {
            let is_lot = |event| HeapEvent::of(event) == Some(HeapEvent::AllocatedBytes);
            return recording.profile().metadata.events().iter().map(is_lot).collect();
        }
        if !self.measure.is_time || recording.timelines().is_none() {
            return recording.events_of(&self.measure);
        }
        recording.profile().metadata.events().iter().map(measures_time).collect()
    }

    /// The threads or the processes of the current recording, whichever are chosen, the busiest first.
    pub fn track_owners(&self, by_process: bool) -> Vec<TrackOwner<'a>> {
        let table = &self.recordings[0].table;
        let is_tracked = self.tracked_events();
        let mut owners = BTreeMap::<(Pid, Option<Tid>), ([u64; 3], TrackOwner)>::new();
        for thread in &table.threads {
            let (pid, tid) = (thread.pid, (!by_process).then_some(thread.tid));
            let first = TrackOwner { pid, tid, name: &thread.name, threads: Vec::new() };
            let (periods, owner) = owners.entry((pid, tid)).or_insert(([0; 3], first));
            if thread.tid == pid.main_thread() {
                owner.name = &thread.name;
            }
            owner.threads.push(thread);
            for sample in table.samples(thread).filter(|sample| is_tracked[sample.event.index()]) {
                periods[state_of(&sample)] = periods[state_of(&sample)].saturating_add(sample.period);
            }
        }
        let mut owners: Vec<_> = owners.into_values().filter(|(periods, _)| *periods != [0; 3]).collect();
        owners.sort_by_key(|(periods, _)| Reverse(*periods));
        owners.into_iter().map(|(_, owner)| owner).collect()
    }

    /// What a track's threads have of the measure in the query's range, whether they are chosen or not.
    fn period_of(&self, owner: &TrackOwner) -> u64 {
        let profile = self.current().profile();
        let is_owned = |context: &Context| context.pid == owner.pid && owner.tid.is_none_or(|tid| tid == context.tid);
        let owned = profile.sums.iter().zip(self.weights).filter(|(sum, _)| is_owned(profile.context(sum)));
        owned.map(|(_, weight)| weight.period).fold(0, u64::saturating_add)
    }

    /// `window` is what the columns show, counted from the start.
    pub fn track(&self, owner: &TrackOwner, window: &Range<Nanos>, column_count: usize) -> Track {
        let recording = self.current();
        let is_tracked = self.tracked_events();
        let range = self.query.range.as_ref().map(|range| recording.on_clock(range));
        let window = recording.on_clock(window);
        let columns_per_nanosecond = column_count as f64 / (window.end - window.start).0.max(1) as f64;
        let mut periods = [0u64; 3];
        let mut columns = vec![[0.0; 3]; column_count];
        let samples = owner.threads.iter().flat_map(|thread| recording.table.samples(thread));
        for sample in samples.filter(|sample| is_tracked[sample.event.index()]) {
            let state = state_of(&sample);
            periods[state] = periods[state].saturating_add(sample.period_in(range.as_ref()).unwrap_or(0));
            if !sample.has_place() || sample.time < window.start {
                continue;
            }
            let end = (sample.time - window.start).0 as f64 * columns_per_nanosecond;
            if self.measure.is_time {
                spread(&mut columns, state, end - sample.period as f64 * columns_per_nanosecond, end);
            } else if let Some(column) = columns.get_mut(end as usize) {
                column[state] += sample.period as f64;
            }
        }
        if self.measure.is_bytes() {
            periods[0] = self.period_of(owner);
        }
        let highest = columns.iter().map(|[running, preempted, _]| running + preempted).fold(1.0, f64::max);
        // One thread cannot be more than busy, though a late sample may make it seem so.
        let full = if self.measure.is_time { highest.min(owner.threads.len() as f64) } else { highest };
        Track { periods, columns: columns.into_iter().map(|column| percentages(column, full)).collect() }
    }

    /// Of the chosen threads, over the whole current recording.
    pub fn heat_map(&self) -> HeatMap {
        let table = &self.current().table;
        let is_tracked = self.tracked_events();
        let seconds = (table.span.end - table.span.start).0.div_ceil(SECOND);
        let seconds_per_column = seconds.div_ceil(MOST_HEAT_COLUMNS).max(1);
        let mut columns = vec![[0u64; HeatMap::ROWS]; seconds.div_ceil(seconds_per_column) as usize];
        for thread in &table.threads {
            for sample in self.chosen_samples(thread) {
                if is_tracked[sample.event.index()] && sample.waiting.is_none() && table.span.contains(&sample.time) {
                    let Nanos(time) = sample.time - table.span.start;
                    let column = &mut columns[(time / SECOND / seconds_per_column) as usize];
                    let cell = &mut column[(time % SECOND / (SECOND / HeatMap::ROWS as u64)) as usize];
                    *cell = cell.saturating_add(sample.period);
                }
            }
        }
        HeatMap { seconds_per_column, columns }
    }
}
