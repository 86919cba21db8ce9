//! Each check: its work, what that must count, and how near is near enough.

use super::Outcome;
use super::measuring::{count, cpu_time_of, sample};
use oxperf_base::{Error, Result};
use oxperf_capture::Host;
use oxperf_capture::known_work::{INSTRUCTIONS_OF_TURN, spin, touch_fresh_pages};
use oxperf_events::Pmu;
use oxperf_format::stat::Count;
use std::num::NonZeroU64;

/// Interrupts and other guests disturb a run now and then, and a broken counter is wrong every time.
const TRIES: usize = 3;
const MILLISECOND: u64 = 1_000_000;
const SAMPLES: u64 = 100;
/// A counter that counts nothing must not set off a flood of interrupts.
const SHORTEST_PERIOD: u64 = 100_000;
/// More than any core has counters for.
const RIVALS: usize = 24;

/// Whether a figure is within a share of the truth, in words.
fn compare(found: u64, expected: u64, tolerance: f64) -> (bool, String) {
    let error = found as f64 / expected.max(1) as f64 - 1.0;
    (
        error.abs() <= tolerance,
        format!("{found} for {expected} ({:+.2}%, within {}% passes)", 100.0 * error, 100.0 * tolerance),
    )
}

fn first(counts: &[Count]) -> u64 {
    counts.first().map_or(0, |count| count.value)
}

fn best_of_tries(check: impl Fn() -> Result<(bool, String)>) -> Outcome {
    let mut figures = String::new();
    for _ in 0..TRIES {
        match check() {
            Ok((true, figures)) => return Outcome::Passed(figures),
            Ok((false, wrong)) => figures = wrong,
            Err(error) => {
                return Outcome::Failed(error.diagnostic().cause.lines().next().unwrap_or_default().to_owned());
            }
        }
    }
    Outcome::Failed(figures)
}

pub(super) struct Checks<'a> {
    host: &'a Host,
    turns_of_millisecond: u64,
}

impl<'a> Checks<'a> {
    /// Finds the speed of the CPU that the thread is on, so that checks take the same time on any.
    pub fn new(host: &'a Host) -> Self {
        const TURNS: NonZeroU64 = NonZeroU64::new(5_000_000).unwrap();
        let time = cpu_time_of(|| _ = spin(TURNS));
        Self { host, turns_of_millisecond: TURNS.get() * MILLISECOND / time.max(MILLISECOND) }
    }

    fn turns_of(&self, milliseconds: u64) -> NonZeroU64 {
        NonZeroU64::MIN.saturating_add(milliseconds * self.turns_of_millisecond)
    }

    /// Those that need no PMU.
    pub fn of_kernel(&self) -> Vec<(&'static str, Outcome)> {
        vec![
            ("page-faults", best_of_tries(|| self.page_faults())),
            ("task-clock", best_of_tries(|| self.task_clock())),
            ("samples of cpu-clock", best_of_tries(|| self.clock_samples())),
        ]
    }

    /// For the kind of core that the thread is confined to.
    pub fn of_cores(&self, pmu: &Pmu) -> Vec<(&'static str, Outcome)> {
        let is_hybrid = self.host.catalog.is_hybrid();
        let named = |event| if is_hybrid { format!("{}/{event}/u", pmu.name) } else { format!("{event}:u") };
        let [instructions, branches, cycles] = ["instructions", "branches", "cycles"].map(named);
        let group = format!("{{{instructions},{cycles}}}");
        let of_branches = match count(&branches, self.host, || {}) {
            Ok(_) => best_of_tries(|| self.for_each_turn(&branches, 1)),
            Err(_) => Outcome::Skipped("these cores cannot count them".to_owned()),
        };
        vec![
            ("instructions", best_of_tries(|| self.for_each_turn(&instructions, INSTRUCTIONS_OF_TURN))),
            ("branches", of_branches),
            ("cycles", best_of_tries(|| self.cycles(&cycles))),
            ("a group", best_of_tries(|| self.for_each_turn(&group, INSTRUCTIONS_OF_TURN))),
            ("multiplexing", best_of_tries(|| self.multiplexing(&instructions))),
            ("samples", best_of_tries(|| self.cycle_samples(&cycles))),
        ]
    }

    fn page_faults(&self) -> Result<(bool, String)> {
        const PAGES: usize = 1000;
        let mut outcome = Ok(());
        let counts = count("page-faults:u", self.host, || outcome = touch_fresh_pages(PAGES))?;
        outcome.map_err(|error| Error::io("cannot map memory", error))?;
        Ok(compare(first(&counts), PAGES as u64, 0.01))
    }

    /// The two differ by what a hypervisor takes.
    fn task_clock(&self) -> Result<(bool, String)> {
        let mut time = 0;
        let counts = count("task-clock:u", self.host, || time = cpu_time_of(|| _ = spin(self.turns_of(50))))?;
        Ok(compare(first(&counts), time, 0.2))
    }

    fn clock_samples(&self) -> Result<(bool, String)> {
        let (mut time, mut code) = (0, 0..0);
        let addresses = sample("cpu-clock:u", MILLISECOND, self.host, || {
            time = cpu_time_of(|| code = spin(self.turns_of(SAMPLES)))
        })?;
        Ok(compare(addresses.iter().filter(|address| code.contains(address)).count() as u64, time / MILLISECOND, 0.2))
    }

    /// The first of the events must count so many for each turn of the loop.
    fn for_each_turn(&self, events: &str, each: u64) -> Result<(bool, String)> {
        let turns = self.turns_of(20);
        Ok(compare(first(&count(events, self.host, || _ = spin(turns))?), turns.get() * each, 0.01))
    }

    /// A turn takes as long as a multiplication, which is 2 to 5 cycles on real cores.
    fn cycles(&self, event: &str) -> Result<(bool, String)> {
        let turns = self.turns_of(20);
        let each = first(&count(event, self.host, || _ = spin(turns))?) as f64 / turns.get() as f64;
        Ok(((1.9..=8.0).contains(&each), format!("{each:.2} for each multiplication (2 to 8 passes)")))
    }

    /// The estimates are off by as much as the clock rate changes.
    fn multiplexing(&self, event: &str) -> Result<(bool, String)> {
        let turns = self.turns_of(500);
        let expected = turns.get() * INSTRUCTIONS_OF_TURN;
        let counts = count(&[event; RIVALS].join(","), self.host, || _ = spin(turns))?;
        let worst = counts.iter().max_by_key(|count| count.value.abs_diff(expected)).copied().unwrap_or_default();
        let (is_near, figures) = compare(worst.value, expected, 0.15);
        let share = 100 * worst.running / worst.enabled.max(1);
        Ok((is_near, format!("{figures}; the worst of {RIVALS}, on {share}% of the time")))
    }

    /// The loop runs twice: once to count its cycles, and once to sample each hundredth of them.
    fn cycle_samples(&self, event: &str) -> Result<(bool, String)> {
        let turns = self.turns_of(SAMPLES);
        let period = first(&count(event, self.host, || _ = spin(turns))?) / SAMPLES;
        let mut code = 0..0;
        let addresses = sample(event, period.max(SHORTEST_PERIOD), self.host, || code = spin(turns))?;
        Ok(compare(addresses.iter().filter(|address| code.contains(address)).count() as u64, SAMPLES, 0.1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    #[test]
    fn one_good_try_passes_and_only_bad_ones_fail() {
        let tries = Cell::new(0);
        let outcome = best_of_tries(|| Ok(compare([150, 80, 101][tries.replace(tries.get() + 1)], 100, 0.02)));
        assert_eq!(outcome, Outcome::Passed("101 for 100 (+1.00%, within 2% passes)".to_owned()));
        assert!(matches!(best_of_tries(|| Ok(compare(97, 100, 0.02))), Outcome::Failed(_)));
    }
}
