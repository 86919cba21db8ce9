//! Hands records from the thread that drains the rings to one that analyses them, within a bound on memory.

use oxperf_analysis::{Analysis, Options};
use oxperf_base::{Ledger, Loss};
use oxperf_format::losses::BACKLOG_ID;
use oxperf_format::metadata::{EventIndex, Metadata};
use oxperf_format::read::Reader;
use oxperf_format::record::{self, Record, kind};
use oxperf_format::sample::{Origin, Sample};
use oxperf_format::sideband::Sideband;
use oxperf_symbols::Finder;
use oxperf_symbols::cache::Cache;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};

/// How many bytes may be waiting to be read.
#[derive(Clone, Copy, Debug)]
pub(super) struct BacklogLimits {
    /// Past this, samples lose their snapshots.
    pub with_snapshots: usize,
    /// Past this, samples are dropped. Other records never are, since all later names depend on them.
    pub with_samples: usize,
}

impl Default for BacklogLimits {
    fn default() -> Self {
        Self { with_snapshots: 256 << 20, with_samples: 384 << 20 }
    }
}

/// The analysis has ended, and takes no more records.
#[derive(Debug)]
pub(super) struct Closed;

/// The recorder's end of a recording that is analysed as it is made.
pub(super) struct Handover {
    metadata: Metadata,
    limits: BacklogLimits,
    unread: Sender<Vec<u8>>,
    /// Buffers that have been read, whose memory is used again.
    spares: Receiver<Vec<u8>>,
    /// The bytes in the unread buffers.
    backlog: Arc<AtomicUsize>,
    /// The losses that no record tells of.
    ledger: Ledger,
}

impl Handover {
    /// Also gives the other end, which looks for files in `cache` too.
    pub fn new(metadata: &Metadata, cache: Option<Cache>, limits: BacklogLimits) -> (Self, Analysis) {
        Self::with_finder(metadata, Finder { cache, ..Finder::from_environment() }, limits)
    }

    /// The same, where that has more places to look in.
    pub fn with_finder(metadata: &Metadata, finder: Finder, limits: BacklogLimits) -> (Self, Analysis) {
        let (send_unread, unread) = channel::<Vec<u8>>();
        let (send_spare, spares) = channel();
        let backlog = Arc::new(AtomicUsize::new(0));
        let handover = Self {
            metadata: metadata.clone(),
            limits,
            unread: send_unread,
            spares,
            backlog: backlog.clone(),
            ledger: Ledger::default(),
        };
        let exchange = move |mut spare: Vec<u8>| {
            if spare.capacity() > 0 {
                spare.clear();
                _ = send_spare.send(spare);
            }
            let records = unread.recv().ok()?;
            backlog.fetch_sub(records.len(), Ordering::Relaxed);
            Some(records)
        };
        // Whatever works on a live run must keep up, so it never waits for a server.
        let finder = Arc::new(finder.offline());
        let reader = Reader::live(metadata.clone(), Box::new(exchange));
        (handover, Analysis::new(reader, Options { finder, threads: 1, is_live: true, ..Options::default() }))
    }

    /// The bytes that are waiting to be read.
    pub fn backlog(&self) -> usize {
        self.backlog.load(Ordering::Relaxed)
    }

    fn spare_buffer(&self) -> Vec<u8> {
        self.spares.try_recv().unwrap_or_default()
    }

    pub fn write(&mut self, records: &[u8]) -> Result<(), Closed> {
        let mut buffer = self.spare_buffer();
        buffer.extend_from_slice(records);
        self.send(buffer)
    }

    /// Takes the records of one drain of every ring, and leaves an empty buffer.
    pub fn write_round(&mut self, records: &mut Vec<u8>) -> Result<(), Closed> {
        record::append(records, kind::FINISHED_ROUND, 0, |_| {});
        self.take(records)
    }

    /// Takes some records, and leaves an empty buffer.
    pub fn take(&mut self, records: &mut Vec<u8>) -> Result<(), Closed> {
        let taken = std::mem::replace(records, self.spare_buffer());
        self.send(taken)
    }

    fn send(&mut self, mut records: Vec<u8>) -> Result<(), Closed> {
        let backlog = self.backlog();
        if backlog + records.len() > self.limits.with_snapshots {
            records = self.fit_into_limits(&records, backlog);
        }
        self.backlog.fetch_add(records.len(), Ordering::Relaxed);
        self.unread.send(records).map_err(|_| Closed)
    }

    fn fit_into_limits(&mut self, records: &[u8], backlog: usize) -> Vec<u8> {
        let mut kept = Vec::new();
        let mut dropped_samples = 0;
        let dropped_snapshots = Cell::new(0);
        let drop_snapshot = |sample: &Sample| {
            dropped_snapshots.update(|count| count + u64::from(!sample.user_stack.is_empty()));
            0
        };
        for record in Record::split(records) {
            let behind = backlog + kept.len();
            if record.kind != kind::SAMPLE || behind <= self.limits.with_snapshots {
                kept.extend_from_slice(record.bytes);
            } else if behind <= self.limits.with_samples {
                self.metadata.append_trimmed(record, &drop_snapshot, &mut kept);
            } else {
                dropped_samples += 1;
            }
        }
        self.ledger.enter(Loss::SnapshotDropped, dropped_snapshots.get());
        // A record reaches the ledger of every reader, even if we are killed before the header is finished.
        if dropped_samples > 0 {
            let attr = &self.metadata.event(EventIndex::FIRST).attr;
            Sideband::Lost { id: BACKLOG_ID, count: dropped_samples }.append(0, attr, Origin::default(), &mut kept);
        }
        kept
    }

    /// Ends the recording for its reader, and gives the losses that no record tells of.
    pub fn close(self) -> Ledger {
        self.ledger
    }
}
