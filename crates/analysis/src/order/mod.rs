//! Puts records into time order. They arrive as long ordered runs, one for each drain of a ring, so the runs are
//! merged rather than the records sorted.

use crate::source::{Entry, Scanned, Source};
use oxperf_base::{Ledger, Loss, Nanos, Result};
use oxperf_format::record::kind;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;
use std::sync::Arc;

/// Without rounds, nothing can be passed on before the end. Past this much, a file's runs are read again in their turn.
const HELD_BYTES_WITHOUT_ROUNDS: usize = 32 << 20;
/// The same with rounds, which are large on a large machine.
const HELD_BYTES_WITH_ROUNDS: usize = 512 << 20;
/// What cannot be read again has to be held. Past this much, the earliest is passed on, although earlier may come.
const MOST_HELD_BYTES: usize = 1 << 30;
/// Compression must not let a small file reach that. It may hold this much, and [`MOST_GROWTH`] times what was read.
const ALWAYS_HELD_BYTES: u64 = 128 << 20;
const MOST_GROWTH: u64 = 1024;

/// Consecutive entries of one chunk, in time order.
pub(crate) struct Run {
    pub scanned: Arc<Scanned>,
    range: Range<usize>,
}

impl Run {
    #[inline]
    pub fn entries(&self) -> &[Entry] {
        &self.scanned.entries[self.range.clone()]
    }
}

/// A run that waits for its turn.
enum HeldRun {
    InMemory {
        run: Run,
        /// The size of its chunk, which only the held runs of that chunk share.
        chunk_size: Arc<usize>,
    },
    /// By its offsets.
    InFile(Range<u64>),
}

/// What a run takes while it is in the file.
const PLACE_SIZE: usize = size_of::<Option<HeldRun>>() + size_of::<Head>();

/// An entry's place in the order. Of two with one time, that of the run that was read first comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    time: Nanos,
    run_serial: u64,
}

impl Rank {
    const LAST: Self = Self { time: Nanos::MAX, run_serial: u64::MAX };
}

/// The first entry of a run that is held.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    rank: Rank,
    slot: usize,
}

/// Holds records back until nothing earlier can come.
pub(crate) struct Orderer {
    pub source: Source,
    /// The records that came after later ones had been passed on for want of room.
    pub ledger: Ledger,
    heads: BinaryHeap<Reverse<Head>>,
    slots: Vec<Option<HeldRun>>,
    free_slots: Vec<usize>,
    runs_read: u64,
    held_bytes: usize,
    most_held_bytes: usize,
    held_bytes_without_rounds: usize,
    /// The latest time that was passed on for want of room.
    passed_on_until: Nanos,
    /// The bytes that the size of what has been read so far allows to be held.
    allowed_by_size: u64,
}

impl Orderer {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            ledger: Ledger::default(),
            heads: BinaryHeap::new(),
            slots: Vec::new(),
            free_slots: Vec::new(),
            runs_read: 0,
            held_bytes: 0,
            most_held_bytes: MOST_HELD_BYTES,
            held_bytes_without_rounds: HELD_BYTES_WITHOUT_ROUNDS,
            passed_on_until: Nanos::ZERO,
            allowed_by_size: u64::MAX,
        }
    }

    /// Up to `most` of the next entries, if they are known without reading more.
    pub fn take(&mut self, most: usize) -> Result<Option<Run>> {
        let holds_too_much = self.held_bytes > self.most_held_bytes || self.held_bytes as u64 > self.allowed_by_size;
        let until = if holds_too_much { Nanos::MAX } else { self.source.settled() };
        let first = self.heads.peek_mut().filter(|first| first.0.rank.time <= until);
        let Some(Reverse(Head { rank, slot })) = first.map(PeekMut::pop) else { return Ok(None) };
        let next_of_others = self.heads.peek().map_or(Rank::LAST, |Reverse(head)| head.rank);
        self.bring_into_memory(slot, rank.time)?;
        let Some(HeldRun::InMemory { run, .. }) = &mut self.slots[slot] else { return Ok(None) };
        let rank_of = |entry: &Entry| Rank { time: entry.time, ..rank };
        let entries = &run.entries()[..most.min(run.range.len())];
        let is_next = |entry: &Entry| entry.time <= until && rank_of(entry) < next_of_others;
        // Either rings alternate, or one has it all.
        let count = if entries.last().is_some_and(is_next) {
            entries.len()
        } else {
            entries.iter().take_while(|entry| is_next(entry)).count()
        };
        let taken = Run { scanned: run.scanned.clone(), range: run.range.start..run.range.start + count };
        run.range.start += count;
        match run.entries().first() {
            Some(next) => self.heads.push(Reverse(Head { rank: rank_of(next), slot })),
            None => self.free(slot),
        }
        if holds_too_much && let Some(last) = taken.entries().last() {
            self.passed_on_until = self.passed_on_until.max(last.time);
        }
        Ok(Some(taken))
    }

    /// `time` is that of the run's first entry.
    fn bring_into_memory(&mut self, slot: usize, time: Nanos) -> Result<()> {
        let Some(HeldRun::InFile(offsets)) = &self.slots[slot] else { return Ok(()) };
        let mut scanned = self.source.read_again(offsets.clone())?;
        // The end of a round has no time of its own.
        scanned.entries[0].time = time;
        let chunk_size = Arc::new(scanned.chunk.memory());
        self.held_bytes = self.held_bytes - PLACE_SIZE + *chunk_size;
        let run = Run { range: 0..scanned.entries.len(), scanned: Arc::new(scanned) };
        self.slots[slot] = Some(HeldRun::InMemory { run, chunk_size });
        Ok(())
    }

    /// A chunk counts as held until all its runs are taken, in whatever order.
    fn free(&mut self, slot: usize) {
        if let Some(HeldRun::InMemory { chunk_size, .. }) = self.slots[slot].take() {
            self.held_bytes -= Arc::into_inner(chunk_size).unwrap_or(0);
        }
        self.free_slots.push(slot);
    }

    /// Reads on. `false` when there is nothing left to read.
    pub fn advance(&mut self) -> Result<bool> {
        if self.source.has_ended() {
            return Ok(false);
        }
        if let Some(scanned) = self.source.read()?
            && !scanned.entries.is_empty()
        {
            self.hold(Arc::new(scanned));
        }
        if let Some(read) = self.source.reader.stored_bytes_read() {
            self.allowed_by_size = read.saturating_mul(MOST_GROWTH).saturating_add(ALWAYS_HELD_BYTES);
        }
        Ok(true)
    }

    fn hold(&mut self, scanned: Arc<Scanned>) {
        self.count_late(&scanned);
        let Scanned { chunk, entries, run_starts, .. } = &*scanned;
        let room = if self.source.has_met_rounds() { HELD_BYTES_WITH_ROUNDS } else { self.held_bytes_without_rounds };
        let stays_in_file = scanned.is_block && self.held_bytes > room;
        let chunk_size = Arc::new(chunk.memory());
        self.held_bytes += if stays_in_file { PLACE_SIZE * run_starts.len() } else { *chunk_size };
        let ends = run_starts.iter().skip(1).copied().chain([entries.len()]);
        for (start, end) in run_starts.iter().copied().zip(ends) {
            let (first, last) = (entries[start], entries[end - 1]);
            let run = if stays_in_file {
                HeldRun::InFile(chunk.file_offset(first.position)..chunk.file_range(last.position).end)
            } else {
                let run = Run { scanned: scanned.clone(), range: start..end };
                HeldRun::InMemory { run, chunk_size: chunk_size.clone() }
            };
            let slot = self.free_slots.pop().unwrap_or(self.slots.len());
            if slot == self.slots.len() {
                self.slots.push(None);
            }
            self.slots[slot] = Some(run);
            self.heads.push(Reverse(Head { rank: Rank { time: first.time, run_serial: self.runs_read }, slot }));
            self.runs_read += 1;
        }
    }

    fn count_late(&mut self, Scanned { chunk, entries, .. }: &Scanned) {
        if self.passed_on_until == Nanos::ZERO {
            return;
        }
        let has_time = |entry: &&Entry| entry.time != Nanos::ZERO && chunk.record(entry.position).kind < kind::ATTR;
        let late = entries.iter().filter(|entry| entry.time < self.passed_on_until).filter(has_time).count();
        self.ledger.enter(Loss::NotOrdered, late as u64);
    }
}

#[cfg(test)]
mod tests;
