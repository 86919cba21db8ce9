//! The one account of all that a run or a reader has dropped or shortened.
//!
//! Whoever loses something enters it here, once. Summaries, warnings and the counts that a recording stores are all
//! read from here, so they cannot disagree.

use crate::language_gaps::LanguageGaps;
use crate::stack_flaws::StackFlaws;

/// Why something is missing or short. Recordings store the numbers, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// Records that did not fit into a ring, as the kernel reported in the ring itself.
    ReportedInRing = 0,
    /// What the kernel's events say that they have lost: the same records again, those that it had no room left to
    /// report, and on recent kernels the ticks that a timer was too late for.
    CountedByEvent = 1,
    /// Rings that were still full when that count was read.
    RingLeftFull = 2,
    /// Samples that the recorder dropped, because whatever works on them was too far behind.
    Backlog = 3,
    /// Samples that a filter rejected, as it was asked to.
    Filtered = 4,
    /// Runs of a BPF program that the kernel skipped, because one was running already.
    ProgramSkipped = 5,
    /// Waits, holds or spans that a BPF program could not follow from their beginning to their end.
    SpanNotFollowed = 6,
    /// Those that it followed, but had no room to sum.
    SumsFull = 7,
    /// Mappings whose file the recorder did not hold on to, because it held too many already.
    FileNotKept = 8,
    /// Samples that could not be decoded.
    DamagedSample = 9,
    /// Damaged samples that were left out when the recording was copied.
    LeftOutOfCopy = 10,
    /// Stacks that were shortened to the depth that the user asked for.
    StackOverLimit = 11,
    /// Records that were passed on before their order was certain, because too much was held already.
    NotOrdered = 12,
    /// Samples whose stack snapshot the recorder dropped, because whatever unwinds them was too far behind.
    SnapshotDropped = 13,
}

impl Loss {
    /// Every cause, by its number.
    pub const ALL: [Self; 14] = [
        Self::ReportedInRing,
        Self::CountedByEvent,
        Self::RingLeftFull,
        Self::Backlog,
        Self::Filtered,
        Self::ProgramSkipped,
        Self::SpanNotFollowed,
        Self::SumsFull,
        Self::FileNotKept,
        Self::DamagedSample,
        Self::LeftOutOfCopy,
        Self::StackOverLimit,
        Self::NotOrdered,
        Self::SnapshotDropped,
    ];
}

/// Samples with a user stack, by how far it could be followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StackCounts {
    /// Followed to the thread's first frame.
    pub whole: u64,
    /// Cut, and completed from an earlier stack of the same thread.
    pub joined: u64,
    /// Deeper than what was captured.
    pub cut: u64,
    /// Led to something that is not a frame.
    pub broken: u64,
    /// Not unwound, because their snapshots were empty.
    pub skipped: u64,
}

impl StackCounts {
    /// All of them.
    pub fn total(&self) -> u64 {
        [self.whole, self.joined, self.cut, self.broken, self.skipped].into_iter().fold(0, u64::saturating_add)
    }

    /// Takes in the counts of other samples.
    pub fn add(&mut self, other: Self) {
        self.whole = self.whole.saturating_add(other.whole);
        self.joined = self.joined.saturating_add(other.joined);
        self.cut = self.cut.saturating_add(other.cut);
        self.broken = self.broken.saturating_add(other.broken);
        self.skipped = self.skipped.saturating_add(other.skipped);
    }
}

/// How much was lost, by cause.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ledger {
    counts: [u64; Loss::ALL.len()],
    /// Stacks that were unwound from snapshots.
    pub unwound: StackCounts,
    /// Stacks that the kernel walked by frame pointer.
    pub chained: StackCounts,
    /// Why those of both kinds that are not whole are not.
    pub flaws: StackFlaws,
    /// Which samples in a runtime lack the frames of its language.
    pub languages: LanguageGaps,
}

impl Ledger {
    /// Notes a loss.
    #[inline]
    pub fn enter(&mut self, cause: Loss, count: u64) {
        self.counts[cause as usize] = self.count(cause).saturating_add(count);
    }

    /// What has been entered for one cause.
    #[inline]
    pub fn count(&self, cause: Loss) -> u64 {
        self.counts[cause as usize]
    }

    /// Strikes out a cause, and gives what had been entered for it.
    pub fn take(&mut self, cause: Loss) -> u64 {
        std::mem::take(&mut self.counts[cause as usize])
    }

    /// Takes in the ledger of another worker, or of another file of the same run.
    pub fn add(&mut self, other: &Self) {
        for cause in Loss::ALL {
            self.enter(cause, other.count(cause));
        }
        self.unwound.add(other.unwound);
        self.chained.add(other.chained);
        self.flaws.add(&other.flaws);
        self.languages.add(&other.languages);
    }

    /// Takes in another account of the same losses, such as the one that the recorder stored. It leaves the stacks.
    pub fn confirm(&mut self, other: &Self) {
        for cause in Loss::ALL {
            self.counts[cause as usize] = self.count(cause).max(other.count(cause));
        }
    }

    /// What the kernel lost. It tells of one loss in two ways, neither of which is always complete.
    pub fn lost_by_kernel(&self) -> u64 {
        self.count(Loss::ReportedInRing).max(self.count(Loss::CountedByEvent))
    }

    /// The records that should be in a recording and are not.
    pub fn lost(&self) -> u64 {
        self.lost_by_kernel().saturating_add(self.count(Loss::Backlog))
    }

    /// Whether most of what the kernel lost is known to have found its ring full.
    pub fn blames_rings(&self) -> bool {
        self.count(Loss::ReportedInRing) > self.lost_by_kernel() / 2 || self.count(Loss::RingLeftFull) > 0
    }

    /// `count` as a percentage of all that would have been there, beside `samples` that are.
    pub fn percent_lost(&self, count: u64, samples: u64) -> f64 {
        100.0 * count as f64 / self.lost().saturating_add(samples).max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ledger(entries: &[(Loss, u64)]) -> Ledger {
        let mut ledger = Ledger::default();
        for (cause, count) in entries {
            ledger.enter(*cause, *count);
        }
        ledger
    }

    #[test]
    fn causes_are_listed_by_their_stored_numbers() {
        for (number, cause) in Loss::ALL.into_iter().enumerate() {
            assert_eq!(cause as usize, number);
        }
    }

    #[test]
    fn the_kernels_two_reports_count_once_and_the_backlog_adds_to_them() {
        let ledger = ledger(&[(Loss::ReportedInRing, 70), (Loss::CountedByEvent, 100), (Loss::Backlog, 50)]);
        assert_eq!(ledger.lost_by_kernel(), 100);
        assert_eq!(ledger.lost(), 150);
        assert_eq!(ledger.percent_lost(50, 350), 10.0);
    }

    #[test]
    fn what_a_filter_rejects_is_not_lost() {
        assert_eq!(ledger(&[(Loss::Filtered, 9), (Loss::StackOverLimit, 4)]).lost(), 0);
    }

    #[test]
    fn rings_are_blamed_only_on_evidence() {
        assert!(ledger(&[(Loss::ReportedInRing, 51), (Loss::CountedByEvent, 100)]).blames_rings());
        assert!(!ledger(&[(Loss::ReportedInRing, 50), (Loss::CountedByEvent, 100)]).blames_rings());
        assert!(ledger(&[(Loss::RingLeftFull, 1), (Loss::CountedByEvent, 100)]).blames_rings());
    }

    #[test]
    fn other_losses_add_up_but_another_account_of_the_same_does_not() {
        let mut first = ledger(&[(Loss::Backlog, 5), (Loss::Filtered, u64::MAX)]);
        let mut second = ledger(&[(Loss::Backlog, 7), (Loss::Filtered, 1)]);
        second.unwound.cut = 2;
        let mut confirmed = first.clone();
        confirmed.confirm(&second);
        assert_eq!((confirmed.count(Loss::Backlog), confirmed.unwound.total()), (7, 0));
        first.add(&second);
        assert_eq!((first.count(Loss::Backlog), first.count(Loss::Filtered), first.unwound.cut), (12, u64::MAX, 2));
    }
}
