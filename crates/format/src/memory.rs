//! A sample's `data_src`: where in the memory hierarchy an access was served.

use crate::bytes::BitField;

// The members of `union perf_mem_data_src`.
const OPERATION: BitField = BitField { start: 0, width: 5 };
const LEVEL: BitField = BitField { start: 5, width: 14 };
const SNOOP: BitField = BitField { start: 19, width: 5 };
const LOCK: BitField = BitField { start: 24, width: 2 };
const TLB: BitField = BitField { start: 26, width: 7 };
const LEVEL_NUMBER: BitField = BitField { start: 33, width: 4 };
const REMOTE: BitField = BitField { start: 37, width: 1 };
const MORE_SNOOP: BitField = BitField { start: 38, width: 2 };
const BLOCK: BitField = BitField { start: 40, width: 3 };
const HOPS: BitField = BitField { start: 43, width: 3 };

// Bits of both `LEVEL` and `TLB`.
const HIT: u64 = 1 << 1;
const MISS: u64 = 1 << 2;

const NOT_AVAILABLE: &str = "N/A";

/// One of the things that the processor says about an access to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aspect {
    /// Whether it was a load, a store, a prefetch or the fetch of an instruction.
    Operation,
    /// The cache or memory that served it.
    Level,
    /// What the caches of other cores answered.
    Snoop,
    /// Where its address was translated.
    Tlb,
    /// Whether it was part of a locked instruction.
    Lock,
    /// Why a load could not take its value from an earlier store.
    Block,
}

impl Aspect {
    /// This aspect of a `data_src`, in perf's words.
    pub fn describe(self, source: u64) -> String {
        match self {
            Self::Operation => join(&names_of(OPERATION.of(source), &["", "LOAD", "STORE", "PFETCH", "EXEC"]), "|"),
            Self::Level => describe_level(source),
            Self::Snoop => {
                let mut answers = names_of(SNOOP.of(source), &["", "None", "Hit", "Miss", "HitM"]);
                answers.extend(names_of(MORE_SNOOP.of(source), &["Fwd", "Peer"]));
                join(&answers, " or ")
            }
            Self::Tlb => places_and_outcome(TLB.of(source), &["", "", "", "L1", "L2", "Walker", "Fault"]),
            Self::Lock => ["No", NOT_AVAILABLE, "Yes", NOT_AVAILABLE][LOCK.of(source) as usize].to_owned(),
            Self::Block => format!(" {}", join(&names_of(BLOCK.of(source), &["", "Data", "Addr"]), " ")),
        }
    }

    /// All aspects, as `script` shows them.
    pub fn describe_all(source: u64) -> String {
        let aspects = [
            ("OP", Self::Operation),
            ("LVL", Self::Level),
            ("SNP", Self::Snoop),
            ("TLB", Self::Tlb),
            ("LCK", Self::Lock),
            ("BLK", Self::Block),
        ];
        aspects.iter().map(|(label, aspect)| format!("|{label} {}", aspect.describe(source))).collect()
    }
}

/// What an instruction did with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// It read.
    Load = 1 << 1,
    /// It wrote.
    Store = 1 << 2,
}

/// Where an access was served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// The first cache.
    L1,
    /// A line that was on its way there.
    FillBuffer,
    /// The second cache.
    L2,
    /// Any cache behind that, or one of another core.
    FarCache,
    /// Of any kind.
    Memory,
    /// A device.
    Io,
    /// Memory that is never cached.
    Uncached,
}

/// A sample's `data_src`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DataSource(pub u64);

impl DataSource {
    /// An instruction may do both.
    pub fn is(self, operation: Operation) -> bool {
        OPERATION.of(self.0) & operation as u64 != 0
    }

    /// Where it hit or missed, by number or else by bit. `None` if the processor does not say.
    pub fn level(self) -> Option<Level> {
        use Level::{FarCache, FillBuffer, Io, L1, L2, Memory, Uncached};
        const BY_BIT: [Level; 11] =
            [L1, FillBuffer, L2, FarCache, Memory, Memory, Memory, FarCache, FarCache, Io, Uncached];
        Some(match LEVEL_NUMBER.of(self.0) {
            1 | 7 => L1,
            2 | 5 => L2,
            3 | 4 | 6 | 11 => FarCache,
            8 => Uncached,
            9 | 13 | 14 => Memory,
            10 => Io,
            12 => FillBuffer,
            _ => *BY_BIT.get((LEVEL.of(self.0) >> 3).trailing_zeros() as usize)?,
        })
    }

    /// Whether it was not found at its level.
    pub fn is_miss(self) -> bool {
        LEVEL.of(self.0) & MISS != 0
    }

    /// Whether its level is on another node, or behind another last cache.
    pub fn is_remote(self) -> bool {
        const REMOTE_LEVELS: u64 = 0xf << 8;
        const SAME_NODE: u64 = 1;
        const L3: u64 = 1 << 6;
        // AMD's driver sets both bits where the cache is on this node, and may be either.
        let has_remote_level = LEVEL.of(self.0) & REMOTE_LEVELS != 0 && LEVEL.of(self.0) & L3 == 0;
        has_remote_level || (REMOTE.is_set_in(self.0) && HOPS.of(self.0) != SAME_NODE)
    }

    /// Whether another core had the line, and had written to it.
    pub fn was_modified_elsewhere(self) -> bool {
        SNOOP.of(self.0) & 0x10 != 0
    }

    /// Whether another core had the line, unchanged.
    pub fn was_shared(self) -> bool {
        SNOOP.of(self.0) & 0x4 != 0
    }

    /// Whether another core's cache gave the line, in whatever state. Arm's cores say only this.
    pub fn is_from_peer(self) -> bool {
        MORE_SNOOP.of(self.0) & 0x2 != 0
    }

    /// Whether it was part of a locked instruction.
    pub fn is_locked(self) -> bool {
        LOCK.of(self.0) & 0x2 != 0
    }

    /// Whether a load waited for the data of an earlier store.
    pub fn was_blocked_by_data(self) -> bool {
        BLOCK.of(self.0) & 0x2 != 0
    }

    /// Whether it waited for the address of one.
    pub fn was_blocked_by_address(self) -> bool {
        BLOCK.of(self.0) & 0x4 != 0
    }
}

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

/// Such as `4K`, as perf shows the size of a page.
pub fn describe_page_size(size: u64) -> String {
    let unit = [(30, 'G'), (20, 'M'), (10, 'K')].into_iter().find(|(shift, _)| size >> shift != 0);
    unit.map_or(NOT_AVAILABLE.to_owned(), |(shift, unit)| format!("{}{unit}", size >> shift))
}

/// Newer kernels give the level by number, older ones by a bit.
fn describe_level(source: u64) -> String {
    #[rustfmt::skip]
    const BY_NUMBER: [&str; 16] = [
        "", "L1", "L2", "L3", "L4", "L2 MHB", "Memory-side Cache", "L0", "Uncached", "CXL", "I/O", "Any cache",
        "LFB/MAB", "RAM", "PMEM", "",
    ];
    #[rustfmt::skip]
    const BY_BIT: [&str; 14] = [
        "", "", "", "L1", "LFB/MAB", "L2", "L3", "Local RAM", "Remote RAM (1 hop)", "Remote RAM (2 hops)",
        "Remote Cache (1 hop)", "Remote Cache (2 hops)", "I/O", "Uncached",
    ];
    const DISTANCES: [&str; 5] = ["", "core, same node ", "node, same socket ", "socket, same board ", "board "];

    let bits = LEVEL.of(source);
    let name = BY_NUMBER[LEVEL_NUMBER.of(source) as usize];
    if name.is_empty() {
        return places_and_outcome(bits, &BY_BIT);
    }
    let remote = if REMOTE.is_set_in(source) { "Remote " } else { "" };
    let distance = DISTANCES.get(HOPS.of(source) as usize).unwrap_or(&"");
    let outcome = if bits & MISS != 0 { "miss" } else { "hit" };
    format!("{remote}{distance}{name} {outcome}")
}

/// Such as `L1 or L2 hit`.
fn places_and_outcome(bits: u64, names: &[&'static str]) -> String {
    let places = names_of(bits, names);
    if places.is_empty() {
        return NOT_AVAILABLE.to_owned();
    }
    let hit = if bits & HIT != 0 { " hit" } else { "" };
    let miss = if bits & MISS != 0 { " miss" } else { "" };
    format!("{}{hit}{miss}", places.join(" or "))
}

/// The names of the bits that are set, leaving out those whose name is empty.
fn names_of(bits: u64, names: &[&'static str]) -> Vec<&'static str> {
    let mut found = Vec::new();
    for (bit, name) in names.iter().enumerate() {
        if bits & (1 << bit) != 0 && !name.is_empty() {
            found.push(*name);
        }
    }
    found
}

fn join(names: &[&str], separator: &str) -> String {
    if names.is_empty() { NOT_AVAILABLE.to_owned() } else { names.join(separator) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_is_remote_by_its_bit_or_by_its_flag() {
        const ANY_CACHE: u64 = 11 << 33;
        let [l3, remote_cache, flag, same_node, other_node] = [1 << 11, 1 << 15, 1 << 37, 1 << 43, 2 << 43];
        let sources = [
            remote_cache,
            ANY_CACHE | flag,
            remote_cache | flag | other_node,
            l3,
            l3 | remote_cache | ANY_CACHE | same_node,
        ];
        assert_eq!(sources.map(|source| DataSource(source).is_remote()), [true, true, true, false, false]);
    }

    #[test]
    fn each_aspect_is_read_from_its_own_bits() {
        assert_eq!(Aspect::describe_all(0), "|OP N/A|LVL N/A|SNP N/A|TLB N/A|LCK No|BLK  N/A");
        assert_eq!(
            Aspect::describe_all(0x2 | 0xa << 5 | 0x10 << 19 | 2 << 24 | 0x1c << 26 | 2 << 38 | 4 << 40),
            "|OP LOAD|LVL L1 hit|SNP HitM or Peer|TLB L1 or L2 miss|LCK Yes|BLK  Addr"
        );
        assert_eq!(Aspect::Level.describe(4 << 5 | 13 << 33 | 1 << 37 | 2 << 43), "Remote node, same socket RAM miss");
    }
}
