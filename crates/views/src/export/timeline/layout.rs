//! Gives the samples of one thread the stretches of time that they stand for.
//!
//! A sample is stamped at the end of what it measures. A wait began its period earlier. A clock's period is time on a
//! CPU, which waits may have cut into several parts, and a sum of short waits is scattered likewise.

use std::collections::VecDeque;

/// What the layout needs to know of a sample.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub time: u64,
    pub period: u64,
    pub is_wait: bool,
}

/// A stretch of time that one sample stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// An index among the thread's samples.
    pub sample: usize,
    /// It can be before 0 if the recording has no times.
    pub start: i128,
    pub length: u64,
}

impl Span {
    pub fn end(&self) -> i128 {
        self.start + i128::from(self.length)
    }
}

/// Lays out from the last sample to the first.
struct Backwards {
    spans: Vec<Span>,
    /// Where the earliest span starts.
    free_until: i128,
    /// The samples that have no room yet, the latest first, each with what is left of its period.
    unplaced: VecDeque<(usize, u64)>,
}

impl Backwards {
    fn place(&mut self, sample: usize, end: i128, length: u64) {
        self.free_until = end - i128::from(length);
        self.spans.push(Span { sample, start: self.free_until, length });
    }

    /// Places as much as has room after `floor`.
    fn fill_down_to(&mut self, floor: i128, stamps: &[Stamp]) {
        while let Some((sample, left)) = self.unplaced.pop_front() {
            let Stamp { time, period, .. } = stamps[sample];
            // A timer's jitter is no gap.
            let is_adjacent = self.free_until <= i128::from(time) + i128::from(period / 2);
            let end = if is_adjacent { self.free_until } else { time.into() };
            let length = end.saturating_sub(floor).clamp(0, left.into()) as u64;
            if length > 0 {
                self.place(sample, end, length);
            }
            if length < left {
                return self.unplaced.push_front((sample, left - length));
            }
        }
    }
}

/// The waits that stay where they are stamped, in order. Where two overlap, one is a sum, which may be stamped in the
/// middle of a later wait. Sums are short, so the longer stays.
fn fixed_waits(stamps: &[Stamp]) -> Vec<usize> {
    let mut fixed: Vec<usize> = Vec::new();
    for (sample, wait) in stamps.iter().enumerate().filter(|(_, stamp)| stamp.is_wait && stamp.period > 0) {
        let overlaps = |earlier: usize| wait.time - stamps[earlier].time < wait.period;
        while fixed.last().is_some_and(|last| overlaps(*last) && stamps[*last].period < wait.period) {
            fixed.pop();
        }
        if fixed.last().is_none_or(|last| !overlaps(*last)) {
            fixed.push(sample);
        }
    }
    fixed
}

/// For samples in order whose periods are nanoseconds: spans in order, which do not overlap and are as long as the
/// periods. Waits stay where they were, and the rest takes the time between them.
pub fn by_periods(stamps: &[Stamp]) -> Vec<Span> {
    let mut fixed = fixed_waits(stamps);
    let mut layout = Backwards { spans: Vec::new(), free_until: i128::MAX, unplaced: VecDeque::new() };
    for (sample, stamp) in stamps.iter().enumerate().rev().filter(|(_, stamp)| stamp.period > 0) {
        if fixed.pop_if(|wait| *wait == sample).is_some() {
            layout.fill_down_to(stamp.time.into(), stamps);
            layout.place(sample, stamp.time.into(), stamp.period);
        } else {
            layout.unplaced.push_back((sample, stamp.period));
        }
        if fixed.is_empty() {
            layout.fill_down_to(i128::MIN, stamps);
        }
    }
    layout.spans.reverse();
    layout.spans
}

/// For samples in order that count something else: each lasts from the one before, or for `interval` after a pause.
pub fn by_gaps(stamps: &[Stamp], interval: u64) -> Vec<Span> {
    let mut spans = Vec::new();
    for (sample, stamp) in stamps.iter().enumerate() {
        let gap = sample.checked_sub(1).map(|before| stamp.time - stamps[before].time);
        let length = gap.filter(|gap| gap / 2 < interval).unwrap_or(interval);
        spans.push(Span { sample, start: i128::from(stamp.time) - i128::from(length), length });
    }
    spans
}

/// For the samples of a heap, which stand for no time at all. Each still gets a nanosecond, since a viewer leaves out
/// what is at the very end of a recording.
pub fn as_moments(stamps: &[Stamp]) -> Vec<Span> {
    let span = |(sample, stamp): (usize, &Stamp)| Span { sample, start: stamp.time.into(), length: 1 };
    stamps.iter().enumerate().map(span).collect()
}

#[cfg(test)]
mod tests {
    use super::{Span, Stamp, by_gaps, by_periods};

    fn run(time: u64, period: u64) -> Stamp {
        Stamp { time, period, is_wait: false }
    }

    fn wait(time: u64, period: u64) -> Stamp {
        Stamp { time, period, is_wait: true }
    }

    fn ranges(spans: Vec<Span>) -> Vec<(usize, i128, i128)> {
        spans.iter().map(|span| (span.sample, span.start, span.end())).collect()
    }

    #[test]
    fn a_clocks_period_goes_around_the_waits_that_cut_it() {
        let spans = by_periods(&[run(110, 10), wait(614, 500), wait(620, 4), run(624, 10)]);
        let expected = [(0, 100, 110), (3, 110, 114), (1, 114, 614), (3, 614, 616), (2, 616, 620), (3, 620, 624)];
        assert_eq!(ranges(spans), expected);
    }

    #[test]
    fn a_sum_of_waits_does_not_move_a_longer_wait() {
        let spans = by_periods(&[wait(150, 40), wait(160, 20)]);
        assert_eq!(ranges(spans), [(1, 100, 110), (0, 110, 150), (1, 150, 160)]);
        let spans = by_periods(&[wait(120, 3), wait(300, 200)]);
        assert_eq!(ranges(spans), [(0, 97, 100), (1, 100, 300)]);
    }

    #[test]
    fn jitter_leaves_no_gap_but_idleness_does() {
        let spans = by_periods(&[run(100, 10), run(111, 10), run(120, 10), run(500, 10)]);
        assert_eq!(ranges(spans), [(0, 90, 100), (1, 100, 110), (2, 110, 120), (3, 490, 500)]);
    }

    #[test]
    fn any_stamps_keep_their_periods_and_do_not_overlap() {
        let times = [0, 7, 9, u64::MAX];
        let periods = [0, 1, 8, u64::MAX];
        for choice in 0..1 << 12 {
            let stamp = |index: usize| {
                let bits = choice >> (3 * index);
                Stamp { time: times[index], period: periods[bits & 3], is_wait: bits & 4 != 0 }
            };
            let stamps = [0, 1, 2, 3].map(stamp);
            let spans = by_periods(&stamps);
            assert!(spans.windows(2).all(|pair| pair[0].end() <= pair[1].start), "{spans:?}");
            for (sample, stamp) in stamps.iter().enumerate() {
                let parts = spans.iter().filter(|span| span.sample == sample);
                assert_eq!(parts.map(|span| span.length).sum::<u64>(), stamp.period);
            }
        }
    }

    #[test]
    fn a_count_lasts_since_the_sample_before_unless_the_thread_was_idle() {
        let spans = by_gaps(&[run(100, 5000), run(113, 7000), run(500, 1)], 10);
        assert_eq!(ranges(spans), [(0, 90, 100), (1, 100, 113), (2, 490, 500)]);
    }
}
