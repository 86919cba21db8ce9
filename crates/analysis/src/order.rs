//! Puts records into time order. They arrive as long ordered runs, one for each drain of a ring, so the runs are
//! merged rather than the records sorted.

use oxperf_base::Result;
use oxperf_format::attr::{AttrFlags, SampleType};
use oxperf_format::read::{Chunk, Reader};
use oxperf_format::record::kind;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

/// A recording without rounds has to be held whole to be ordered. Past this much, what is held is let go.
const MOST_HELD_BYTES: usize = 1 << 30;
/// How far time may step back within one ring.
const RING_DISORDER: u64 = 10_000_000;

#[derive(Clone, Copy)]
pub struct Entry {
    /// 0 for a record that is to be taken as it comes.
    pub time: u64,
    pub position: u32,
    pub pid: u32,
    pub tid: u32,
    pub event: u16,
    pub is_sample: bool,
}

pub struct Scanned {
    pub chunk: Chunk,
    pub entries: Vec<Entry>,
}

/// Consecutive entries in time order.
pub struct Run {
    pub scanned: Arc<Scanned>,
    pub range: std::ops::Range<usize>,
}

pub struct Orderer {
    pub reader: Reader,
    /// Leaves the records in the order of the file.
    pub is_unordered: bool,
    /// The time of each run's first entry, its serial number and its slot.
    heap: BinaryHeap<Reverse<(u64, u64, usize)>>,
    slots: Vec<Option<Run>>,
    free_slots: Vec<usize>,
    serial: u64,
    held_bytes: usize,
    /// Nothing earlier than this is still to be read.
    settled: u64,
    /// The latest time in each stream; `None` once it has ended.
    latest: Vec<Option<u64>>,
    latest_at_last_round: u64,
    pub unreadable_records: u64,
}

impl Orderer {
    pub fn new(reader: Reader) -> Self {
        Self {
            latest: vec![Some(0); reader.stream_count()],
            reader,
            is_unordered: false,
            heap: BinaryHeap::new(),
            slots: Vec::new(),
            free_slots: Vec::new(),
            serial: 0,
            held_bytes: 0,
            settled: 0,
            latest_at_last_round: 0,
            unreadable_records: 0,
        }
    }

    /// Up to `most` of the next entries, if they are known without reading more.
    pub fn take(&mut self, most: usize) -> Option<Run> {
        let settled = if self.held_bytes > MOST_HELD_BYTES { u64::MAX } else { self.settled };
        self.heap.peek().filter(|Reverse((time, ..))| *time <= settled)?;
        let Reverse((_, serial, slot)) = self.heap.pop()?;
        let rival = self.heap.peek().map_or((u64::MAX, u64::MAX), |Reverse((time, serial, _))| (*time, *serial));
        let run = self.slots[slot].as_mut()?;
        let entries = &run.scanned.entries[run.range.clone()];
        let count =
            entries.iter().take(most).take_while(|entry| entry.time <= settled && (entry.time, serial) < rival).count();
        let taken = Run { scanned: run.scanned.clone(), range: run.range.start..run.range.start + count };
        run.range.start += count;
        match entries.get(count) {
            Some(next) => self.heap.push(Reverse((next.time, serial, slot))),
            None => {
                if run.range.end == run.scanned.entries.len() {
                    self.held_bytes -= run.scanned.chunk.size();
                }
                self.slots[slot] = None;
                self.free_slots.push(slot);
            }
        }
        Some(taken)
    }

    /// Reads on. `false` when there is nothing left to read or to take.
    pub fn advance(&mut self) -> Result<bool> {
        let behind = self.latest.iter().enumerate().filter_map(|(stream, latest)| Some(((*latest)?, stream))).min();
        let Some((latest, stream)) = behind else { return Ok(false) };
        self.latest[stream] = self.reader.next_chunk(stream)?.map(|chunk| self.scan(chunk, latest));
        match self.latest.iter().flatten().min() {
            None => self.settled = u64::MAX,
            Some(earliest) if self.latest.len() > 1 => self.settled = earliest.saturating_sub(RING_DISORDER),
            Some(_) => {}
        }
        Ok(true)
    }

    fn scan(&mut self, chunk: Chunk, mut latest: u64) -> u64 {
        let metadata = self.reader.metadata();
        let is_timed =
            |attr: &oxperf_format::attr::Attr| attr.samples(SampleType::TIME) && attr.has(AttrFlags::SAMPLE_ID_ALL);
        let is_ordered = !self.is_unordered && metadata.events().first().is_some_and(|event| is_timed(&event.attr));
        let mut entries = Vec::with_capacity(chunk.records().size_hint().0);
        for (position, record) in chunk.records() {
            let is_sample = record.kind == kind::SAMPLE;
            let identity = if record.kind < kind::ATTR { metadata.identify(record) } else { None };
            if is_sample && identity.is_none() {
                self.unreadable_records += 1;
                continue;
            }
            let (event, origin) = identity.unwrap_or_default();
            let mut time = if is_ordered && origin.time.0 != u64::MAX { origin.time.0 } else { 0 };
            latest = latest.max(time);
            if record.kind == kind::FINISHED_ROUND && self.latest.len() == 1 {
                // Every ring has been drained since the last round, so nothing older than that round is left.
                self.settled = std::mem::replace(&mut self.latest_at_last_round, latest);
                time = self.settled;
            }
            entries.push(Entry { time, position, pid: origin.pid.0, tid: origin.tid.0, event: event.0, is_sample });
        }
        self.held_bytes += if entries.is_empty() { 0 } else { chunk.size() };
        let scanned = Arc::new(Scanned { chunk, entries });
        let mut start = 0;
        for run in scanned.entries.chunk_by(|earlier, later| earlier.time <= later.time) {
            let slot = self.free_slots.pop().unwrap_or_else(|| {
                self.slots.push(None);
                self.slots.len() - 1
            });
            self.slots[slot] = Some(Run { scanned: scanned.clone(), range: start..start + run.len() });
            self.heap.push(Reverse((run[0].time, self.serial, slot)));
            self.serial += 1;
            start += run.len();
        }
        latest
    }
}
