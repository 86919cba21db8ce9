//! Reads records from an event's ring.

use crate::sys::{self, Request, RingMemory};
use oxperf_format::record::Record;
use rustix::io::Errno;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

pub struct Ring {
    memory: RingMemory,
    owner: Arc<OwnedFd>,
    /// For an overwriting ring: its head when it was last dumped.
    dumped_head: Option<u64>,
    /// Whether its latest records left no room for more. The kernel tells of a loss only with the next that fits.
    pub was_left_full: bool,
    size: usize,
}

impl Ring {
    pub fn map(owner: Arc<OwnedFd>, pages: usize, overwrites: bool) -> Result<Self, Errno> {
        Ok(Self {
            memory: RingMemory::map(owner.as_fd(), pages, !overwrites)?,
            owner,
            dumped_head: overwrites.then_some(0),
            was_left_full: false,
            size: pages * rustix::param::page_size(),
        })
    }

    /// Makes another event of the same CPU write here.
    pub fn share(&self, event: &OwnedFd) -> Result<(), Errno> {
        sys::event_ioctl(event.as_fd(), Request::SetOutput(self.owner.as_fd()))
    }

    pub fn overwrites(&self) -> bool {
        self.dumped_head.is_some()
    }

    /// Passes on the records that have not been read yet, the oldest first.
    pub fn drain(&mut self, mut each: impl FnMut(Record)) {
        if let Some(dumped_head) = &mut self.dumped_head {
            _ = sys::event_ioctl(self.owner.as_fd(), Request::PauseOutput(true));
            // The head moves down, so the newest record is at the head, and the oldest is partly overwritten.
            let head = self.memory.head();
            let mut bytes = self.memory.snapshot(head);
            _ = sys::event_ioctl(self.owner.as_fd(), Request::PauseOutput(false));
            bytes.truncate(std::mem::replace(dumped_head, head).wrapping_sub(head) as usize);
            return Record::split(&bytes).collect::<Vec<_>>().into_iter().rev().for_each(each);
        }
        self.memory.consume(|first, mut second| {
            let held = first.len() + second.len();
            if held > 0 {
                self.was_left_full = self.size - held < held.min(u16::MAX.into());
            }
            let taken: usize =
                Record::split(first).inspect(|record| each(*record)).map(|record| record.bytes.len()).sum();
            if taken < first.len() {
                // One record wraps around the end. Records are whole words, so its header does not.
                let start = &first[taken..];
                let size = oxperf_format::record::Header::parse(oxperf_format::bytes::Cursor::new(start))
                    .map_or(0, |header| header.size);
                let Some(rest) = second.split_off(..size.saturating_sub(start.len())) else { return };
                Record::first(&[start, rest].concat()).map(&mut each);
            }
            Record::split(second).for_each(each);
        });
    }
}
