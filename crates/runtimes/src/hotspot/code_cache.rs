//! From an address to the blob that is there, while the JVM frees blobs and makes others in their place.

use super::blob::Blob;
use super::fingerprint::TRUSTED_FOR;
use super::layout::{HeapLayout, Layout};
use super::tables::Field;
use crate::Memory;
use oxperf_base::{Address, Nanos};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// The JVM has up to three.
const MOST_HEAPS: u32 = 16;
/// Beyond this, all is forgotten and read anew.
const MOST_CACHED_BYTES: usize = 256 << 20;
/// In a heap's map, this marks a segment that is in no block. Other bytes say how far to go back: 0 at its start.
const FREE_SEGMENT: u8 = 0xff;
/// So much of a map is read at once, and at most so many times for one address.
const MAP_WINDOW: u64 = 1024;
const MOST_WINDOWS: usize = 256;
/// Memory is read at most about this long after a sample.
const LONGEST_DELAY: Nanos = Nanos::from_millis(100);

struct Heap {
    /// All that is reserved for it.
    range: Range<Address>,
    segment_map: Address,
    log2_segment_size: u32,
}

impl Heap {
    fn read(heap: Address, layout: &HeapLayout, memory: &dyn Memory) -> Option<Self> {
        let bound = |space: Field, bound: Field| memory.pointer(bound.within(space.within(heap)));
        Some(Self {
            range: bound(layout.memory, layout.space_start)?..bound(layout.memory, layout.space_end)?,
            segment_map: bound(layout.segment_map, layout.space_start)?,
            log2_segment_size: memory.u32(layout.log2_segment_size.within(heap)).filter(|log2| *log2 < 32)?,
        })
    }

    fn block_at(&self, address: Address, memory: &dyn Memory) -> Option<Address> {
        let mut segment = address.bytes_from(self.range.start) >> self.log2_segment_size;
        for _ in 0..MOST_WINDOWS {
            let first = segment.saturating_sub(MAP_WINDOW);
            let window = memory.bytes(self.segment_map.plus(first), (segment - first) as usize + 1)?;
            while segment >= first {
                match *window.get((segment - first) as usize)? {
                    0 => return Some(self.range.start.plus(segment << self.log2_segment_size)),
                    FREE_SEGMENT => return None,
                    back => segment = segment.checked_sub(back.into())?,
                }
            }
        }
        None
    }
}

struct Cached {
    blob: Arc<Blob>,
    checked_at: Nanos,
    /// Samples before this time may have been in the blob that this one has replaced.
    certain_from: Nanos,
}

/// The blobs that have been read.
pub struct CodeCache {
    heaps: Vec<Heap>,
    by_start: BTreeMap<Address, Cached>,
    cached_bytes: usize,
}

impl CodeCache {
    /// Finds the heaps, which never move.
    pub fn read(layout: &HeapLayout, memory: &dyn Memory) -> Option<Self> {
        let list = memory.pointer(layout.list)?;
        let count = memory.u32(layout.list_length.within(list)).filter(|count| (1..=MOST_HEAPS).contains(count))?;
        let data = memory.pointer(layout.list_data.within(list))?;
        let heap = |index: u64| Heap::read(memory.pointer(data.plus(index * 8))?, layout, memory);
        let heaps = (0..u64::from(count)).map(heap).collect::<Option<_>>()?;
        Some(Self { heaps, by_start: BTreeMap::new(), cached_bytes: 0 })
    }

    /// Whether the JVM may have generated code here.
    pub fn contains(&self, address: Address) -> bool {
        self.heaps.iter().any(|heap| heap.range.contains(&address))
    }

    /// The blob that was at an address at the time `now`, as far as can be told.
    pub fn blob_at(&mut self, address: Address, now: Nanos, layout: &Layout, memory: &dyn Memory) -> Option<Arc<Blob>> {
        let heap = self.heaps.iter().find(|heap| heap.range.contains(&address))?;
        let before = self.by_start.range_mut(..=address).next_back();
        let mut former = None;
        if let Some((_, cached)) = before.filter(|(_, cached)| cached.blob.range.contains(&address)) {
            if now < cached.checked_at + TRUSTED_FOR {
                return Some(cached.blob.clone());
            }
            if !cached.blob.fingerprint.has_changed(memory) {
                cached.checked_at = now;
                return Some(cached.blob.clone());
            }
            former = Some((cached.blob.clone(), cached.checked_at));
        }

        let blob = heap.block_at(address, memory).and_then(|block| Blob::read(block, now, layout, memory));
        let was_there_lately = |(_, checked_at): &(_, Nanos)| now < *checked_at + LONGEST_DELAY;
        let former = former.filter(was_there_lately).map(|(blob, _)| blob);
        let Some(blob) = blob.filter(|blob| blob.range.contains(&address)) else {
            // It has been freed since the sample, and nothing has come after it.
            return former;
        };
        let blob = Arc::new(blob);
        let certain_from = if former.is_some() { now + LONGEST_DELAY } else { Nanos::ZERO };
        self.insert(Cached { blob: blob.clone(), checked_at: now, certain_from });
        Some(blob)
    }

    /// Whether `blob` took the place of another so recently that a sample at the time `now` may have been in either.
    pub fn is_contested(&self, blob: &Blob, now: Nanos) -> bool {
        self.by_start.get(&blob.range.start).is_some_and(|cached| now < cached.certain_from)
    }

    fn insert(&mut self, cached: Cached) {
        let range = &cached.blob.range;
        while let Some((&start, other)) = self.by_start.range(..range.end).next_back()
            && other.blob.range.end > range.start
        {
            self.cached_bytes -= other.blob.cached_bytes();
            self.by_start.remove(&start);
        }
        if self.cached_bytes > MOST_CACHED_BYTES {
            self.by_start.clear();
            self.cached_bytes = 0;
        }
        self.cached_bytes += cached.blob.cached_bytes();
        self.by_start.insert(range.start, cached);
    }
}
