//! Who has had each CPU lately, by the samples of the clock.

use super::output::Stack;
use foldhash::HashMap;
use oxperf_base::{Cpu, Nanos, Tid};
use oxperf_format::sample::Origin;
use std::collections::VecDeque;
use std::ops::Range;

/// For each CPU. A longer wait is judged by its end.
const SAMPLES_KEPT: usize = 512;

/// A sample of the clock.
pub(super) struct Turn {
    pub origin: Origin,
    pub period: Nanos,
    pub stack: Stack,
}

#[derive(Default)]
pub(super) struct Holders(HashMap<Cpu, VecDeque<Turn>>);

impl Holders {
    pub fn add(&mut self, cpu: Cpu, turn: Turn) {
        let turns = self.0.entry(cpu).or_default();
        if turns.len() == SAMPLES_KEPT {
            turns.pop_front();
        }
        turns.push_back(turn);
    }

    /// The latest sample of the thread that had a CPU the longest while `waiter` wanted it. `None` unless the samples
    /// account for half of that time, since the rest may be anybody's.
    pub fn of(&self, cpu: Cpu, time: &Range<Nanos>, waiter: Tid) -> Option<&Turn> {
        let turns = self.0.get(&cpu)?;
        let start = if turns.len() == SAMPLES_KEPT { time.start.max(turns[0].origin.time) } else { time.start };
        let mut by_thread = HashMap::<Tid, (Nanos, &Turn)>::default();
        for turn in turns.iter().rev().take_while(|turn| turn.origin.time > start) {
            if turn.origin.tid != waiter {
                by_thread.entry(turn.origin.tid).or_insert((Nanos::ZERO, turn)).0 += turn.period;
            }
        }
        let sampled: Nanos = by_thread.values().map(|(total, _)| *total).sum();
        let longest = by_thread.into_values().max_by_key(|(total, turn)| (*total, turn.origin.time));
        longest.filter(|_| sampled + sampled >= time.end - start).map(|(_, turn)| turn)
    }
}
