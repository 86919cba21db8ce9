//! One worker's way from an address to its site, without a search of the maps. It forgets what does not fit.

/// An address, and beside its site a tag for all else that the answer depends on. No tag is 0.
#[derive(Clone, Copy)]
struct Slot {
    address: u64,
    tag: u32,
    site: u32,
}

/// The newer and the older of two slots, in one cache line.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Set([Slot; 2]);

const EMPTY: Set = Set([Slot { address: 0, tag: 0, site: 0 }; 2]);
/// It starts small, since fresh pages cost more than a small recording's searches.
const FEWEST_SETS: usize = 1 << 10;
const MOST_SETS: usize = 1 << 16;

pub(crate) struct SiteCache {
    sets: Vec<Set>,
    insertions: usize,
}

impl SiteCache {
    pub fn new() -> Self {
        Self { sets: vec![EMPTY; FEWEST_SETS], insertions: 0 }
    }

    #[inline(always)]
    fn set_of(&self, address: u64, tag: u32) -> usize {
        let hash = (address ^ u64::from(tag) << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (hash >> (64 - MOST_SETS.ilog2())) as usize & (self.sets.len() - 1)
    }

    #[inline(always)]
    pub fn get(&self, address: u64, tag: u32) -> Option<u32> {
        let Set(slots) = &self.sets[self.set_of(address, tag)];
        // Which of the two it is cannot be predicted, so it is chosen without a branch.
        let slot = &slots[usize::from((slots[0].address != address) | (slots[0].tag != tag))];
        (slot.address == address && slot.tag == tag).then_some(slot.site)
    }

    pub fn insert(&mut self, address: u64, tag: u32, site: u32) {
        self.insertions += 1;
        if self.insertions > self.sets.len() / 2 && self.sets.len() < MOST_SETS {
            let larger = vec![EMPTY; 4 * self.sets.len()];
            let old = std::mem::replace(&mut self.sets, larger);
            old.iter().flat_map(|set| set.0).filter(|slot| slot.tag != 0).for_each(|slot| self.place(slot));
        }
        self.place(Slot { address, tag, site });
    }

    fn place(&mut self, slot: Slot) {
        let set = self.set_of(slot.address, slot.tag);
        self.sets[set].0 = [slot, self.sets[set].0[0]];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_may_forget_but_never_confuses() {
        let mut cache = SiteCache::new();
        let key = |site: u32| (0x40_0000 + u64::from(site / 2) * 5, 1 + site % 2);
        (0..20_000).for_each(|site| cache.insert(key(site).0, key(site).1, site));
        let found: Vec<_> = (0..20_000).filter_map(|site| Some((site, cache.get(key(site).0, key(site).1)?))).collect();
        assert!(found.len() > 18_000 && found.iter().all(|(site, answer)| site == answer));
        assert_eq!(cache.get(key(0).0, 3), None);
    }
}
