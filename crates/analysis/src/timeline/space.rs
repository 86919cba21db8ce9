//! An address space at one moment. Copies share all that they have in common.

use crate::module::Module;
use std::sync::Arc;

/// Bounds what a change has to copy while an older state is still in use.
const LARGEST_BLOCK: usize = 64;

#[derive(Clone)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    /// The module's offset at `start`.
    pub offset: u64,
    pub is_code: bool,
    pub module: Arc<Module>,
}

impl Mapping {
    pub fn offset_of(&self, address: u64) -> u64 {
        self.offset.wrapping_add(address.wrapping_sub(self.start))
    }
}

#[derive(Clone, Default)]
pub struct Space {
    /// Differs between any two states that differ; 0 for an empty one.
    pub version: u32,
    /// Ordered, never empty, and without overlaps.
    blocks: Arc<Vec<Arc<Vec<Mapping>>>>,
}

impl Space {
    pub fn find(&self, address: u64) -> Option<&Mapping> {
        let block = self.blocks[..self.blocks.partition_point(|block| block[0].start <= address)].last()?;
        block[..block.partition_point(|mapping| mapping.start <= address)]
            .last()
            .filter(|mapping| address < mapping.end)
    }

    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        self.blocks.iter().flat_map(|block| block.iter())
    }

    /// Puts `mapping`, or nothing, in the place of whatever is between `start` and `end`.
    pub(super) fn replace(&mut self, start: u64, end: u64, mapping: Option<Mapping>, version: u32) {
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
            return drop(Arc::make_mut(block).splice(touched, changed));
        }
        let merged = around(blocks[first..last].iter().flat_map(|block| block.iter()), start, end, mapping);
        let size = merged.len().div_ceil(merged.len().div_ceil(LARGEST_BLOCK).max(1)).max(1);
        blocks.splice(first..last, merged.chunks(size).map(|block| Arc::new(block.to_vec())));
    }
}

/// What is left of `old` outside a range, with `mapping` in between.
fn around<'a>(
    old: impl Iterator<Item = &'a Mapping> + Clone,
    start: u64,
    end: u64,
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
