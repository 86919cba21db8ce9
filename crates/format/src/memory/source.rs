//! What a `data_src` tells of contention between cores.

use super::fields::{BLOCK, HOPS, LEVEL, LEVEL_NUMBER, LOCK, MISS, MORE_SNOOP, OPERATION, REMOTE, SNOOP};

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
}
