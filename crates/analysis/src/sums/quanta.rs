//! The equal steps of the clock that `--sort time` groups by.

use crate::selection::parse_length;
use oxperf_base::{Error, Nanos, Result};
use std::num::NonZeroU64;
use std::ops::Range;

/// How often the waits of one profile may be divided. Each piece takes as much memory as a row.
pub const MOST_DIVISIONS: u64 = 1_000_000;

/// The length of a step. Steps begin at its multiples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quantum(NonZeroU64);

/// 100 ms, as in perf.
impl Default for Quantum {
    fn default() -> Self {
        Self(const { NonZeroU64::new(100_000_000).unwrap() })
    }
}

impl Quantum {
    /// Such as `10ms`. As in perf, a bare number is nanoseconds.
    pub fn parse(text: &str) -> std::result::Result<Self, &'static str> {
        let length = parse_length(text, Nanos(1)).and_then(|length| NonZeroU64::new(length.0));
        length.map(Self).ok_or("give a time that is not zero, in s, ms, us or ns, such as 10ms")
    }

    /// The start of the step that a moment is in.
    pub(super) fn start_of(self, time: Nanos) -> Nanos {
        Nanos(time.0 - time.0 % self.0)
    }

    /// How many steps begin within an interval that is not empty, after its start.
    pub(super) fn divisions(self, interval: &Range<Nanos>) -> u64 {
        (interval.end.0 - 1) / self.0 - interval.start.0 / self.0
    }

    /// The part of an interval in each step that it crosses.
    pub(super) fn divide(self, mut rest: Range<Nanos>) -> impl Iterator<Item = Range<Nanos>> {
        std::iter::from_fn(move || {
            let piece = rest.start..rest.end.min(self.start_of(rest.start) + Nanos(self.0.get()));
            rest.start = piece.end;
            (!piece.is_empty()).then_some(piece)
        })
    }
}

/// Refuses a profile whose waits would have to be divided so often.
pub(crate) fn check_divisions(divisions: u64) -> Result<()> {
    if divisions <= MOST_DIVISIONS {
        return Ok(());
    }
    Err(Error::new(format!("the waits cross {divisions} quanta of time, and at most {MOST_DIVISIONS} can be shown"))
        .help("give a longer `--time-quantum`, or choose a part with `--time`"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Profile;
    use crate::selection::{Selection, Times};
    use crate::sums::{Dimension, ProfileRequest, Value};
    use crate::testing::{Recording, SampleSpec, sample, wait, with_stacks};

    /// The start, the samples and the period of each sum.
    fn by_quantum(recording: &Recording, quantum: &str, times: Times) -> Result<Vec<(u64, u64, u64)>> {
        let request = ProfileRequest {
            dimensions: vec![Dimension::Quantum],
            quantum: Quantum::parse(quantum).unwrap(),
            selection: Selection { times, ..Selection::default() },
            ..with_stacks()
        };
        let profile = Profile::collect(&recording.analysis(2), &request)?;
        let mut rows = Vec::new();
        for sum in &profile.sums {
            let Some(Value::Number(start)) = profile.value(sum.context, &Dimension::Quantum) else { panic!() };
            assert_eq!(profile.stack(sum).len(), 2);
            rows.push((*start, sum.weight.samples, sum.weight.period));
        }
        rows.sort_unstable();
        Ok(rows)
    }

    fn stall() -> Recording {
        Recording::of_wall_clock([wait("main;work", 170, 400), SampleSpec { time: 520, ..sample("main;leaf", 50) }])
    }

    #[test]
    fn a_wait_is_divided_among_its_quanta_and_is_a_sample_only_of_the_last() {
        let rows = by_quantum(&stall(), "100", Times::default()).unwrap();
        assert_eq!(rows, [(100, 0, 30), (200, 0, 100), (300, 1, 100), (500, 1, 50)]);
    }

    #[test]
    fn only_the_selected_parts_of_a_wait_are_divided() {
        let times = Times::new([Nanos(190)..Nanos(210), Nanos(250)..Nanos(255)]);
        assert_eq!(by_quantum(&stall(), "0.1us", times).unwrap(), [(100, 0, 10), (200, 1, 15)]);
    }

    #[test]
    fn too_many_quanta_are_refused_without_being_made() {
        let years = Recording::of_wall_clock([wait("main;work", 1, 1 << 60)]);
        let error = by_quantum(&years, "1ns", Times::default()).unwrap_err().to_string();
        assert!(error.contains("cross 1152921504606846974 quanta"), "{error}");
    }

    #[test]
    fn a_quantum_is_not_zero() {
        assert_eq!(Quantum::parse("100ms"), Ok(Quantum::default()));
        assert!(["0", "0.1ns", "-1s", ""].iter().all(|text| Quantum::parse(text).is_err()));
    }
}
