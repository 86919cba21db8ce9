//! The sequential part of the engine: it orders records, keeps the timeline, and hands out batches that workers can
//! process without looking at anything else.

use crate::order::{Entry, Orderer, Scanned};
use crate::timeline::{Task, Timeline};
use foldhash::{HashMap, HashSet};
use oxperf_base::{Ledger, Result, Tid};
use oxperf_format::attr::{AttrFlags, SampleType};
use oxperf_format::bytes::Cursor;
use oxperf_format::metadata::{Event, Metadata};
use oxperf_format::record::{Record, kind};
use oxperf_format::sample::{Sample, context};
use oxperf_format::sideband::Sideband;
use std::collections::BTreeMap;
use std::sync::Arc;

const BATCH_ITEMS: usize = 1024;
/// Samples with stack snapshots are much larger, and much more work.
const BATCH_CHUNKS: usize = 3;

/// A record and the state of its thread. A sample that reads a group is one item for each member.
#[derive(Clone, Copy)]
pub struct Item {
    chunk: u32,
    position: u32,
    pub task: u32,
    pub event: u16,
    /// How many threads were running, where the recording has switch records.
    pub parallelism: u16,
    pub is_sample: bool,
    /// Counts from 1 into the batch's amendments.
    amendment: u32,
}

/// What a sample lacks without the records around it.
#[derive(Default)]
struct Amendment {
    period: Option<u64>,
    /// The event that wrote the sample and laid it out, where the item is for another of its group.
    writer: Option<u16>,
    user_callchain: Arc<[u64]>,
}

pub struct Batch {
    pub sequence: u64,
    pub metadata: Arc<Metadata>,
    pub cgroups: Arc<HashMap<u64, Arc<str>>>,
    pub items: Vec<Item>,
    pub tasks: Vec<Task>,
    chunks: Vec<Arc<Scanned>>,
    amendments: Vec<Amendment>,
}

/// A decoded sample, with all that is known about it.
pub struct Observation<'a> {
    pub sample: Sample<'a>,
    pub item: &'a Item,
    pub misc: u16,
    pub event: &'a Event,
    pub task: &'a Task,
    /// The user frames that came in a record of their own.
    pub deferred_callchain: &'a [u64],
}

impl Batch {
    #[inline]
    pub fn record(&self, item: &Item) -> Record<'_> {
        self.chunks[item.chunk as usize].chunk.record(item.position)
    }

    pub fn file_offset(&self, item: &Item) -> u64 {
        self.chunks[item.chunk as usize].chunk.file_offset(item.position)
    }

    /// `None` for other records, and for a sample that is shorter than it says.
    #[inline(always)]
    pub fn observe<'a>(&'a self, item: &'a Item) -> Option<Observation<'a>> {
        let (record, event) =
            (self.record(item), self.metadata.events().get(usize::from(item.event)).filter(|_| item.is_sample)?);
        let amendment = item.amendment.checked_sub(1).map(|index| &self.amendments[index as usize]);
        let writer =
            amendment.and_then(|amendment| amendment.writer).map(|writer| &self.metadata.events()[usize::from(writer)]);
        let mut sample = Sample::parse(&writer.unwrap_or(event).attr, record.body())?;
        if writer.is_some() {
            // That is the writer's record, which the member's format does not describe.
            sample.raw = &[];
        }
        sample.period = amendment.and_then(|amendment| amendment.period).unwrap_or(sample.period);
        let deferred_callchain = amendment.map_or(&[][..], |amendment| &amendment.user_callchain);
        Some(Observation {
            sample,
            item,
            misc: record.misc,
            event,
            task: &self.tasks[item.task as usize],
            deferred_callchain,
        })
    }

    fn chunk_index(&mut self, scanned: &Arc<Scanned>) -> u32 {
        let known = self.chunks.iter().rposition(|own| Arc::ptr_eq(own, scanned));
        known.unwrap_or_else(|| {
            self.chunks.push(scanned.clone());
            self.chunks.len() - 1
        }) as u32
    }

    fn push_amended(&mut self, item: Item, amendment: Amendment) {
        self.amendments.push(amendment);
        self.items.push(Item { amendment: self.amendments.len() as u32, ..item });
    }
}

/// Counts of all that was read.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// Records other than samples, by type.
    pub records: BTreeMap<u32, u64>,
    /// Sample records, by event.
    pub samples: Vec<u64>,
    pub ledger: Ledger,
}

impl Tally {
    pub fn lost(&self) -> u64 {
        self.ledger.lost()
    }
}

/// A sample that waits for its user frames.
struct Deferred {
    scanned: Arc<Scanned>,
    item: Item,
    task: Task,
    cookie: u64,
}

pub(crate) struct Feed {
    pub orderer: Orderer,
    pub timeline: Timeline,
    pub tally: Tally,
    /// Whether batches hold every record, not only samples.
    pub keeps_all_records: bool,
    /// Whether samples are passed on as they were written, without amendments.
    pub is_verbatim: bool,
    sequence: u64,
    /// The tasks of the batch being filled that are still current, by pid and tid.
    task_indices: HashMap<(u32, u32), u32>,
    /// The last value of each counter that samples read, by id and thread.
    readings: HashMap<(u64, u32), u64>,
    deferred: BTreeMap<u32, Vec<Deferred>>,
    running: HashSet<u32>,
}

impl Feed {
    pub fn new(orderer: Orderer, timeline: Timeline) -> Self {
        Self {
            orderer,
            timeline,
            tally: Tally::default(),
            keeps_all_records: false,
            is_verbatim: false,
            sequence: 0,
            task_indices: HashMap::default(),
            readings: HashMap::default(),
            deferred: BTreeMap::new(),
            running: HashSet::default(),
        }
    }

    /// Waits for input only while it has nothing to give.
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        self.task_indices.clear();
        let mut batch = Batch {
            sequence: self.sequence,
            metadata: self.orderer.reader.metadata().clone(),
            cgroups: Arc::default(),
            items: Vec::with_capacity(BATCH_ITEMS),
            tasks: Vec::new(),
            chunks: Vec::new(),
            amendments: Vec::new(),
        };
        while batch.items.len() < BATCH_ITEMS && (batch.chunks.len() <= BATCH_CHUNKS || batch.items.len() < 64) {
            if let Some(run) = self.orderer.take(BATCH_ITEMS - batch.items.len()) {
                let chunk = batch.chunk_index(&run.scanned);
                self.tally.samples.resize(batch.metadata.events().len(), 0);
                run.scanned.entries[run.range].iter().for_each(|entry| self.admit(entry, chunk, &mut batch));
            } else if !batch.items.is_empty() {
                break;
            } else if self.orderer.advance()? {
                batch.chunks.clear();
                batch.metadata = self.orderer.reader.metadata().clone();
            } else if let Some((_, waiting)) = self.deferred.pop_first() {
                release(waiting, None, &mut batch);
            } else {
                return Ok(None);
            }
        }
        batch.cgroups = self.timeline.cgroups.clone();
        self.sequence += 1;
        Ok(Some(batch))
    }

    #[inline]
    fn item(&mut self, entry: &Entry, chunk: u32, batch: &mut Batch) -> Item {
        let task = *self.task_indices.entry((entry.pid, entry.tid)).or_insert_with(|| {
            batch.tasks.push(self.timeline.task(entry.pid, entry.tid));
            batch.tasks.len() as u32 - 1
        });
        let parallelism = self.running.len().clamp(1, u16::MAX.into()) as u16;
        Item {
            chunk,
            position: entry.position,
            task,
            event: entry.event,
            parallelism,
            is_sample: entry.is_sample,
            amendment: 0,
        }
    }

    #[inline]
    fn admit(&mut self, entry: &Entry, chunk: u32, batch: &mut Batch) {
        if !entry.is_sample {
            return self.admit_sideband(entry, chunk, batch);
        }
        self.tally.samples[usize::from(entry.event)] += 1;
        let item = self.item(entry, chunk, batch);
        let attr = &batch.metadata.events()[usize::from(entry.event)].attr;
        if !self.is_verbatim && (attr.samples(SampleType::READ) || attr.has(AttrFlags::DEFER_CALLCHAIN)) {
            self.amend(item, batch);
        } else {
            batch.items.push(item);
        }
    }

    fn amend(&mut self, item: Item, batch: &mut Batch) {
        let (scanned, metadata) = (batch.chunks[item.chunk as usize].clone(), batch.metadata.clone());
        let attr = &metadata.events()[usize::from(item.event)].attr;
        let Some(sample) = Sample::parse(attr, scanned.chunk.record(item.position).body()) else {
            return batch.items.push(item);
        };
        let mut tail = sample.callchain.iter().rev();
        if let (Some(cookie), Some(context::USER_DEFERRED)) = (tail.next(), tail.next()) {
            let task = batch.tasks[item.task as usize].clone();
            return self.deferred.entry(task.tid).or_default().push(Deferred {
                scanned: scanned.clone(),
                item,
                task,
                cookie,
            });
        }
        if !attr.samples(SampleType::READ) {
            return batch.items.push(item);
        }
        // Each member's period is what it has counted since the last sample.
        let thread = if attr.has(AttrFlags::INHERIT) { sample.origin.tid.0 } else { 0 };
        for value in sample.reading.values() {
            let period = value.value.saturating_sub(self.readings.insert((value.id, thread), value.value).unwrap_or(0));
            if period > 0 {
                let member = metadata.event_by_id(value.id).map_or(item.event, |member| member.0);
                let writer = Some(item.event).filter(|writer| *writer != member);
                let amendment = Amendment { period: Some(period), writer, ..Amendment::default() };
                batch.push_amended(Item { event: member, ..item }, amendment);
            }
        }
    }

    fn admit_sideband(&mut self, entry: &Entry, chunk: u32, batch: &mut Batch) {
        let scanned = batch.chunks[chunk as usize].clone();
        let record = scanned.chunk.record(entry.position);
        *self.tally.records.entry(record.kind).or_default() += 1;
        if let Some(sideband) = Sideband::parse(record) {
            if let Some((cause, count)) = batch.metadata.features.loss_in(&sideband) {
                self.tally.ledger.enter(cause, count);
            }
            match sideband {
                Sideband::Switch { is_out: true, .. } => _ = self.running.remove(&entry.tid),
                Sideband::Exit(lineage) => _ = self.running.remove(&lineage.tid.0),
                Sideband::Switch { .. } if entry.tid != 0 => _ = self.running.insert(entry.tid),
                // A workload is already running when its events start.
                Sideband::Comm { tid: Tid(tid), is_exec: true, .. }
                    if batch.metadata.events().iter().any(|event| event.attr.has(AttrFlags::CONTEXT_SWITCH)) =>
                {
                    self.running.insert(tid);
                }
                _ => {}
            }
            if self.timeline.apply(sideband, record, entry.time, &batch.metadata) {
                self.task_indices.clear();
            }
        } else if record.kind == kind::CALLCHAIN_DEFERRED
            && let Some(waiting) = self.deferred.remove(&entry.tid)
        {
            let mut input = Cursor::new(record.body());
            let mut frames =
                || Some((input.u64()?, input.u64().and_then(|count| input.words(count))?.iter().collect()));
            release(waiting, frames(), batch);
        }
        if self.keeps_all_records {
            let item = self.item(entry, chunk, batch);
            batch.items.push(item);
        }
    }
}

/// Passes on a thread's waiting samples, with the user frames where their cookie is that of the frames.
fn release(waiting: Vec<Deferred>, frames: Option<(u64, Arc<[u64]>)>, batch: &mut Batch) {
    for Deferred { scanned, item, task, cookie } in waiting {
        batch.tasks.push(task);
        let item = Item { chunk: batch.chunk_index(&scanned), task: batch.tasks.len() as u32 - 1, ..item };
        let user_callchain = frames.as_ref().filter(|(own, _)| *own == cookie).map(|(_, frames)| frames.clone());
        batch.push_amended(
            item,
            Amendment { user_callchain: user_callchain.unwrap_or_default(), ..Amendment::default() },
        );
    }
}
