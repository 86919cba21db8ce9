//! Finds sums by their hashes. Unlike a general table it lets a whole batch's slots be fetched at once, which is what
//! a million distinct stacks spend their time on.

#[derive(Clone, Copy, PartialEq)]
struct Slot {
    hash: u32,
    sum: u32,
}

const VACANT: Slot = Slot { hash: 0, sum: u32::MAX };

/// Open addressing, in the order of the hashes, so that growing reads and writes straight through.
#[derive(Clone, Default)]
pub(super) struct SumIndex {
    slots: Vec<Slot>,
    count: usize,
}

impl SumIndex {
    #[inline]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.slots.len() as u64) >> 32) as usize
    }

    /// Brings the slots of some hashes into the processor's cache.
    pub fn fetch(&self, hashes: impl Iterator<Item = u32>) {
        let slots = hashes.filter_map(|hash| self.slots.get(self.home(hash)));
        std::hint::black_box(slots.fold(0, |all, slot| all ^ slot.hash));
    }

    /// Gives the index of the sum that is the same, or else notes that it will have the index `next`.
    #[inline]
    pub fn find_or_insert(&mut self, hash: u32, next: u32, is_same: impl Fn(u32) -> bool) -> Option<u32> {
        if 8 * self.count >= 5 * self.slots.len() {
            self.grow();
        }
        let mut at = self.home(hash);
        while self.slots[at] != VACANT {
            let slot = self.slots[at];
            if slot.hash == hash && is_same(slot.sum) {
                return Some(slot.sum);
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
        self.slots[at] = Slot { hash, sum: next };
        self.count += 1;
        None
    }

    #[cold]
    fn grow(&mut self) {
        let larger = Self { slots: vec![VACANT; (2 * self.slots.len()).max(1024)], count: 0 };
        for Slot { hash, sum } in std::mem::replace(self, larger).slots.into_iter().filter(|slot| *slot != VACANT) {
            self.find_or_insert(hash, sum, |_| false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_spread_over_the_whole_table_in_their_order() {
        let table = SumIndex { slots: vec![VACANT; 1024], count: 0 };
        assert_eq!([0, 1 << 31, u32::MAX].map(|hash| table.home(hash)), [0, 512, 1023]);
    }

    #[test]
    fn sums_with_equal_hashes_stay_apart_as_it_grows() {
        let mut table = SumIndex::default();
        let hash = |sum: u32| !(sum / 3).wrapping_mul(2_654_435_761);
        for sum in 0..5000 {
            assert_eq!(table.find_or_insert(hash(sum), sum, |index| index == sum), None);
        }
        for sum in 0..5000 {
            assert_eq!(table.find_or_insert(hash(sum), 5000, |index| index == sum), Some(sum));
        }
    }
}
