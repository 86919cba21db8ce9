//! Who has had each CPU lately, by the samples of the clock.

use super::output::Stack;
use foldhash::HashMap;
use oxperf_base::{Cpu, Nanos, Tid};
use oxperf_format::sample::Origin;
use std::collections::VecDeque;
use std::hash::Hash;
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

    /// A typical sample of the thread that had a CPU the longest while `waiter` wanted it. `None` unless the samples
    /// account for half of that time, since the rest may be anybody's.
    pub fn of(&self, cpu: Cpu, time: &Range<Nanos>, waiter: Tid) -> Option<&Turn> {
        let turns = self.0.get(&cpu)?;
        let start = if turns.len() == SAMPLES_KEPT { time.start.max(turns[0].origin.time) } else { time.start };
        let during = turns.iter().rev().take_while(|turn| turn.origin.time > start);
        let others = during.filter(|turn| turn.origin.tid != waiter);
        let sampled: Nanos = others.clone().map(|turn| turn.period).sum();
        if sampled + sampled < time.end - start {
            return None;
        }
        let holder = commonest(others.clone(), |turn| turn.origin.tid)?.origin.tid;
        // A callchain starts with a marker and the sampled instruction, which differs every time.
        commonest(others.filter(|turn| turn.origin.tid == holder), |turn| turn.stack.callchain.get(2..))
    }
}

/// The latest of those turns that agree in a key and have the most time. `turns` are the latest first.
fn commonest<'a, K: Hash + Eq>(turns: impl Iterator<Item = &'a Turn>, key: impl Fn(&'a Turn) -> K) -> Option<&'a Turn> {
    let mut totals = HashMap::<K, (Nanos, &Turn)>::default();
    for turn in turns {
        totals.entry(key(turn)).or_insert((Nanos::ZERO, turn)).0 += turn.period;
    }
    totals.into_values().max_by_key(|(total, turn)| (*total, turn.origin.time)).map(|(_, turn)| turn)
}
