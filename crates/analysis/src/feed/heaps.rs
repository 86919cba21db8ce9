//! Follows the notes of a recording of a heap, and makes up for a recorder that was killed.
//!
//! The peak and the leaks of a process are written at its end. Until then its lots and their releases say the same,
//! so for a process that has no end, those samples are worked out here.

use super::batch::{Batch, Item};
use crate::heap::{ClosedLot, HeapFacts, Holdings};
use crate::source::Scanned;
use crate::timeline::Task;
use oxperf_base::{Nanos, Pid};
use oxperf_format::heap::{Ending, HeapEvent, HeapEvents, HeapNote, HeapSample, Release};
use oxperf_format::metadata::Metadata;
use oxperf_format::read::Chunk;
use oxperf_format::sample::{Origin, Sample};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Of one batch.
const MOST_LOTS: usize = 512;

struct Label {
    callchain: Box<[u64]>,
    size: u64,
    /// With the name and the maps that it had then.
    task: Task,
}

#[derive(Default)]
struct OpenHeap {
    holdings: Holdings<Label>,
    /// Those of a slice count only once it is whole, or what was freed in it would seem to be held.
    new_lots: Vec<(Nanos, u64, Label)>,
    new_releases: Vec<Release>,
}

impl OpenHeap {
    fn end_slice(&mut self) {
        for (time, bytes, label) in self.new_lots.drain(..) {
            self.holdings.add(time, bytes, || label);
        }
        for Release { lot, bytes } in self.new_releases.drain(..) {
            self.holdings.release(lot, bytes);
        }
        self.holdings.consider_peak();
    }
}

pub(crate) struct Heaps {
    pub facts: HeapFacts,
    /// `None` unless this is a recording of a heap that may lack some ends.
    events: Option<HeapEvents>,
    open: BTreeMap<Pid, OpenHeap>,
    /// Those of one process whose samples are yet to be passed on, the oldest last.
    closed: Vec<ClosedLot<Label>>,
    last_time: Nanos,
    /// How many events the header had when it was last looked at. That of a pipe grows.
    known_events: usize,
}

impl Heaps {
    pub fn new() -> Self {
        Self {
            facts: HeapFacts::default(),
            events: None,
            open: BTreeMap::new(),
            closed: Vec::new(),
            last_time: Nanos::ZERO,
            known_events: 0,
        }
    }

    /// Whether samples have to be shown to [`Self::follow_sample`].
    #[inline]
    pub fn wants_samples(&mut self, metadata: &Metadata) -> bool {
        if self.known_events != metadata.events().len() {
            self.known_events = metadata.events().len();
            self.events = HeapEvents::of(metadata).filter(|_| metadata.features.heap_closing().is_none());
        }
        self.events.is_some()
    }

    #[cold]
    pub fn follow_sample(&mut self, item: &Item, batch: &Batch) {
        let (event, task) = (batch.metadata.event(item.event), batch.task(item));
        match HeapEvent::of(event) {
            Some(HeapEvent::AllocatedBytes) => {
                let Some(sample) = Sample::parse(&event.attr, batch.record(item).body()) else { return };
                let label =
                    Label { callchain: sample.callchain.iter().collect(), size: sample.weight, task: task.clone() };
                self.open.entry(task.pid).or_default().new_lots.push((sample.origin.time, sample.period, label));
            }
            // Its end is being written, and none of that must count twice.
            Some(HeapEvent::PeakBytes | HeapEvent::LeakedBytes) => _ = self.open.remove(&task.pid),
            Some(HeapEvent::Allocations) | None => {}
        }
    }

    pub fn follow_note(&mut self, contents: &[u8], pid: Pid, time: Nanos) {
        let Some(note) = HeapNote::parse(contents) else { return };
        self.facts.follow(&note);
        self.last_time = self.last_time.max(time);
        match (note, self.open.get_mut(&pid)) {
            (HeapNote::Released { mut releases, ends_slice }, Some(heap)) => {
                heap.new_releases.append(&mut releases);
                if ends_slice {
                    heap.end_slice();
                }
            }
            (HeapNote::Closed(Ending::Replaced), Some(heap)) => heap.holdings.release_all(),
            (HeapNote::Closed(_), _) => _ = self.open.remove(&pid),
            _ => {}
        }
    }

    /// At the end, adds some samples of a process that has none. `false` if there is no such process.
    pub fn close_some(&mut self, batch: &mut Batch) -> bool {
        let Some(events) = self.events else { return false };
        if self.closed.is_empty() {
            let Some((_, heap)) = self.open.pop_first() else { return false };
            self.closed = heap.holdings.close();
            self.closed.reverse();
            self.facts.is_reconstructed = true;
        }
        let chunk = batch.chunks.len() as u32;
        let mut records = Vec::new();
        let oldest = self.closed.len().saturating_sub(MOST_LOTS);
        for ClosedLot { label, held_at_peak, held_at_end } in self.closed.drain(oldest..).rev() {
            let origin = Origin { pid: label.task.pid, tid: label.task.tid, time: self.last_time, ..Origin::default() };
            let task = batch.push_task(label.task);
            let held = [(HeapEvent::PeakBytes, held_at_peak), (HeapEvent::LeakedBytes, held_at_end)];
            for (event, period) in held.into_iter().filter(|(_, bytes)| *bytes > 0) {
                let position = records.len() as u32;
                events.append(
                    event,
                    HeapSample { origin, period, size: label.size, callchain: &label.callchain },
                    &mut records,
                );
                let event = events.index_of(event);
                batch.items.push(Item { chunk, position, task, event, parallelism: 1, is_sample: true, amendment: 0 });
            }
        }
        batch.chunks.push(Arc::new(Scanned::made_up(Chunk::of_records(records))));
        true
    }
}

#[cfg(test)]
mod tests {
    use crate::profile::Profile;
    use crate::testing::heap::{Heap, block};
    use crate::testing::{APP, fold};
    use oxperf_format::heap::{Ending, HeapClosing, HeapEvent, HeapNote};

    fn sums(profile: &Profile, event: HeapEvent) -> Vec<String> {
        let events = [event.index_in(&profile.metadata).unwrap()];
        let describe = |sum| format!("{} {}", fold(profile, profile.stack(sum)), sum.weight.period);
        let mut sums: Vec<String> = profile.sums_of(&events).map(describe).collect();
        sums.sort();
        sums
    }

    /// It holds the most after its second slice, and its last is not whole.
    fn unfinished() -> Heap {
        let mut heap = Heap::sampled_every(1);
        heap.allocate("main", 10, 100).allocate("leaf", 11, 9000).end_slice(19, &[(11, 9000)]);
        heap.allocate("work", 20, 500).end_slice(29, &[(10, 30)]);
        heap.end_slice(39, &[(20, 500)]).allocate("parse", 40, 7000);
        heap
    }

    #[test]
    fn the_peak_and_the_leaks_of_a_process_without_an_end_are_those_of_its_whole_slices() {
        let profile = unfinished().recording.profile();
        assert_eq!(sums(&profile, HeapEvent::PeakBytes), ["main 70", "work 500"]);
        assert_eq!(sums(&profile, HeapEvent::LeakedBytes), ["main 70"]);
    }

    #[test]
    fn an_exec_frees_all_and_leaves_the_peak() {
        let mut heap = unfinished();
        heap.end_slice(49, &[(40, 7000)]).note(APP, 50, &HeapNote::Closed(Ending::Replaced));
        let profile = heap.allocate("leaf", 60, 8).end_slice(69, &[]).recording.profile();
        assert_eq!(sums(&profile, HeapEvent::PeakBytes), ["main 70", "work 500"]);
        assert_eq!(sums(&profile, HeapEvent::LeakedBytes), ["leaf 8"]);
    }

    #[test]
    fn nothing_is_added_once_the_recorder_has_begun_to_write_them() {
        let (mut begun, mut closed, mut finished) = (unfinished(), unfinished(), unfinished());
        begun.add(HeapEvent::PeakBytes, block("work", 50, 500, 500));
        closed.note(APP, 50, &HeapNote::Closed(Ending::Exited));
        finished.recording.metadata.features.set_heap_closing(HeapClosing::default()).unwrap();
        for heap in [begun, closed, finished] {
            assert_eq!(sums(&heap.recording.profile(), HeapEvent::LeakedBytes), [""; 0]);
        }
    }
}
