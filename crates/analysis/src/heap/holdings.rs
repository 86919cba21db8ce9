//! What one process holds, and what it held at its peak.
//!
//! Nothing is copied at a peak, since a growing heap has one with every block. A lot keeps what it held then only when
//! it is next changed. So memory follows the lots that are held now or were at the peak, however many have come and
//! gone.

use foldhash::HashMap;
use oxperf_base::Nanos;

struct Lot<T> {
    label: T,
    held: u64,
    /// What it held at the peak with the number `peak`. At any later one, that was `held`.
    held_at_peak: u64,
    peak: u64,
}

impl<T> Lot<T> {
    fn catch_up_with(&mut self, peak: u64) {
        if self.peak != peak {
            (self.held_at_peak, self.peak) = (self.held, peak);
        }
    }
}

/// A lot that was held at the peak, or at the end.
#[derive(Debug, PartialEq, Eq)]
pub struct ClosedLot<T> {
    /// What it was added with.
    pub label: T,
    /// In bytes.
    pub held_at_peak: u64,
    /// In bytes.
    pub held_at_end: u64,
}

/// Lots by their times, each with a label such as its stack.
pub struct Holdings<T> {
    lots: HashMap<Nanos, Lot<T>>,
    /// Those that were held at the peak, and are all freed now.
    emptied: Vec<(Nanos, Lot<T>)>,
    held: u64,
    most_held: u64,
    /// The number of the latest.
    peak: u64,
}

impl<T> Default for Holdings<T> {
    fn default() -> Self {
        Self { lots: HashMap::default(), emptied: Vec::new(), held: 0, most_held: 0, peak: 0 }
    }
}

impl<T> Holdings<T> {
    /// The bytes of all lots.
    pub fn held(&self) -> u64 {
        self.held
    }

    /// Adds to a lot, which gets a label if it is new.
    pub fn add(&mut self, time: Nanos, bytes: u64, label: impl FnOnce() -> T) {
        let bytes = bytes.min(u64::MAX - self.held);
        if bytes == 0 {
            return;
        }
        let peak = self.peak;
        let lot = self.lots.entry(time).or_insert_with(|| Lot { label: label(), held: 0, held_at_peak: 0, peak });
        lot.catch_up_with(peak);
        lot.held += bytes;
        self.held += bytes;
    }

    /// Takes no more than the lot has.
    pub fn release(&mut self, time: Nanos, bytes: u64) {
        let Some(lot) = self.lots.get_mut(&time) else { return };
        let bytes = bytes.min(lot.held);
        lot.catch_up_with(self.peak);
        lot.held -= bytes;
        self.held -= bytes;
        if lot.held == 0 {
            self.emptied.extend(self.lots.remove_entry(&time).filter(|(_, lot)| lot.held_at_peak > 0));
        }
    }

    /// For an exec. The peak may still be one from before.
    pub fn release_all(&mut self) {
        for time in Vec::from_iter(self.lots.keys().copied()) {
            self.release(time, u64::MAX);
        }
    }

    /// Makes this moment the peak, if no earlier one that was considered had as much.
    pub fn consider_peak(&mut self) {
        if self.held > self.most_held {
            self.most_held = self.held;
            self.peak += 1;
            self.emptied.clear();
        }
    }

    /// The oldest first.
    pub fn close(self) -> Vec<ClosedLot<T>> {
        let mut lots = self.emptied;
        lots.extend(self.lots);
        lots.sort_by_key(|(time, _)| *time);
        let close = |(_, mut lot): (Nanos, Lot<T>)| {
            lot.catch_up_with(self.peak);
            ClosedLot { label: lot.label, held_at_peak: lot.held_at_peak, held_at_end: lot.held }
        };
        lots.into_iter().map(close).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::seeded;
    use proptest::prelude::*;

    const LOTS: usize = 6;

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn the_peak_is_what_a_copy_at_each_new_high_would_show(
            steps in proptest::collection::vec((0..LOTS, any::<bool>(), 0..50u64), 0..60)
        ) {
            let mut holdings = Holdings::default();
            let (mut held, mut at_peak) = ([0; LOTS], [0; LOTS]);
            for (lot, is_added, bytes) in steps {
                if is_added {
                    holdings.add(Nanos(lot as u64), bytes, || lot);
                    held[lot] += bytes;
                } else {
                    holdings.release(Nanos(lot as u64), bytes);
                    held[lot] -= bytes.min(held[lot]);
                }
                holdings.consider_peak();
                if held.iter().sum::<u64>() > at_peak.iter().sum() {
                    at_peak = held;
                }
            }
            let mut found = ([0; LOTS], [0; LOTS]);
            for lot in holdings.close() {
                found.0[lot.label] += lot.held_at_peak;
                found.1[lot.label] += lot.held_at_end;
            }
            prop_assert_eq!(found, (at_peak, held));
        }
    }

    #[test]
    fn lots_that_come_and_go_take_no_memory() {
        let mut holdings = Holdings::default();
        for time in 0..1000 {
            holdings.add(Nanos(time), 1 + time % 500, || ());
            holdings.consider_peak();
            holdings.release(Nanos(time), u64::MAX);
        }
        assert_eq!((holdings.lots.len(), holdings.emptied.len()), (0, 1));
    }
}
