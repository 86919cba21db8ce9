//! What the processes of a heap held at each moment, from its lots and the notes of what was freed.
//!
//! A slice's frees are known only together, at its end. So its lots count from then too: in between, all that a program
//! allocates and frees at once would pass for a spike.

use crate::feed::Batch;
use crate::profile::{Profile, SumId};
use crate::samples::SampleTable;
use crate::sums::Weight;
use foldhash::HashMap;
use oxperf_base::{Nanos, Pid};
use oxperf_format::heap::{Ending, HeapEvent, HeapNote, Release};
use oxperf_format::sample::Origin;
use oxperf_format::sideband::Sideband;
use std::collections::BTreeMap;
use std::ops::Range;

/// A process that exits within this last part of a recording ends with it, as a program and the shell around it do.
const LAST_PART: u64 = 100;

/// A note, with what orders it among all.
pub(super) struct DatedNote {
    /// Its batch, and its place in that.
    place: (u64, usize),
    pid: Pid,
    time: Nanos,
    note: HeapNote,
}

/// Those of a batch that has all records.
pub(super) fn notes_in(batch: &Batch) -> impl Iterator<Item = DatedNote> {
    batch.items.iter().enumerate().filter(|(_, item)| !item.is_sample).filter_map(|(index, item)| {
        let record = batch.record(item);
        let Sideband::Heap { contents } = Sideband::parse(record)? else { return None };
        let (_, Origin { pid, time, .. }) = batch.metadata.identify(record)?;
        Some(DatedNote { place: (batch.sequence, index), pid, time, note: HeapNote::parse(contents)? })
    })
}

/// A lot has come to be held, or some of it has ceased to be.
#[derive(Clone, Copy)]
pub(super) struct Change {
    pub time: Nanos,
    /// From when the lot counts.
    pub since: Nanos,
    /// Has the lot's stack and thread.
    pub sum: SumId,
    pub bytes: i64,
    /// Whether it only went with its process.
    is_exit: bool,
}

struct Lot {
    sum: SumId,
    /// What is left of it.
    bytes: i64,
    since: Nanos,
}

/// One process, as its notes are replayed. Lots are known by the times of their samples.
#[derive(Default)]
struct Process {
    /// Those whose slices have not ended.
    coming: BTreeMap<Nanos, Lot>,
    held: BTreeMap<Nanos, Lot>,
    /// Of the slice that has not ended.
    releases: Vec<Release>,
}

impl Process {
    fn end_slice(&mut self, time: Nanos, changes: &mut Vec<Change>) {
        for release in self.releases.drain(..) {
            let asked = i64::try_from(release.bytes).unwrap_or(i64::MAX);
            if let Some(lot) = self.coming.get_mut(&release.lot) {
                lot.bytes -= asked.min(lot.bytes);
            } else if let Some(lot) = self.held.get_mut(&release.lot) {
                let freed = asked.min(lot.bytes);
                lot.bytes -= freed;
                changes.push(Change { time, since: lot.since, sum: lot.sum, bytes: -freed, is_exit: false });
            }
        }
        while let Some(first) = self.coming.first_entry().filter(|first| *first.key() <= time) {
            let (name, Lot { sum, bytes, .. }) = first.remove_entry();
            if bytes > 0 {
                changes.push(Change { time, since: time, sum, bytes, is_exit: false });
                self.held.insert(name, Lot { sum, bytes, since: time });
            }
        }
    }

    fn close(&mut self, time: Nanos, ending: Ending, changes: &mut Vec<Change>) {
        self.end_slice(time, changes);
        let lots = std::mem::take(&mut self.held).into_values();
        for Lot { sum, bytes, since } in lots.filter(|lot| lot.bytes > 0 && ending != Ending::Outlived) {
            changes.push(Change { time, since, sum, bytes: -bytes, is_exit: ending == Ending::Exited });
        }
    }
}

/// All changes in what a heap's processes held.
pub(super) struct HeapHistory {
    /// In the order of time. Only after the last of one moment is their sum what was held.
    pub changes: Vec<Change>,
    /// That of the recording.
    span: Range<Nanos>,
}

impl HeapHistory {
    pub fn new(profile: &Profile, table: &SampleTable, mut notes: Vec<DatedNote>) -> Self {
        let allocated = HeapEvent::AllocatedBytes.index_in(&profile.metadata);
        let mut processes = HashMap::<Pid, Process>::default();
        let samples = table.threads.iter().flat_map(|thread| table.samples(thread));
        for sample in samples.filter(|sample| Some(sample.event) == allocated) {
            let pid = profile.context(&profile.sums[sample.sum.index()]).pid;
            let bytes = i64::try_from(sample.period).unwrap_or(i64::MAX);
            let lot = Lot { sum: sample.sum, bytes, since: sample.time };
            processes.entry(pid).or_default().coming.insert(sample.time, lot);
        }
        notes.sort_unstable_by_key(|note| (note.time, note.place));
        let mut changes = Vec::new();
        for DatedNote { pid, time, note, .. } in notes {
            let process = processes.entry(pid).or_default();
            match note {
                HeapNote::Released { releases, ends_slice } => {
                    process.releases.extend(releases);
                    if ends_slice {
                        process.end_slice(time, &mut changes);
                    }
                }
                HeapNote::Closed(ending) => process.close(time, ending, &mut changes),
                HeapNote::Unseen { .. } => {}
            }
        }
        Self { changes, span: table.span.clone() }
    }

    /// A recording's span ends with its last sample, and notes may follow. A range that reaches that end has them too.
    fn widened(&self, range: &Range<Nanos>) -> Range<Nanos> {
        range.start..if range.end >= self.span.end { Nanos::MAX } else { range.end }
    }

    /// Sets each sum's weight to what it allocated within a range of the clock, and still held at its end.
    pub fn weigh_held(&self, range: &Range<Nanos>, weights: &mut [Weight]) {
        let range = self.widened(range);
        let last_part = self.span.end - Nanos((self.span.end - self.span.start).0.div_ceil(LAST_PART));
        let mut held = vec![0i128; weights.len()];
        for change in self.changes.iter().take_while(|change| change.time < range.end) {
            // Or else nothing would ever be held at the end of a program that exits.
            let is_final_exit = change.is_exit && change.time >= last_part;
            if change.since >= range.start && !is_final_exit {
                held[change.sum.index()] += i128::from(change.bytes);
            }
        }
        for (weight, bytes) in weights.iter_mut().zip(held) {
            *weight = Weight { samples: (bytes > 0).into(), period: u64::try_from(bytes).unwrap_or(u64::MAX) };
        }
    }
}
