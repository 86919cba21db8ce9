//! Gathers what is drained into rounds, and those into as few handovers as will do.
//!
//! At a low rate, waking the analysis with cold caches costs more than its work. That lets go of a round's records only
//! at the end of the next round.

use oxperf_format::record::{self, Record, kind};
use std::time::{Duration, Instant};

/// A little less than the tick of an idle agent, so that each tick can end one.
const USUAL_LENGTH: Duration = Duration::from_millis(200);
const USUAL_SIZE: usize = 1 << 20;

pub struct Rounds {
    /// How many have ended, in all generations.
    pub count: u64,
    /// Whether names depend on how soon a sample is unwound. Each drain is then a round.
    pub is_hasty: bool,
    unsent: Vec<u8>,
    last_end: Instant,
    open_has_samples: bool,
    /// Whether the round that ended last has samples, or has ended an interval.
    is_next_needed: bool,
    /// Whether it has ended an interval.
    is_next_urgent: bool,
}

impl Rounds {
    pub fn new(now: Instant) -> Self {
        Self {
            count: 0,
            is_hasty: false,
            unsent: Vec::new(),
            last_end: now,
            open_has_samples: false,
            is_next_needed: false,
            is_next_urgent: false,
        }
    }

    pub fn add(&mut self, records: &[u8]) {
        self.open_has_samples |= Record::split(records).any(|record| record.kind == kind::SAMPLE);
        self.unsent.extend_from_slice(records);
    }

    fn end(&mut self, now: Instant) {
        record::append(&mut self.unsent, kind::FINISHED_ROUND, 0, |_| {});
        self.count += 1;
        self.last_end = now;
        self.is_next_needed = std::mem::take(&mut self.open_has_samples);
        self.is_next_urgent = false;
    }

    /// To be called when every ring has been drained. Says whether the analysis should now have what is unsent.
    pub fn end_if_due(&mut self, now: Instant) -> bool {
        let is_large = self.unsent.len() >= USUAL_SIZE;
        let is_due = self.is_hasty || self.is_next_urgent || is_large || now >= self.last_end + USUAL_LENGTH;
        if !is_due || self.unsent.is_empty() && !self.is_next_needed {
            return false;
        }
        let lets_go = self.is_next_needed;
        self.end(now);
        // Samples that only the next round lets go of can travel with that.
        lets_go || is_large || !self.is_next_needed
    }

    /// Gives the number of the round at whose end the analysis has seen all that has been added so far.
    pub fn end_interval(&mut self, now: Instant) -> u64 {
        self.end(now);
        (self.is_next_needed, self.is_next_urgent) = (true, true);
        self.count + 1
    }

    /// Whether the next drain should come soon, and not with the next sample.
    pub fn awaits_drain(&self) -> bool {
        self.is_next_urgent || self.is_hasty && self.is_next_needed
    }

    /// It is up to the caller to empty this.
    pub fn unsent(&mut self) -> &mut Vec<u8> {
        &mut self.unsent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Drains at some milliseconds, with a sample or without. Gives each handover: `s` for a sample, `|` for a round's
    /// end.
    fn handovers(rounds: &mut Rounds, start: Instant, drains: &[(u64, bool)]) -> Vec<String> {
        let mut sample = Vec::new();
        record::append(&mut sample, kind::SAMPLE, 0, |_| {});
        let mut sent = Vec::new();
        for (time, has_sample) in drains {
            rounds.add(if *has_sample { &sample } else { &[] });
            if rounds.end_if_due(start + Duration::from_millis(*time)) {
                let records = std::mem::take(rounds.unsent());
                let letters = Record::split(&records).map(|record| if record.kind == kind::SAMPLE { 's' } else { '|' });
                sent.push(format!("{time} {}", String::from_iter(letters)));
            }
        }
        sent
    }

    #[test]
    fn samples_travel_together_and_an_idle_agent_sends_nothing() {
        let start = Instant::now();
        let drains = [(50, true), (150, true), (250, true), (300, true), (500, false), (750, false), (1000, false)];
        assert_eq!(handovers(&mut Rounds::new(start), start, &drains), ["500 sss|s|", "750 |"]);
    }

    #[test]
    fn in_haste_a_sample_is_handed_over_once_with_the_round_that_lets_go_of_it() {
        let start = Instant::now();
        let mut rounds = Rounds { is_hasty: true, ..Rounds::new(start) };
        assert!(handovers(&mut rounds, start, &[(1, true)]).is_empty() && rounds.awaits_drain());
        assert_eq!(handovers(&mut rounds, start, &[(5, false), (9, false)]), ["5 s||"]);
        assert!(!rounds.awaits_drain());
    }

    #[test]
    fn the_end_of_an_interval_is_let_go_of_at_the_next_drain() {
        let start = Instant::now();
        let mut rounds = Rounds::new(start);
        handovers(&mut rounds, start, &[(1, true)]);
        assert_eq!((rounds.end_interval(start), rounds.awaits_drain()), (2, true));
        assert_eq!(handovers(&mut rounds, start, &[(5, true)]), ["5 s|s|"]);
        assert_eq!((rounds.count, rounds.awaits_drain()), (2, false));
    }
}
