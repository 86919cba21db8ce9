//! The classes of accesses that a report shows side by side.

use super::fields::{HIT, LEVEL, LEVEL_NUMBER, MISS, OPERATION, SNOOP, TLB};
use super::source::DataSource;

/// A way to divide accesses into a few classes, which a report shows side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breakdown {
    /// By what the instruction did.
    Operation,
    /// By the cache that served it.
    Cache,
    /// By what served it behind the caches.
    Memory,
    /// By what other cores answered.
    Snoop,
    /// By where its address was translated.
    Tlb,
}

impl Breakdown {
    /// Their names, in perf's words. The last takes all that the others do not.
    pub fn classes(self) -> &'static [&'static str] {
        match self {
            Self::Operation => &["Load", "Store", "Ld+St", "Pfetch", "Exec", "Other"],
            Self::Cache => &["L1", "L2", "L3", "L4", "L1-buf", "L2-buf", "Other"],
            Self::Memory => &["RAM", "MSC", "Uncach", "CXL", "IO", "PMEM", "Other"],
            Self::Snoop => &["Hit", "HitM", "Miss", "Other"],
            Self::Tlb => &["L1-Hit", "L2-Hit", "L?-Hit", "Miss", "Other"],
        }
    }

    /// An index into the classes.
    pub fn class_of(self, DataSource(source): DataSource) -> usize {
        let among = |values: &[u64], value| values.iter().position(|known| *known == value);
        let class = match self {
            Self::Operation => match OPERATION.of(source) {
                bits if bits & 0x6 != 0 => among(&[0x2, 0x4, 0x6], bits & 0x6),
                bits if bits & 0x8 != 0 => Some(3),
                bits => (bits & 0x10 != 0).then_some(4),
            },
            Self::Cache => among(&[1, 2, 3, 4, 12, 5], level_number(source)),
            Self::Memory => among(&[13, 6, 8, 9, 10, 14], level_number(source)),
            Self::Snoop => among(&[0x4, 0x10, 0x8], SNOOP.of(source)),
            Self::Tlb if TLB.of(source) & MISS != 0 => Some(3),
            Self::Tlb => among(&[0x8 | HIT, 0x10 | HIT, 0x18 | HIT], TLB.of(source)),
        };
        class.unwrap_or(self.classes().len() - 1)
    }
}

/// As newer kernels give it, also for an older one's hit.
fn level_number(source: u64) -> u64 {
    const BY_BIT: [u64; 11] = [1, 12, 2, 3, 13, 13, 13, 11, 11, 10, 8];
    let bits = LEVEL.of(source);
    match LEVEL_NUMBER.of(source) {
        0 | 15 if bits & HIT != 0 => BY_BIT.get((bits >> 3).trailing_zeros() as usize).copied().unwrap_or(0),
        number => number,
    }
}
