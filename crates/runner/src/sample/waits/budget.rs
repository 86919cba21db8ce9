//! Decides when the stack of every switch and waking can be afforded. Each costs about ten microseconds.

use oxperf_base::Nanos;

/// Fills at a steady rate, and is drawn on for each switch or waking.
struct Allowance {
    level: f64,
    most: f64,
    per_second: f64,
    /// Once it is, it stays so until it is half full, so that nothing is turned on and off all the time.
    is_spent: bool,
}

impl Allowance {
    fn new(most: f64, per_second: f64) -> Self {
        Self { level: most, most, per_second, is_spent: false }
    }

    fn draw(&mut self, count: u64, elapsed: Nanos) {
        let refill = self.per_second * elapsed.0 as f64 / 1e9;
        self.level = (self.level + refill - count as f64).clamp(0.0, self.most);
        self.is_spent = if self.is_spent { self.level < self.most / 2.0 } else { self.level == 0.0 };
    }
}

/// What has happened between two drains.
#[derive(Clone, Copy, Default)]
pub(super) struct Traffic {
    pub elapsed: Nanos,
    /// The switches or the sampled wakings, whichever are more.
    pub occasions: u64,
    pub rare_wakings: u64,
    /// Whether a thread that was switching all the time has now been blocked for long.
    pub has_stall: bool,
}

/// Which stacks are taken, besides those of a sample of the switches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Taking {
    All,
    /// Those of the wakers of threads that are seldom woken.
    RareWakings,
    Nothing,
}

pub(super) struct Budget {
    usual: Allowance,
    /// Who ends a stall is what the user most wants to know, so that may cost more for a while.
    for_stalls: Allowance,
    for_rare_wakings: Allowance,
    taking: Taking,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            usual: Allowance::new(2_000.0, 10_000.0),
            for_stalls: Allowance::new(50_000.0, 2_000.0),
            for_rare_wakings: Allowance::new(1_000.0, 5_000.0),
            taking: Taking::All,
        }
    }
}

impl Budget {
    /// Whether threads switch too often for all stacks to be taken.
    pub fn is_short(&self) -> bool {
        self.usual.is_spent
    }

    /// Whether they have been calm for a while.
    pub fn is_full(&self) -> bool {
        self.usual.level == self.usual.most
    }

    pub fn decide(&mut self, Traffic { elapsed, occasions, rare_wakings, has_stall }: Traffic) -> Taking {
        let was_for_stall = self.usual.is_spent && self.taking == Taking::All;
        self.for_stalls.draw(if was_for_stall { occasions } else { 0 }, elapsed);
        self.usual.draw(occasions, elapsed);
        self.for_rare_wakings.draw(rare_wakings, elapsed);
        self.taking = if !self.usual.is_spent || (has_stall && !self.for_stalls.is_spent) {
            Taking::All
        } else if self.for_rare_wakings.is_spent {
            Taking::Nothing
        } else {
            Taking::RareWakings
        };
        self.taking
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is decided after each of some hundredths of a second, with the number of times in a row.
    fn decisions(budget: &mut Budget, hundredths: usize, traffic: Traffic) -> Vec<(Taking, usize)> {
        let traffic = Traffic { elapsed: Nanos::from_millis(10), ..traffic };
        let decided: Vec<Taking> = (0..hundredths).map(|_| budget.decide(traffic)).collect();
        decided.chunk_by(PartialEq::eq).map(|run| (run[0], run.len())).collect()
    }

    fn switching(occasions: u64) -> Traffic {
        Traffic { occasions, ..Traffic::default() }
    }

    #[test]
    fn all_stacks_are_taken_until_a_burst_has_lasted_and_again_after_a_calm() {
        let budget = &mut Budget::default();
        assert_eq!(decisions(budget, 100, switching(100)), [(Taking::All, 100)]);
        assert_eq!(decisions(budget, 100, switching(600)), [(Taking::All, 3), (Taking::RareWakings, 97)]);
        assert_eq!(decisions(budget, 100, switching(0)), [(Taking::RareWakings, 9), (Taking::All, 91)]);
    }

    #[test]
    fn a_stall_has_all_stacks_taken_for_a_while_and_rare_wakings_must_be_rare() {
        let budget = &mut Budget::default();
        decisions(budget, 10, switching(1020));
        let stalled = Traffic { has_stall: true, ..switching(1020) };
        assert_eq!(decisions(budget, 100, stalled), [(Taking::All, 50), (Taking::RareWakings, 50)]);
        let frequent = Traffic { rare_wakings: 550, ..switching(1020) };
        assert_eq!(decisions(budget, 5, frequent), [(Taking::RareWakings, 1), (Taking::Nothing, 4)]);
    }
}
