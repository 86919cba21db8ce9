//! Lets the engine read a recording while it is being made, on a thread other than the one that drains the rings.

use super::Rewrite;
use super::roots::Roots;
use crate::store::{Settings, Store, Witness};
use crate::{Analysis, Options};
use oxperf_format::metadata::Metadata;
use oxperf_format::read::Reader;
use oxperf_format::record::{Record, kind};
use oxperf_format::sample::Sample;
use oxperf_format::sideband::Sideband;
use oxperf_format::write::{Destination, Sink, Stored, Writer};
use oxperf_format::{Error, Result};
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

/// Past this much unread data samples lose their snapshots, and past half as much again they are lost, rather than the
/// recorder its bound on memory.
const MOST_BACKLOG: usize = 256 << 20;

struct PipeWriter {
    pieces: Sender<Vec<u8>>,
    /// Pieces that have been read, whose memory is used again.
    spares: Receiver<Vec<u8>>,
    backlog: Arc<AtomicUsize>,
}

impl Write for PipeWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut piece = self.spares.try_recv().unwrap_or_default();
        piece.extend_from_slice(bytes);
        self.backlog.fetch_add(bytes.len(), Ordering::Relaxed);
        self.pieces.send(piece).map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct PipeReader {
    pieces: Receiver<Vec<u8>>,
    spares: Sender<Vec<u8>>,
    backlog: Arc<AtomicUsize>,
    current: io::Cursor<Vec<u8>>,
}

impl Read for PipeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut length = self.current.read(buffer)?;
        // Waits only while it has nothing to give.
        while length < buffer.len() {
            let next = if length == 0 { self.pieces.recv().ok() } else { self.pieces.try_recv().ok() };
            let Some(next) = next else { break };
            let mut spare = std::mem::replace(&mut self.current, io::Cursor::new(next)).into_inner();
            spare.clear();
            _ = self.spares.send(spare);
            length += self.current.read(&mut buffer[length..])?;
        }
        self.backlog.fetch_sub(length, Ordering::Relaxed);
        Ok(length)
    }
}

/// The recorder's end of a recording that is analysed as it is made. Dropping it ends the recording.
pub struct Tap {
    writer: Writer,
    metadata: Metadata,
    backlog: Arc<AtomicUsize>,
}

impl Tap {
    pub fn new(metadata: &Metadata, options: Options) -> Result<(Self, Analysis)> {
        let ((pieces, unread), (returned, spares), backlog) = (channel(), channel(), Arc::new(AtomicUsize::new(0)));
        let mut writer = Writer::create(
            Destination::Pipe(Box::new(PipeWriter { pieces, spares, backlog: backlog.clone() })),
            metadata,
            None,
        )?;
        writer.finish_header()?;
        let input =
            PipeReader { pieces: unread, spares: returned, backlog: backlog.clone(), current: io::Cursor::default() };
        let analysis =
            Analysis::new(Reader::from_pipe(Box::new(input), "the recording")?, Options { is_live: true, ..options });
        Ok((Self { writer, metadata: metadata.clone(), backlog }, analysis))
    }

    /// Fails once the other end has gone.
    pub fn write(&mut self, records: &[u8]) -> io::Result<()> {
        let backlog = self.backlog.load(Ordering::Relaxed);
        if backlog < MOST_BACKLOG {
            return self.writer.write(records);
        }
        let mut lighter = Vec::new();
        let mut lost = 0;
        for record in Record::split(records) {
            if record.kind == kind::SAMPLE && backlog > MOST_BACKLOG * 3 / 2 {
                lost += 1
            } else {
                self.metadata.append_trimmed(record, &|_| 0, &mut lighter)
            }
        }
        if lost > 0 {
            Sideband::Lost { id: 0, count: lost }.append(
                0,
                &self.metadata.events()[0].attr,
                Default::default(),
                &mut lighter,
            );
        }
        self.writer.write(&lighter)
    }

    pub fn finish_round(&mut self) -> io::Result<()> {
        self.writer.finish_round()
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
        let ((tap, analysis), size) = (Tap::new(metadata, options)?, Arc::new(AtomicU64::new(0)));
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

    fn finish_round(&mut self) -> Result<()> {
        self.tap.finish_round().or_else(|_| outcome(self.worker.take()).map(drop))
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
