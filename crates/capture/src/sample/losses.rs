//! Divides what the kernel and the filters have lost among the files of a recording, so that each holds only its own.

use foldhash::HashMap;
use oxperf_format::metadata::EventIndex;

/// Something that counts losses from the start of the run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum LossCounter {
    /// By the id that the header has for it.
    Event(u64),
    Filter(EventIndex),
    SkippedRuns,
    UnfollowedHolds,
}

#[derive(Default)]
pub(super) struct LossesByFile {
    /// What each counter stood at when the last file ended.
    in_earlier_files: HashMap<LossCounter, u64>,
    /// What the rings have reported for this file.
    reported: u64,
    /// What earlier files have from the events' counts, and the rings have yet to report.
    unreported: u64,
}

impl LossesByFile {
    /// The part of a ring's report that belongs to this file. A ring reports a loss only when it has room again, which
    /// may be after the file that lacks the samples has ended.
    pub fn take_report(&mut self, count: u64) -> u64 {
        let earlier = count.min(self.unreported);
        self.unreported -= earlier;
        self.reported += count - earlier;
        count - earlier
    }

    /// The part of a counter's `total` that belongs to this file, which is ending.
    pub fn take_count(&mut self, counter: LossCounter, total: u64) -> u64 {
        let earlier = self.in_earlier_files.entry(counter).or_default();
        let count = total.saturating_sub(*earlier);
        *earlier += count;
        count
    }

    /// `counted` is what all events have counted for this file.
    pub fn end_file(&mut self, counted: u64) {
        self.unreported += counted.saturating_sub(self.reported);
        self.reported = 0;
    }
}
