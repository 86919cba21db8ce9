//! One file of a recording: its records go to the disk as they are, or through a thread that rewrites them.

use super::mapped::MappedFiles;
use super::settings::RecordSettings;
use crate::sample::handover::{BacklogLimits, Closed, Handover};
use crate::sample::live_memory::LiveMemory;
use crate::threads;
use oxperf_base::{Diagnostic, Error, Ledger, Machine, Nanos, Result};
use oxperf_capture::wait::monotonic_time;
use oxperf_format::activity::Activity;
use oxperf_format::heap::HeapClosing;
use oxperf_format::metadata::Metadata;
use oxperf_format::sample::Sample;
use oxperf_format::write::Destination;
use oxperf_rewrite::heap::HeapSettings;
use oxperf_rewrite::waits::{OpenWaits, WallClock, WallClockSettings};
use oxperf_rewrite::{RecordingWriter, Rewrite, Runtimes, StackEnds, Written};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

/// How each file of a run is made.
#[derive(Clone)]
pub struct FileRecipe {
    pub settings: RecordSettings,
    pub machine: Machine,
    /// Whether snapshots become callchains, so that no stack memory gets to the disk.
    pub unwinds: bool,
    /// With this, those get the frames of languages.
    pub runtimes: Option<Arc<dyn Runtimes>>,
    pub waits: Option<WallClockSettings>,
    pub heap: Option<HeapSettings>,
    /// A dump of overwriting rings holds samples from long before the last round, so such a recording has no rounds.
    pub has_rounds: bool,
    pub backlog_limits: BacklogLimits,
}

impl FileRecipe {
    /// `None` if records are stored as they are.
    fn rewrite(&self, from_earlier_file: Option<Receiver<OpenWaits>>) -> Option<Rewrite> {
        if !self.unwinds && self.waits.is_none() {
            return None;
        }
        let wall_clock =
            self.waits.clone().map(|settings| WallClock { settings, from_earlier_file, ..WallClock::default() });
        Some(Rewrite {
            unwinds: self.unwinds,
            joins: self.settings.joins_stacks,
            wall_clock,
            heap: self.heap.clone(),
            memory: Some(Arc::new(LiveMemory(self.machine.clone()))),
            runtimes: self.runtimes.clone(),
            ..Rewrite::default()
        })
    }
}

/// The thread that rewrites, as the one that drains sees it.
struct RewritingThread {
    handover: Handover,
    /// `None` once its failure has been reported.
    thread: Option<JoinHandle<Result<RecordingWriter>>>,
    written_bytes: Arc<AtomicU64>,
    stack_ends: StackEnds,
    /// If it times waits or follows a heap: see [`WallClock::end`].
    end: Option<Arc<OnceLock<Nanos>>>,
    /// For the next file.
    open_waits: Option<Receiver<OpenWaits>>,
}

fn writer_from(thread: Option<JoinHandle<Result<RecordingWriter>>>) -> Result<RecordingWriter> {
    threads::join(thread.ok_or_else(|| Error::new("the recording has already failed"))?)
}

impl RewritingThread {
    fn spawn(
        mut rewrite: Rewrite,
        mut writer: RecordingWriter,
        metadata: &Metadata,
        recipe: &FileRecipe,
    ) -> Result<Self> {
        let (handover, analysis) = Handover::new(metadata, recipe.settings.cache.clone(), recipe.backlog_limits);
        let written_bytes = Arc::new(AtomicU64::new(0));
        let stack_ends = rewrite.stack_ends.clone();
        let mut end = rewrite.heap.as_ref().map(|heap| heap.end.clone());
        let mut open_waits = None;
        if let Some(clock) = &mut rewrite.wall_clock {
            let (sender, receiver) = channel();
            clock.to_next_file = Some(sender);
            open_waits = Some(receiver);
            end = Some(clock.end.clone());
        }
        let shared_bytes = written_bytes.clone();
        let thread = threads::spawn("oxperf-unwind", move || {
            rewrite.run(&analysis, &mut writer, |bytes| shared_bytes.store(bytes, Ordering::Relaxed))?;
            Ok(writer)
        })?;
        Ok(Self { handover, thread: Some(thread), written_bytes, stack_ends, end, open_waits })
    }

    /// The thread takes no more records only if it has failed, so this gives its error.
    fn check(&mut self, outcome: Result<(), Closed>) -> Result<()> {
        match outcome {
            Ok(()) => Ok(()),
            Err(Closed) => writer_from(self.thread.take()).map(drop),
        }
    }
}

enum Route {
    Direct(RecordingWriter),
    Rewritten(RewritingThread),
}

/// A file that takes records.
pub struct OpenFile {
    /// To be stored in its header.
    pub activity: Option<Activity>,
    /// So is this.
    pub heap_closing: Option<HeapClosing>,
    route: Route,
    mapped: MappedFiles,
}

impl OpenFile {
    /// Writes the header.
    pub fn create(destination: Destination, metadata: &Metadata, recipe: &FileRecipe) -> Result<Self> {
        Self::create_with(recipe.rewrite(None), destination, metadata, recipe)
    }

    /// Creates the file that follows this one, which must be closed soon: the waits that outlast it go on there.
    pub fn create_next(&mut self, destination: Destination, metadata: &Metadata, recipe: &FileRecipe) -> Result<Self> {
        let open_waits = match &mut self.route {
            Route::Direct(_) => None,
            Route::Rewritten(rewriting) => rewriting.open_waits.take(),
        };
        Self::create_with(recipe.rewrite(open_waits), destination, metadata, recipe)
    }

    fn create_with(
        rewrite: Option<Rewrite>,
        destination: Destination,
        metadata: &Metadata,
        recipe: &FileRecipe,
    ) -> Result<Self> {
        let settings = &recipe.settings;
        let create_writer =
            |header| RecordingWriter::create(destination, header, &settings.output_name(), settings.compression);
        let route = match rewrite {
            Some(rewrite) => {
                let header = rewrite.describe(metadata);
                Route::Rewritten(RewritingThread::spawn(rewrite, create_writer(&header)?, metadata, recipe)?)
            }
            None => Route::Direct(create_writer(metadata)?),
        };
        Ok(Self { activity: None, heap_closing: None, route, mapped: MappedFiles::new(metadata, &recipe.machine) })
    }

    pub fn write(&mut self, records: &[u8]) -> Result<()> {
        self.mapped.follow(records);
        match &mut self.route {
            Route::Direct(writer) => writer.write(records),
            Route::Rewritten(rewriting) => {
                let outcome = rewriting.handover.write(records);
                rewriting.check(outcome)
            }
        }
    }

    /// It may leave another buffer in the place of `records`.
    pub fn write_round(&mut self, records: &mut Vec<u8>) -> Result<()> {
        self.mapped.follow(records);
        match &mut self.route {
            Route::Direct(writer) => {
                writer.write(records)?;
                writer.finish_round()
            }
            Route::Rewritten(rewriting) => {
                let outcome = rewriting.handover.write_round(records);
                rewriting.check(outcome)
            }
        }
    }

    /// How many bytes of a sample's stack snapshot are worth writing.
    pub fn useful_snapshot(&self, sample: &Sample) -> usize {
        match &self.route {
            Route::Direct(_) => usize::MAX,
            Route::Rewritten(rewriting) => rewriting.stack_ends.useful_bytes(sample),
        }
    }

    /// The bytes of records that are waiting to be rewritten.
    pub fn backlog(&self) -> usize {
        match &self.route {
            Route::Direct(_) => 0,
            Route::Rewritten(rewriting) => rewriting.handover.backlog(),
        }
    }

    /// The bytes that have reached the disk.
    pub fn size(&self) -> u64 {
        match &self.route {
            Route::Direct(writer) => writer.size(),
            Route::Rewritten(rewriting) => rewriting.written_bytes.load(Ordering::Relaxed),
        }
    }

    /// Ends the file at this moment, without waiting for anything. `losses` are those that no record tells of.
    pub fn close(self, mut losses: Ledger) -> ClosedFile {
        let writer = match self.route {
            Route::Direct(writer) => PendingWriter::Ready(Box::new(writer)),
            Route::Rewritten(rewriting) => {
                if let Some(end) = &rewriting.end {
                    end.get_or_init(monotonic_time);
                }
                losses.add(&rewriting.handover.close());
                PendingWriter::WithThread(rewriting.thread)
            }
        };
        ClosedFile { writer, mapped: self.mapped, losses, activity: self.activity, heap_closing: self.heap_closing }
    }
}

enum PendingWriter {
    Ready(Box<RecordingWriter>),
    /// It is still working off its backlog.
    WithThread(Option<JoinHandle<Result<RecordingWriter>>>),
}

/// A file that takes no more records, and is yet to get the rest of its header.
pub struct ClosedFile {
    writer: PendingWriter,
    mapped: MappedFiles,
    losses: Ledger,
    activity: Option<Activity>,
    heap_closing: Option<HeapClosing>,
}

/// A whole file.
pub struct FinishedFile {
    pub written: Written,
    /// About the copies of its sampled files.
    pub warning: Option<Diagnostic>,
}

impl ClosedFile {
    /// Waits for the rewriting, copies the sampled files and writes the header. All of that can take seconds.
    pub fn finish(self, settings: &RecordSettings) -> Result<FinishedFile> {
        let mut writer = match self.writer {
            PendingWriter::Ready(writer) => *writer,
            PendingWriter::WithThread(thread) => writer_from(thread)?,
        };
        writer.ledger.add(&self.losses);
        if let Some(activity) = &self.activity {
            writer.features().set_activity(activity).map_err(|error| writer.failure(error))?;
        }
        if let Some(closing) = self.heap_closing {
            writer.features().set_heap_closing(closing).map_err(|error| writer.failure(error))?;
        }
        let warning = self.mapped.store(&mut writer, settings)?;
        Ok(FinishedFile { written: writer.finish()?, warning })
    }
}
