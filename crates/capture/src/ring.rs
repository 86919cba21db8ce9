//! Reads records from an event's ring.

use crate::host::{EventCommand, Kernel};
use crate::sys::RingMemory;
use oxperf_format::bytes::Cursor;
use oxperf_format::record::{Header, Record};
use rustix::io::Errno;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The buffer into which the kernel writes the records of one CPU's events.
pub struct Ring {
    kernel: Kernel,
    memory: Arc<Mutex<RingMemory>>,
    owner: Arc<OwnedFd>,
    /// For an overwriting ring: its head when it was last dumped.
    dumped_head: Option<u64>,
    /// Whether its latest records left no room for more. The kernel tells of a loss only with the next that fits.
    pub was_left_full: bool,
}

/// A second reader of a ring, on another thread, that takes nothing out of it.
#[derive(Clone)]
pub struct RingPeeker(Arc<Mutex<RingMemory>>);

impl RingPeeker {
    /// Passes on the records that have come since the last time. The ring cannot be drained meanwhile.
    pub fn peek(&self, each: impl FnMut(Record)) {
        lock(&self.0).peek(|before_end, after_wrap| split_records(before_end, after_wrap, each));
    }

    /// Until the next peek, the ring has all its room.
    pub fn pause(&self) {
        lock(&self.0).stop_peeking();
    }
}

fn lock(memory: &Mutex<RingMemory>) -> MutexGuard<'_, RingMemory> {
    memory.lock().unwrap_or_else(PoisonError::into_inner)
}

fn split_records(before_end: &[u8], mut after_wrap: &[u8], mut each: impl FnMut(Record)) {
    let mut rest = before_end;
    while let Some(record) = Record::first(rest) {
        rest = &rest[record.bytes.len()..];
        each(record);
    }
    if !rest.is_empty() {
        // One record wraps around the end. Records are whole words, so its header does not.
        let record_size = Header::parse(Cursor::new(rest)).map_or(0, |header| header.size);
        let Some(end) = after_wrap.split_off(..record_size.saturating_sub(rest.len())) else { return };
        if let Some(record) = Record::first(&[rest, end].concat()) {
            each(record);
        }
    }
    for record in Record::split(after_wrap) {
        each(record);
    }
}

impl Ring {
    pub fn map(kernel: &Kernel, owner: Arc<OwnedFd>, pages: usize, overwrites: bool) -> Result<Self, Errno> {
        Ok(Self {
            kernel: kernel.clone(),
            memory: Arc::new(Mutex::new(RingMemory::map(owner.as_fd(), pages, !overwrites)?)),
            owner,
            dumped_head: overwrites.then_some(0),
            was_left_full: false,
        })
    }

    /// Makes another event of the same CPU write here.
    pub fn share(&self, event: &OwnedFd) -> Result<(), Errno> {
        self.kernel.control(event.as_fd(), EventCommand::SetOutput(self.owner.as_fd()))
    }

    /// Meanwhile the kernel drops what would be written.
    pub fn pause(&self, is_paused: bool) {
        _ = self.kernel.control(self.owner.as_fd(), EventCommand::PauseOutput(is_paused));
    }

    /// `None` for a ring that overwrites.
    pub fn peeker(&self) -> Option<RingPeeker> {
        (!self.overwrites()).then(|| RingPeeker(self.memory.clone()))
    }

    pub fn overwrites(&self) -> bool {
        self.dumped_head.is_some()
    }

    /// Passes on the records that have not been read yet, the oldest first.
    pub fn drain(&mut self, mut each: impl FnMut(Record)) {
        if let Some(dumped_head) = self.dumped_head {
            return self.dump(dumped_head, each);
        }
        let mut memory = lock(&self.memory);
        let size = memory.size();
        memory.consume(|before_end, after_wrap| {
            let held = before_end.len() + after_wrap.len();
            if held > 0 {
                let largest_record = held.min(u16::MAX.into());
                self.was_left_full = size - held < largest_record;
            }
            split_records(before_end, after_wrap, &mut each);
        });
    }

    /// In an overwriting ring the head moves down, so the newest record is at the head, and the oldest is partly
    /// overwritten.
    fn dump(&mut self, dumped_head: u64, mut each: impl FnMut(Record)) {
        self.pause(true);
        let head = lock(&self.memory).head();
        let mut bytes = lock(&self.memory).snapshot(head);
        self.pause(false);
        self.dumped_head = Some(head);
        bytes.truncate(dumped_head.wrapping_sub(head) as usize);
        let newest_first: Vec<Record> = Record::split(&bytes).collect();
        for record in newest_first.into_iter().rev() {
            each(record);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::OpenRequest;
    use crate::open::simulated::{RING_PAGES, Simulation};
    use oxperf_format::attr::Attr;
    use oxperf_format::record::{self, kind};

    fn simulated_ring() -> (Arc<Simulation>, Ring) {
        let simulation = Simulation::new(|_| None);
        let kernel = simulation.host().kernel;
        let event = kernel.open(&OpenRequest::on_calling_thread(Attr::default())).unwrap();
        (simulation, Ring::map(&kernel, Arc::new(event), RING_PAGES, false).unwrap())
    }

    fn record_of(size: usize, fill: u8) -> Vec<u8> {
        let mut bytes = Vec::new();
        record::append(&mut bytes, kind::SAMPLE, 0, |out| out.resize(size, fill));
        bytes
    }

    fn drained(ring: &mut Ring) -> Vec<Vec<u8>> {
        let mut records = Vec::new();
        ring.drain(|record| records.push(record.bytes.to_vec()));
        records
    }

    #[test]
    fn records_come_once_and_whole_wherever_they_wrap() {
        let (simulation, mut ring) = simulated_ring();
        for round in 0..100 {
            let written = [record_of(8 + 8 * round, round as u8), record_of(200, !round as u8)];
            simulation.events().last(|_| true).write(&written.concat());
            assert_eq!(drained(&mut ring), written);
        }
        assert!(drained(&mut ring).is_empty());
    }

    #[test]
    fn a_peeker_sees_each_record_once_even_after_it_was_drained_unless_it_is_far_behind() {
        let (simulation, mut ring) = simulated_ring();
        let peeker = ring.peeker().unwrap();
        let peeked = || {
            let mut fills = Vec::new();
            peeker.peek(|record| fills.push(record.body()[0]));
            fills
        };
        let write = |size, fill| simulation.events().last(|_| true).write(&record_of(size, fill));
        write(64, 1);
        assert_eq!(peeked(), [1]);
        write(64, 2);
        assert_eq!(drained(&mut ring).len(), 2);
        write(64, 3);
        assert_eq!(peeked(), [2, 3]);
        write(RING_PAGES * rustix::param::page_size() / 2, 4);
        assert_eq!(drained(&mut ring).len(), 2);
        write(64, 5);
        assert_eq!(peeked(), [5]);
    }

    #[test]
    fn a_ring_counts_as_left_full_until_more_has_fitted() {
        let (simulation, mut ring) = simulated_ring();
        let size = RING_PAGES * rustix::param::page_size();
        simulation.events().last(|_| true).write(&record_of(size / 4, 1).repeat(3));
        drained(&mut ring);
        drained(&mut ring);
        assert!(ring.was_left_full);
        simulation.events().last(|_| true).write(&record_of(64, 2));
        drained(&mut ring);
        assert!(!ring.was_left_full);
    }
}
