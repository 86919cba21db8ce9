//! Lets the engine read a recording while it is being made, on a thread other than the one that drains the rings.

use super::Rewrite;
use super::roots::Roots;
use crate::store::{Settings, Store, Witness};
use oxperf_analysis::{Analysis, Options};
use oxperf_base::{Error, Result};
use oxperf_format::metadata::Metadata;
use oxperf_format::read::Reader;
use oxperf_format::record::{self, Record, kind};
use oxperf_format::sample::Sample;
use oxperf_format::sideband::Sideband;
use oxperf_format::write::{Destination, Sink, Stored};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

/// Past this much unread data samples lose their snapshots, and past half as much again they are lost, rather than the
/// recorder its bound on memory.
const MOST_BACKLOG: usize = 256 << 20;

/// The recorder's end of a recording that is analysed as it is made. Dropping it ends the recording.
pub struct Tap {
    metadata: Metadata,
    buffers: Sender<Vec<u8>>,
    /// Buffers that have been read, whose memory is used again.
    spares: Receiver<Vec<u8>>,
    backlog: Arc<AtomicUsize>,
}

/// The other end has gone.
pub struct Closed;

impl Tap {
    pub fn new(metadata: &Metadata, options: Options) -> (Self, Analysis) {
        let ((buffers, unread), (returned, spares)) = (channel::<Vec<u8>>(), channel());
        let backlog = Arc::new(AtomicUsize::new(0));
        let tap = Self { metadata: metadata.clone(), buffers, spares, backlog: backlog.clone() };
        let exchange = move |mut spare: Vec<u8>| {
            spare.clear();
            if spare.capacity() > 0 {
                _ = returned.send(spare);
            }
            unread.recv().ok().inspect(|records| _ = backlog.fetch_sub(records.len(), Ordering::Relaxed))
        };
        (tap, Analysis::new(Reader::live(metadata.clone(), Box::new(exchange)), Options { is_live: true, ..options }))
    }

    pub fn write(&mut self, records: &[u8]) -> Result<(), Closed> {
        let mut buffer = self.spares.try_recv().unwrap_or_default();
        buffer.extend_from_slice(records);
        self.send(buffer)
    }

    /// Takes the records of one drain of every ring, and leaves an empty buffer.
    pub fn write_round(&mut self, records: &mut Vec<u8>) -> Result<(), Closed> {
        record::append(records, kind::FINISHED_ROUND, 0, |_| {});
        self.send(std::mem::replace(records, self.spares.try_recv().unwrap_or_default()))
    }

    fn send(&mut self, mut records: Vec<u8>) -> Result<(), Closed> {
        let backlog = self.backlog.load(Ordering::Relaxed);
        if backlog + records.len() > MOST_BACKLOG {
            records = self.lightened(&records, backlog);
        }
        self.backlog.fetch_add(records.len(), Ordering::Relaxed);
        self.buffers.send(records).map_err(|_| Closed)
    }

    fn lightened(&self, records: &[u8], backlog: usize) -> Vec<u8> {
        let (mut lighter, mut lost) = (Vec::new(), 0);
        for record in Record::split(records) {
            let behind = backlog + lighter.len();
            if record.kind == kind::SAMPLE && behind > MOST_BACKLOG * 3 / 2 {
                lost += 1
            } else {
                self.metadata.append_trimmed(
                    record,
                    &|_| if behind > MOST_BACKLOG { 0 } else { usize::MAX },
                    &mut lighter,
                )
            }
        }
        if lost > 0 {
            let attr = &self.metadata.events()[0].attr;
            Sideband::Lost { id: 0, count: lost }.append(0, attr, Default::default(), &mut lighter);
        }
        lighter
    }
}

/// Rewrites records on their way to the disk, so that no stack memory gets there.
pub struct RewritingSink {
    tap: Tap,
    witness: Witness,
    /// Until it has failed.
    worker: Option<JoinHandle<Result<Store>>>,
    size: Arc<AtomicU64>,
    roots: Roots,
    on_finish: Box<dyn FnOnce()>,
}

impl RewritingSink {
    /// `on_finish` is called when the last record has come, before the rest are rewritten.
    pub fn create(
        destination: Destination,
        metadata: &Metadata,
        settings: &Settings,
        rewrite: Rewrite,
        options: Options,
        on_finish: Box<dyn FnOnce()>,
    ) -> Result<Self> {
        let mut store = Store::create(destination, &rewrite.describe(metadata), settings)?;
        let ((tap, analysis), size) = (Tap::new(metadata, options), Arc::new(AtomicU64::new(0)));
        let roots = Roots::default();
        let (shared_size, shared_roots) = (size.clone(), roots.clone());
        let work = move || {
            rewrite
                .run_live(&analysis, &mut store, shared_roots, &|store| {
                    shared_size.store(store.size(), Ordering::Relaxed)
                })
                .map(|()| store)
        };
        let worker = std::thread::Builder::new()
            .name("oxperf-unwind".to_owned())
            .spawn(work)
            .map_err(|error| Error::io("cannot start a thread", error))?;
        Ok(Self { tap, witness: Witness::new(metadata, settings), worker: Some(worker), size, roots, on_finish })
    }
}

fn outcome(worker: Option<JoinHandle<Result<Store>>>) -> Result<Store> {
    let worker = worker.ok_or_else(|| Error::new("the recording has already failed"))?;
    worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Sink for RewritingSink {
    fn write(&mut self, records: &[u8]) -> Result<()> {
        self.witness.observe(records);
        self.tap.write(records).or_else(|_| outcome(self.worker.take()).map(drop))
    }

    fn write_round(&mut self, records: &mut Vec<u8>) -> Result<()> {
        self.witness.observe(records);
        self.tap.write_round(records).or_else(|_| outcome(self.worker.take()).map(drop))
    }

    fn useful_snapshot(&self, sample: &Sample) -> usize {
        self.roots.useful_bytes(sample)
    }

    fn size(&self) -> u64 {
        self.size.load(Ordering::Relaxed)
    }

    fn finish(self: Box<Self>) -> Result<Stored> {
        (self.on_finish)();
        drop(self.tap);
        outcome(self.worker)?.finish(Some(self.witness))
    }
}
