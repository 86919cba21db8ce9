//! The stretches of a recording that are selected.

use oxperf_base::Nanos;
use std::ops::{Range, RangeInclusive};

/// One stretch of time. Of a wait it holds at most `end - start`, so two that adjoin share nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Window {
    /// Its first moment.
    pub start: Nanos,
    /// Where the next would start.
    pub end: Nanos,
    /// Whether a sample that was taken right at the end is in it.
    pub includes_end: bool,
}

impl Window {
    #[inline]
    fn contains(&self, time: Nanos) -> bool {
        self.start <= time && (time < self.end || (self.includes_end && time == self.end))
    }
}

impl From<Range<Nanos>> for Window {
    fn from(Range { start, end }: Range<Nanos>) -> Self {
        Self { start, end, includes_end: false }
    }
}

impl From<RangeInclusive<Nanos>> for Window {
    fn from(range: RangeInclusive<Nanos>) -> Self {
        Self { start: *range.start(), end: *range.end(), includes_end: true }
    }
}

/// Windows in order, none of which overlaps another. Without any, all time is selected.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Times(Vec<Window>);

impl Times {
    /// Joins the windows that overlap or adjoin.
    pub fn new(windows: impl IntoIterator<Item = impl Into<Window>>) -> Self {
        let mut windows: Vec<Window> = windows.into_iter().map(Into::into).collect();
        windows.sort_unstable();
        let mut joined: Vec<Window> = Vec::new();
        for window in windows {
            match joined.last_mut() {
                Some(last) if window.start <= last.end => {
                    (last.end, last.includes_end) =
                        (last.end, last.includes_end).max((window.end, window.includes_end));
                }
                _ => joined.push(window),
            }
        }
        Self(joined)
    }

    /// Whether no time is left out.
    #[inline]
    pub fn is_all(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a moment is selected.
    #[inline]
    pub fn contains(&self, time: Nanos) -> bool {
        self.is_all() || self.0.iter().any(|window| window.contains(time))
    }

    /// The selected parts of an interval, in order. None of them is empty.
    pub fn parts_of(&self, interval: Range<Nanos>) -> impl Iterator<Item = Range<Nanos>> {
        const ALL: &[Window] = &[Window { start: Nanos::ZERO, end: Nanos::MAX, includes_end: true }];
        let windows = if self.is_all() { ALL } else { &self.0 };
        let overlap = move |window: &Window| window.start.max(interval.start)..window.end.min(interval.end);
        windows.iter().map(overlap).filter(|part| !part.is_empty())
    }

    /// Whether all that is selected lies before or after `span`.
    pub fn is_outside(&self, span: &RangeInclusive<Nanos>) -> bool {
        !self.is_all() && self.0.iter().all(|window| window.end < *span.start() || window.start > *span.end())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(ranges: &[(u64, u64)]) -> Times {
        Times::new(ranges.iter().map(|(first, last)| Nanos(*first)..=Nanos(*last)))
    }

    #[test]
    fn windows_that_overlap_or_adjoin_are_one() {
        assert_eq!(times(&[(30, 40), (0, 10), (5, 20), (6, 7), (20, 25)]), times(&[(0, 25), (30, 40)]));
    }

    #[test]
    fn only_a_closed_window_has_the_moment_at_its_end() {
        let open = Times::new([Nanos(1)..Nanos(3)]);
        assert_eq!([0, 1, 2, 3].map(|time| open.contains(Nanos(time))), [false, true, true, false]);
        assert_eq!([3, 4].map(|time| times(&[(1, 3)]).contains(Nanos(time))), [true, false]);
    }

    #[test]
    fn a_selection_is_outside_only_if_each_of_its_ranges_is() {
        let span = Nanos(10)..=Nanos(20);
        assert!(times(&[(0, 9), (21, 30)]).is_outside(&span));
        for ranges in [&[][..], &[(0, 10)], &[(20, 30)], &[(0, 5), (7, 99)]] {
            assert!(!times(ranges).is_outside(&span), "{ranges:?}");
        }
    }
}
