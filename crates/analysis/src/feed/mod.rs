//! The last sequential stage: it takes ordered records, keeps the timeline, and hands out batches that workers can
//! process without looking at anything else.

mod amend;
mod batch;
mod heaps;
mod switching;
mod tasks;
mod waits;

pub use batch::{Batch, Item, Observation, TaskIndex};
pub use switching::EventSwitch;
pub use waits::records_waits;
pub(crate) use waits::{is_made_up, measures_time, time_of_wait};

use crate::order::Orderer;
use crate::source::{BlockRequest, Entry, Scanned};
use crate::timeline::Timeline;
use amend::Amender;
use foldhash::HashSet;
use heaps::Heaps;
use oxperf_base::{Ledger, Loss, Pid, Result, Tid};
use oxperf_format::attr::AttrFlags;
use oxperf_format::bytes::Cursor;
use oxperf_format::metadata::{EventIndex, Metadata};
use oxperf_format::read::Reader;
use oxperf_format::record::{Record, kind};
use oxperf_format::sample::Reading;
use oxperf_format::sideband::Sideband;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use tasks::CurrentTasks;

const BATCH_ITEMS: usize = 1024;
/// Samples with stack snapshots are much larger, and much more work, so a batch also ends after this many chunks.
const BATCH_CHUNKS: usize = 4;
/// But not before it has this many items, since the runs of many rings can alternate.
const FEWEST_ITEMS: usize = 64;

/// Counts of all that was read.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// Records other than samples, by type.
    pub records: BTreeMap<u32, u64>,
    /// Sample records, by event.
    pub samples: Vec<u64>,
    /// What each thread had counted of each event when it ended, which `record -s` has the kernel say.
    pub thread_counts: BTreeMap<(Pid, Tid), BTreeMap<EventIndex, u64>>,
}

impl Tally {
    /// There is one such record for each event and CPU.
    fn add_thread_count(&mut self, record: Record, event: EventIndex, metadata: &Metadata) -> Option<()> {
        let mut input = Cursor::new(record.body());
        let thread = (Pid(input.u32()?), Tid(input.u32()?));
        let reading = Reading::parse(metadata.events().get(event.index())?.attr.read_format, &mut input)?;
        let count = self.thread_counts.entry(thread).or_default().entry(event).or_default();
        *count = count.saturating_add(reading.values().next()?.value);
        Some(())
    }
}

/// What a worker is to do next.
pub(crate) enum Step {
    Work(Batch),
    /// And then deliver the block, and ask again.
    Read(BlockRequest),
    End,
}

pub(crate) struct Feed {
    pub orderer: Orderer,
    pub timeline: Timeline,
    pub tally: Tally,
    pub heaps: Heaps,
    /// Whether batches hold every record, not only samples.
    pub keeps_all_records: bool,
    /// Whether samples are passed on as they were written, without amendments.
    pub is_verbatim: bool,
    /// Leaves out the samples that come while it is off.
    pub switch: Option<EventSwitch>,
    /// The losses that records have told of.
    recorded_losses: Ledger,
    /// Batches count them, as they are decoded.
    damaged_samples: Arc<AtomicU64>,
    batches_made: u64,
    tasks: CurrentTasks,
    /// Whether any event has records of switches, once that has been asked.
    has_switches: OnceCell<bool>,
    amender: Amender,
    running: HashSet<Tid>,
}

impl Feed {
    pub fn new(orderer: Orderer, timeline: Timeline) -> Self {
        Self {
            orderer,
            timeline,
            tally: Tally::default(),
            heaps: Heaps::new(),
            keeps_all_records: false,
            is_verbatim: false,
            switch: None,
            recorded_losses: Ledger::default(),
            damaged_samples: Arc::default(),
            batches_made: 0,
            tasks: CurrentTasks::default(),
            has_switches: OnceCell::new(),
            amender: Amender::default(),
            running: HashSet::default(),
        }
    }

    pub fn reader(&self) -> &Reader {
        &self.orderer.source.reader
    }

    /// Takes over what counters stood at, but for those of threads that have gone.
    pub fn go_on_from(&mut self, earlier: &mut Self) {
        self.amender = std::mem::take(&mut earlier.amender);
        self.amender.keep_threads(|tid| earlier.timeline.is_alive(tid));
    }

    /// The samples in the tally that have turned out to be damaged.
    pub fn damaged_samples(&self) -> u64 {
        self.damaged_samples.load(Ordering::Relaxed)
    }

    /// What was lost while recording, and by the stages up to this one.
    pub fn ledger(&self) -> Ledger {
        let mut ledger = self.recorded_losses.clone();
        if let Some(stored) = self.reader().metadata().features.losses() {
            ledger.confirm(&stored);
        }
        ledger.add(&self.orderer.source.ledger);
        ledger.add(&self.orderer.ledger);
        ledger.enter(Loss::DamagedSample, self.damaged_samples());
        ledger
    }

    /// Waits for input only while it has nothing to give.
    pub fn step(&mut self) -> Result<Step> {
        self.tasks.clear();
        let metadata = self.reader().metadata().clone();
        let mut batch = Batch::new(self.batches_made, metadata, self.damaged_samples.clone());
        while has_room(&batch) {
            if let Some(run) = self.orderer.take(BATCH_ITEMS - batch.items.len())? {
                let chunk = batch.chunk_index(&run.scanned);
                self.tally.samples.resize(batch.metadata.events().len(), 0);
                batch.items.reserve(run.entries().len());
                let follows_heaps = !self.is_verbatim && self.heaps.wants_samples(&batch.metadata);
                for entry in run.entries() {
                    self.admit(entry, &run.scanned, chunk, &mut batch);
                    if follows_heaps && entry.is_sample {
                        let item = self.item(entry, chunk, &mut batch);
                        self.heaps.follow_sample(&item, &batch);
                    }
                }
            } else if !batch.items.is_empty() {
                break;
            } else if let Some(request) = self.orderer.source.request() {
                return Ok(Step::Read(request));
            } else if self.orderer.advance()? {
                batch.chunks.clear();
                batch.metadata = self.reader().metadata().clone();
            } else if !self.amender.give_up_one(&mut batch) && !self.close_some_heap(&mut batch) {
                return Ok(Step::End);
            }
        }
        if let Some(switch) = &mut self.switch {
            batch.items.retain(|item| !item.is_sample || switch.admits(item.event));
        }
        batch.cgroups = self.timeline.cgroups.clone();
        self.batches_made += 1;
        Ok(Step::Work(batch))
    }

    fn close_some_heap(&mut self, batch: &mut Batch) -> bool {
        let has_closed = self.heaps.close_some(batch);
        for item in &batch.items {
            self.tally.samples[item.event.index()] += 1;
        }
        has_closed
    }

    #[inline]
    fn item(&mut self, entry: &Entry, chunk: u32, batch: &mut Batch) -> Item {
        let Entry { position, pid, tid, event, is_sample, .. } = *entry;
        let task = self.tasks.index_of((pid, tid), || batch.push_task(self.timeline.task(pid, tid)));
        let parallelism = self.running.len().clamp(1, u16::MAX.into()) as u16;
        Item { chunk, position, task, event, parallelism, is_sample, amendment: 0 }
    }

    #[inline]
    fn admit(&mut self, entry: &Entry, scanned: &Scanned, chunk: u32, batch: &mut Batch) {
        if !entry.is_sample {
            return self.admit_sideband(entry, scanned.chunk.record(entry.position), chunk, batch);
        }
        self.tally.samples[entry.event.index()] += 1;
        let item = self.item(entry, chunk, batch);
        if !self.is_verbatim && Amender::is_needed_for(&batch.metadata.event(entry.event).attr) {
            self.amender.admit(item, batch);
        } else {
            batch.items.push(item);
        }
    }

    #[inline(never)]
    fn admit_sideband(&mut self, entry: &Entry, record: Record, chunk: u32, batch: &mut Batch) {
        *self.tally.records.entry(record.kind).or_default() += 1;
        if let Some(sideband) = Sideband::parse(record) {
            if let Some((cause, count)) = batch.metadata.features.loss_in(&sideband) {
                self.recorded_losses.enter(cause, count);
            }
            if let Sideband::Heap { contents } = sideband {
                self.heaps.follow_note(contents, entry.pid, entry.time);
            }
            self.follow_running(&sideband, entry.tid, &batch.metadata);
            if self.timeline.apply(sideband, record, entry.time, &batch.metadata) {
                self.tasks.clear();
            }
        } else if record.kind == kind::CALLCHAIN_DEFERRED {
            self.amender.complete(entry.tid, record, batch);
        } else if record.kind == kind::TIME_CONV {
            self.timeline.note_tick_clock(record);
        } else if record.kind == kind::NAMESPACES {
            self.timeline.note_namespaces(record);
            self.tasks.clear();
        } else if record.kind == kind::READ {
            self.tally.add_thread_count(record, entry.event, &batch.metadata);
        }
        if self.keeps_all_records {
            let item = self.item(entry, chunk, batch);
            batch.items.push(item);
        }
    }

    /// Keeps the set of threads that are on a CPU. `current` is the one that caused the record.
    fn follow_running(&mut self, sideband: &Sideband, current: Tid, metadata: &Metadata) {
        let find_switches = || metadata.events().iter().any(|event| event.attr.has(AttrFlags::CONTEXT_SWITCH));
        let has_switches = || *self.has_switches.get_or_init(find_switches);
        match *sideband {
            Sideband::Switch { is_out: true, .. } => self.running.remove(&current),
            Sideband::Switch { .. } if current != Tid::IDLE => self.running.insert(current),
            Sideband::Exit(lineage) => self.running.remove(&lineage.tid),
            // A workload is already running when its events start.
            Sideband::Comm { tid, is_exec: true, .. } if has_switches() => self.running.insert(tid),
            _ => return,
        };
    }
}

fn has_room(batch: &Batch) -> bool {
    batch.items.len() < FEWEST_ITEMS || (batch.items.len() < BATCH_ITEMS && batch.chunks.len() <= BATCH_CHUNKS)
}

#[cfg(test)]
mod tests;
