//! Maps, through which programs and we share data. Each lives only as long as its descriptor.

use crate::refusal::refusal;
use crate::sys::{MapKind, RawMap};
use oxperf_base::Result;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

/// The size of the key of an array.
const INDEX_SIZE: usize = 4;

/// Keys and values are words.
pub struct Map(RawMap);

impl AsFd for Map {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Map {
    fn create(kind: MapKind, key_size: usize, value_size: usize, entries: usize) -> Result<Self> {
        let created = RawMap::create(kind, key_size as u32, value_size as u32, entries as u32);
        created.map(Self).map_err(|error| refusal("make a BPF map", error))
    }

    /// One that another process has made. `None` if it is of a kind that we do not know.
    pub fn from_descriptor(descriptor: OwnedFd) -> Option<Self> {
        RawMap::new(descriptor).ok().map(Self)
    }

    /// When it is full, it takes no new key.
    pub fn hash(key_words: usize, value_words: usize, entries: usize) -> Result<Self> {
        Self::create(MapKind::Hash, 8 * key_words, 8 * value_words, entries)
    }

    /// When it is full, a new entry takes the place of the least recently used.
    pub fn lru_hash(key_words: usize, value_words: usize, entries: usize) -> Result<Self> {
        Self::create(MapKind::LruHash, 8 * key_words, 8 * value_words, entries)
    }

    /// Every entry is there from the start, filled with zeros.
    pub fn array(value_words: usize, entries: usize) -> Result<Self> {
        Self::create(MapKind::Array, INDEX_SIZE, 8 * value_words, entries)
    }

    /// An array of which each CPU has a copy.
    pub fn per_cpu(value_words: usize, entries: usize) -> Result<Self> {
        Self::create(MapKind::PerCpuArray, INDEX_SIZE, 8 * value_words, entries)
    }

    /// An array of perf events, for programs to read or to write to.
    pub fn of_events(entries: usize) -> Result<Self> {
        Self::create(MapKind::EventArray, INDEX_SIZE, size_of::<std::os::fd::RawFd>(), entries)
    }

    /// Stacks of up to `depth` frames, by the id that the kernel gives each.
    pub fn of_stacks(depth: usize, entries: usize) -> Result<Self> {
        Self::create(MapKind::Stacks, INDEX_SIZE, 8 * depth, entries)
    }

    /// Empty if there is no such key.
    pub fn get(&self, key: &[u64]) -> Vec<u64> {
        let mut value = Vec::new();
        if self.get_into(key, &mut value) { value } else { Vec::new() }
    }

    /// Like [`Self::get`], into a buffer that is used again. Says whether there is such a key.
    pub fn get_into(&self, key: &[u64], value: &mut Vec<u64>) -> bool {
        self.0.lookup(key, value).is_ok()
    }

    /// Adds an entry or replaces it.
    pub fn set(&self, key: &[u64], value: &[u64]) -> Result<()> {
        self.0.update(key, value).map_err(|error| refusal("change a BPF map", error))
    }

    /// Puts an event into a map of [`Self::of_events`].
    pub fn set_event(&self, index: usize, event: BorrowedFd) -> Result<()> {
        self.set(&[index as u64], &[event.as_raw_fd() as u64])
    }

    /// Removes an entry, if it is there.
    pub fn remove(&self, key: &[u64]) {
        _ = self.0.delete(key);
    }

    /// In no particular order.
    pub fn keys(&self) -> Vec<Vec<u64>> {
        std::iter::successors(self.0.next_key(None), |key| self.0.next_key(Some(key))).collect()
    }

    /// The sum of a one-word entry over all CPUs.
    pub fn total(&self, index: u64) -> u64 {
        self.get(&[index]).iter().sum()
    }
}
