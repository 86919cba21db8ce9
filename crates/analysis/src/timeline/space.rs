//! An address space at one moment. Copies share all that they have in common.

use crate::code::{Module, ModuleOffset};
use oxperf_base::Address;
use std::sync::Arc;

/// Bounds what a change has to copy while an older state is still in use.
const LARGEST_BLOCK: usize = 64;

/// A range of addresses, and what is there.
#[derive(Clone)]
pub struct Mapping {
    /// Its first address.
    pub start: Address,
    /// The first address after it.
    pub end: Address,
    /// The module's offset at `start`.
    pub offset: ModuleOffset,
    /// Whether it may be executed.
    pub is_code: bool,
    /// If other processes that map the same see what is written there.
    pub shared: Option<Arc<SharedMemory>>,
    /// What is mapped.
    pub module: Arc<Module>,
}

/// A file or a segment that is mapped shared.
pub struct SharedMemory {
    /// Its device and its inode.
    pub object: [u64; 2],
    /// Takes an address of the mapping to an offset of the object. It wraps around.
    pub bias: u64,
}

impl Mapping {
    /// The module's offset at one of its addresses.
    #[inline]
    pub fn offset_of(&self, address: Address) -> ModuleOffset {
        self.offset.plus(address.bytes_from(self.start))
    }
}

/// The mappings of a process, or of the kernel. It is cheap to clone.
#[derive(Clone, Default)]
pub struct Space {
    /// Differs between any two states that differ; 0 for an empty one.
    pub version: u32,
    /// Ordered, never empty, and without overlaps.
    blocks: Arc<Vec<Arc<Vec<Mapping>>>>,
}

impl Space {
    /// The mapping that an address is in.
    pub fn find(&self, address: Address) -> Option<&Mapping> {
        let block = self.blocks[..self.blocks.partition_point(|block| block[0].start <= address)].last()?;
        block[..block.partition_point(|mapping| mapping.start <= address)]
            .last()
            .filter(|mapping| address < mapping.end)
    }

    /// All of them, by address.
    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        self.blocks.iter().flat_map(|block| block.iter())
    }

    #[cfg(test)]
    pub(super) fn block_sizes(&self) -> impl Iterator<Item = usize> {
        self.blocks.iter().map(|block| block.len())
    }

    /// Puts `mapping`, or nothing, in the place of whatever is between `start` and `end`.
    pub(super) fn replace(&mut self, start: Address, end: Address, mapping: Option<Mapping>, version: u32) {
        if start >= end {
            return;
        }
        self.version = version;
        let blocks = Arc::make_mut(&mut self.blocks);
        let first = blocks.partition_point(|block| block[0].start <= start).saturating_sub(1);
        let last = blocks.partition_point(|block| block[0].start < end).max(first + 1).min(blocks.len());
        // Most changes stay within one block, and touch little of it.
        if let (Some(_), [block]) = (&mapping, &mut blocks[first..last])
            && block.len() + 2 <= LARGEST_BLOCK
        {
            let touched = block.partition_point(|old| old.end <= start)..block.partition_point(|old| old.start < end);
            let changed = around(block[touched.clone()].iter(), start, end, mapping);
            Arc::make_mut(block).splice(touched, changed);
            return;
        }
        let merged = around(blocks[first..last].iter().flat_map(|block| block.iter()), start, end, mapping);
        let block_count = merged.len().div_ceil(LARGEST_BLOCK).max(1);
        let size = merged.len().div_ceil(block_count).max(1);
        blocks.splice(first..last, merged.chunks(size).map(|block| Arc::new(block.to_vec())));
    }
}

/// What is left of `old` outside a range, with `mapping` in between.
fn around<'a>(
    old: impl Iterator<Item = &'a Mapping> + Clone,
    start: Address,
    end: Address,
    mapping: Option<Mapping>,
) -> Vec<Mapping> {
    let before =
        old.clone().filter(|old| old.start < start).map(|old| Mapping { end: old.end.min(start), ..old.clone() });
    let after = old.filter(|old| old.end > end).map(|old| {
        let start = old.start.max(end);
        Mapping { start, offset: old.offset_of(start), ..old.clone() }
    });
    before.chain(mapping).chain(after).collect()
}
