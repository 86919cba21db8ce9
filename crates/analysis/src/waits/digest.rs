//! Adds up what a thread did in some time. Many threads may have waited for it at once, so long runs of its stretches
//! are added up only once.

use super::runs::{Digest, Run};
use super::timelines::{Stretch, Timelines};
use crate::parallel::lock;
use oxperf_base::{Nanos, Tid};
use std::ops::Range;
use std::sync::Arc;

/// The lengths of the runs of stretches whose digests are kept. Each starts at a multiple of its length.
const RUN_LENGTHS: [usize; 4] = [1 << 20, 1 << 15, 1 << 10, 1 << 5];

pub(super) fn overlap(stretch: &Stretch, time: &Range<Nanos>) -> Range<Nanos> {
    stretch.time().start.max(time.start)..stretch.end.min(time.end)
}

impl Timelines {
    pub(super) fn stretches_of(&self, tid: Tid) -> &[Stretch] {
        self.lists.threads.get(&tid).map_or(&[], Vec::as_slice)
    }

    /// Of the parts of a thread's stretches that are in `time`. Only a wait that has ended before `waits_end_before`,
    /// which is no sooner than the end of `time`, can be the longest.
    pub(super) fn digest(&self, tid: Tid, time: &Range<Nanos>, waits_end_before: Nanos) -> Digest {
        let stretches = self.stretches_of(tid);
        let mut digest = Digest::default();
        let mut place = stretches.partition_point(|stretch| stretch.end <= time.start);
        while let Some(stretch) = stretches.get(place).filter(|stretch| stretch.time().start < time.end) {
            if let Some((length, run)) = self.longest_run_within(tid, place, time) {
                digest.add(&run.digest);
                place += length;
            } else {
                self.add_stretch(&mut digest, stretch, place, overlap(stretch, time), waits_end_before);
                place += 1;
            }
        }
        digest
    }

    fn add_stretch(&self, digest: &mut Digest, stretch: &Stretch, place: usize, part: Range<Nanos>, before: Nanos) {
        let length = part.end - part.start;
        *digest.totals.entry((self.own_function(stretch.sum), stretch.state)).or_default() += length;
        if stretch.state.is_some() && stretch.details.summed == 0 && stretch.end < before {
            digest.note_wait(length, place);
        }
    }

    /// Of those that start at the place `first`. It comes with its number of stretches.
    fn longest_run_within(&self, tid: Tid, first: usize, time: &Range<Nanos>) -> Option<(usize, Arc<Run>)> {
        let ends_in_time =
            |length: &usize| self.stretches_of(tid).get(first + length - 1).is_some_and(|last| last.end < time.end);
        let lengths = RUN_LENGTHS.into_iter().filter(|length| first.is_multiple_of(*length)).filter(ends_in_time);
        lengths.map(|length| (length, self.run(tid, first..first + length))).find(|(_, run)| run.start >= time.start)
    }

    fn run(&self, tid: Tid, places: Range<usize>) -> Arc<Run> {
        let add_up = || {
            let mut run = Run { start: Nanos::MAX, digest: Digest::default() };
            for (place, stretch) in places.clone().zip(&self.stretches_of(tid)[places.clone()]) {
                run.start = run.start.min(stretch.time().start);
                self.add_stretch(&mut run.digest, stretch, place, stretch.time(), Nanos::MAX);
            }
            Arc::new(run)
        };
        lock(&self.runs.0).entry((tid, places.clone())).or_insert_with(add_up).clone()
    }
}
