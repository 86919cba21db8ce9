//! The commands on maps.

use super::layout::{MapCreate, MapElement, MapInfo};
use super::{Command, call, describe, number, open, with_room_to_lock};
use rustix::io::{Errno, Result};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// `enum bpf_map_type`
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MapKind {
    Hash = 1,
    Array = 2,
    EventArray = 4,
    PerCpuArray = 6,
    Stacks = 7,
    LruHash = 9,
}

impl MapKind {
    fn from_number(number: u32) -> Option<Self> {
        let all = [Self::Hash, Self::Array, Self::EventArray, Self::PerCpuArray, Self::Stacks, Self::LruHash];
        all.into_iter().find(|kind| *kind as u32 == number)
    }
}

/// A map that knows from the kernel how long its keys and values are, so that no buffer can be too short.
pub struct RawMap {
    descriptor: OwnedFd,
    key_words: usize,
    value_words: usize,
}

impl AsFd for RawMap {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl RawMap {
    /// The sizes are in bytes.
    pub fn create(kind: MapKind, key_size: u32, value_size: u32, max_entries: u32) -> Result<Self> {
        let mut attr = MapCreate { map_type: kind as u32, key_size, value_size, max_entries };
        // SAFETY: `MapCreate` has no pointers.
        Self::new(with_room_to_lock(|| unsafe { open(Command::CreateMap, &mut attr) })?)
    }

    /// Refuses a kind of map whose values have a length that we cannot tell.
    pub fn new(descriptor: OwnedFd) -> Result<Self> {
        let mut info = MapInfo::default();
        // SAFETY: `MapInfo` has no arrays, and ends before those of any other kind of object.
        unsafe { describe(descriptor.as_fd(), &mut info)? };
        let copies = match MapKind::from_number(info.map_type).ok_or(Errno::INVAL)? {
            MapKind::PerCpuArray => cpu_number_limit().ok_or(Errno::NOENT)?,
            _ => 1,
        };
        let words = |size: u32| size.div_ceil(8) as usize;
        Ok(Self { descriptor, key_words: words(info.key_size), value_words: copies * words(info.value_size) })
    }

    fn access(&self, command: Command, key: Option<&[u64]>, value: &mut [u64]) -> Result<()> {
        let needed = match command {
            Command::Delete => 0,
            Command::NextKey => self.key_words,
            _ => self.value_words,
        };
        if key.is_some_and(|key| key.len() != self.key_words) || value.len() != needed {
            return Err(Errno::INVAL);
        }
        let mut attr = MapElement { map_fd: number(self), ..MapElement::default() };
        if let Some(key) = key {
            attr.key = key.as_ptr() as u64;
        }
        if !value.is_empty() {
            attr.value = value.as_mut_ptr() as u64;
        }
        // SAFETY: `key` and `value` have just been found to be as long as the map's.
        unsafe { call(command, &mut attr)? };
        Ok(())
    }

    /// A per-CPU value is those of all possible CPUs, one after another, with no gaps for the numbers that are unused.
    pub fn lookup(&self, key: &[u64], value: &mut Vec<u64>) -> Result<()> {
        value.resize(self.value_words, 0);
        self.access(Command::Lookup, Some(key), value)
    }

    /// Adds an entry or replaces it.
    pub fn update(&self, key: &[u64], value: &[u64]) -> Result<()> {
        self.access(Command::Update, Some(key), &mut value.to_vec())
    }

    /// Removes an entry.
    pub fn delete(&self, key: &[u64]) -> Result<()> {
        self.access(Command::Delete, Some(key), &mut [])
    }

    /// The key after `key`, or without one the first.
    pub fn next_key(&self, key: Option<&[u64]>) -> Option<Vec<u64>> {
        let mut next = vec![0; self.key_words];
        self.access(Command::NextKey, key, &mut next).ok()?;
        Some(next)
    }
}

/// No fewer than the CPUs that a per-CPU map has values for. The length of a buffer that the kernel fills depends on
/// it, so it comes from the real `/sys`, whatever `SYSFS_PATH` says.
fn cpu_number_limit() -> Option<usize> {
    let list = std::fs::read_to_string("/sys/devices/system/cpu/possible").ok()?;
    Some(list.trim().rsplit(['-', ',']).next()?.parse::<usize>().ok()? + 1)
}
