//! A stretch of ordered records, with all that a worker needs to know about them.

use crate::index::index_type;
use crate::parallel::lock;
use crate::source::Scanned;
use crate::timeline::{CgroupPaths, Task};
use oxperf_format::attr::SampleType;
use oxperf_format::metadata::{Event, EventIndex, Metadata};
use oxperf_format::record::Record;
use oxperf_format::sample::Sample;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

index_type! {
    /// A task of one batch.
    TaskIndex
}

/// A record and the state of its thread. A sample that reads a group is one item for each member.
#[derive(Clone, Copy)]
pub struct Item {
    pub(super) chunk: u32,
    pub(super) position: u32,
    /// The thread that caused it.
    pub task: TaskIndex,
    /// The event that it is for.
    pub event: EventIndex,
    /// How many threads were running, where the recording has switch records.
    pub parallelism: u16,
    /// Whether it is a sample, although perhaps a damaged one.
    pub is_sample: bool,
    /// Counts from 1 into the batch's amendments.
    pub(super) amendment: u32,
}

/// What a sample lacks without the records around it.
#[derive(Default)]
pub(super) struct Amendment {
    pub period: Option<u64>,
    /// The event that wrote the sample and laid it out, where the item is for another of its group.
    pub writer: Option<EventIndex>,
    pub user_callchain: Arc<[u64]>,
}

/// Records in time order. Workers process batches side by side.
pub struct Batch {
    /// Counts the batches from 0.
    pub sequence: u64,
    /// The recording's header as it was then. A pipe can bring more events.
    pub metadata: Arc<Metadata>,
    /// The cgroups that were known by its end.
    pub cgroups: CgroupPaths,
    /// Its samples, and its other records if those were asked for.
    pub items: Vec<Item>,
    /// Each state that a thread had during it.
    pub tasks: Vec<Task>,
    pub(super) chunks: Vec<Arc<Scanned>>,
    amendments: Vec<Amendment>,
    /// The chunk and the position of each sample that has been counted as damaged, since it may be observed again.
    known_damage: Mutex<BTreeSet<(u32, u32)>>,
    /// Shared by all batches of the recording.
    damaged_samples: Arc<AtomicU64>,
}

/// A decoded sample, with all that is known about it.
pub struct Observation<'a> {
    /// Its fields.
    pub sample: Sample<'a>,
    /// Its place in the batch.
    pub item: &'a Item,
    /// The flags in its record's header.
    pub misc: u16,
    /// What was sampled.
    pub event: &'a Event,
    /// Its thread at that time.
    pub task: &'a Task,
    /// The user frames that came in a record of their own.
    pub deferred_callchain: &'a [u64],
}

impl Batch {
    pub(super) fn new(sequence: u64, metadata: Arc<Metadata>, damaged_samples: Arc<AtomicU64>) -> Self {
        Self {
            sequence,
            metadata,
            cgroups: CgroupPaths::default(),
            items: Vec::new(),
            tasks: Vec::new(),
            chunks: Vec::new(),
            amendments: Vec::new(),
            known_damage: Mutex::default(),
            damaged_samples,
        }
    }

    /// An item's bytes.
    #[inline]
    pub fn record(&self, item: &Item) -> Record<'_> {
        self.chunks[item.chunk as usize].chunk.record(item.position)
    }

    /// An item's thread.
    #[inline]
    pub fn task(&self, item: &Item) -> &Task {
        &self.tasks[item.task.index()]
    }

    /// Where an item is in the recording.
    pub fn file_offset(&self, item: &Item) -> u64 {
        self.chunks[item.chunk as usize].chunk.file_offset(item.position)
    }

    /// Decodes a sample. `None` for other records, and for a sample that is shorter than it says, which this enters in
    /// the analysis's ledger: once, however often it is asked for.
    #[inline(always)]
    pub fn observe<'a>(&'a self, item: &'a Item) -> Option<Observation<'a>> {
        if !item.is_sample {
            return None;
        }
        let record = self.record(item);
        let event = self.metadata.events().get(item.event.index())?;
        let amendment = item.amendment.checked_sub(1).map(|index| &self.amendments[index as usize]);
        let writer = amendment.and_then(|amendment| amendment.writer).map(|writer| self.metadata.event(writer));
        let Some(mut sample) = Sample::parse(&writer.unwrap_or(event).attr, record.body()) else {
            self.note_damage(item);
            return None;
        };
        if writer.is_some() {
            // That is the writer's record, which the member's format does not describe.
            sample.raw = &[];
        }
        sample.period = amendment.and_then(|amendment| amendment.period).unwrap_or(sample.period);
        let deferred_callchain = amendment.map_or(&[][..], |amendment| &amendment.user_callchain);
        Some(Observation { sample, item, misc: record.misc, event, task: self.task(item), deferred_callchain })
    }

    /// As [`Self::observe`], for a loop that keeps the last of this batch in `room`. It spares copying an observation.
    #[inline(always)]
    pub fn observe_into<'a, 'r>(
        &'a self,
        item: &'a Item,
        room: &'r mut Option<Observation<'a>>,
    ) -> Option<&'r Observation<'a>> {
        if let Some(last) = room
            && item.is_sample
            && item.event == last.item.event
            && item.amendment == 0
            && last.item.amendment == 0
            && let record = self.record(item)
            && last.sample.parse_in_place(&last.event.attr, record.body()).is_some()
        {
            last.item = item;
            last.misc = record.misc;
            last.task = self.task(item);
        } else {
            *room = self.observe(item);
        }
        room.as_ref()
    }

    /// All the samples that can be decoded.
    #[inline]
    pub fn observations(&self) -> impl Iterator<Item = Observation<'_>> {
        self.items.iter().filter_map(|item| self.observe(item))
    }

    #[cold]
    #[inline(never)]
    fn note_damage(&self, item: &Item) {
        if lock(&self.known_damage).insert((item.chunk, item.position)) {
            self.damaged_samples.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub(super) fn chunk_index(&mut self, scanned: &Arc<Scanned>) -> u32 {
        if let Some(index) = self.chunks.iter().rposition(|known| Arc::ptr_eq(known, scanned)) {
            return index as u32;
        }
        self.chunks.push(scanned.clone());
        self.chunks.len() as u32 - 1
    }

    pub(super) fn push_task(&mut self, task: Task) -> TaskIndex {
        self.tasks.push(task);
        TaskIndex::at(self.tasks.len() - 1)
    }

    pub(super) fn push_amended(&mut self, item: Item, amendment: Amendment) {
        self.amendments.push(amendment);
        self.items.push(Item { amendment: self.amendments.len() as u32, ..item });
    }
}

impl Observation<'_> {
    /// The cost of a memory access. The upper half of a structured weight holds other latencies.
    pub fn weight(&self) -> u64 {
        if self.event.attr.samples(SampleType::WEIGHT_STRUCT) {
            self.sample.weight & 0xffff_ffff
        } else {
            self.sample.weight
        }
    }

    /// The cycles from the instruction's dispatch to its end, where the processor gives them.
    pub fn instruction_latency(&self) -> u64 {
        if self.event.attr.samples(SampleType::WEIGHT_STRUCT) { self.sample.weight >> 32 & 0xffff } else { 0 }
    }

    /// The cycles from its end to its retirement, where the processor gives them.
    pub fn retire_latency(&self) -> u64 {
        if self.event.attr.samples(SampleType::WEIGHT_STRUCT) { self.sample.weight >> 48 } else { 0 }
    }
}
