//! One worker's way from an address to its site, without a search of the maps. It forgets what does not fit.

use super::site::SiteId;
use oxperf_base::Address;

/// An address, and beside its site a tag for all else that the answer depends on. No tag is 0.
#[derive(Clone, Copy)]
struct Slot {
    address: Address,
    tag: u32,
    site: SiteId,
}

/// The newer and the older of two slots, in one cache line.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Set([Slot; 2]);

const EMPTY: Set = Set([Slot { address: Address(0), tag: 0, site: SiteId(0) }; 2]);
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
    fn set_of(&self, address: Address, tag: u32) -> usize {
        let hash = (address.0 ^ u64::from(tag) << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (hash >> (64 - MOST_SETS.ilog2())) as usize & (self.sets.len() - 1)
    }

    #[inline(always)]
    pub fn get(&self, address: Address, tag: u32) -> Option<SiteId> {
        let Set(slots) = &self.sets[self.set_of(address, tag)];
        // Which of the two it is cannot be predicted, so it is chosen without a branch.
        let slot = &slots[usize::from((slots[0].address != address) | (slots[0].tag != tag))];
        (slot.address == address && slot.tag == tag).then_some(slot.site)
    }

    pub fn insert(&mut self, address: Address, tag: u32, site: SiteId) {
        self.insertions += 1;
        if self.insertions > self.sets.len() / 2 && self.sets.len() < MOST_SETS {
            let larger = vec![EMPTY; 4 * self.sets.len()];
            let old = std::mem::replace(&mut self.sets, larger);
            for slot in old.into_iter().flat_map(|Set(slots)| slots).filter(|slot| slot.tag != 0) {
                self.place(slot);
            }
        }
        self.place(Slot { address, tag, site });
    }

    fn place(&mut self, slot: Slot) {
        let set = self.set_of(slot.address, slot.tag);
        let Set([newer, _]) = self.sets[set];
        self.sets[set] = Set([slot, newer]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_may_forget_but_never_confuses() {
        let mut cache = SiteCache::new();
        let address = |site: u32| Address(0x40_0000 + u64::from(site / 2) * 5);
        let tag = |site: u32| 1 + site % 2;
        for site in 0..20_000 {
            cache.insert(address(site), tag(site), SiteId(site));
        }
        let found: Vec<_> = (0..20_000).filter_map(|site| Some((site, cache.get(address(site), tag(site))?))).collect();
        assert!(found.len() > 18_000 && found.iter().all(|(site, answer)| SiteId(*site) == *answer));
        assert_eq!(cache.get(address(0), 3), None);
    }
}
