//! Completes the samples that mean nothing by themselves: those that read counters, and those whose user frames come
//! later.

use super::batch::{Amendment, Batch, Item};
use crate::source::Scanned;
use crate::timeline::Task;
use foldhash::HashMap;
use oxperf_base::Tid;
use oxperf_format::attr::{Attr, AttrFlags, SampleType};
use oxperf_format::bytes::Cursor;
use oxperf_format::record::Record;
use oxperf_format::sample::{Sample, context};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A sample that waits for its user frames.
struct Deferred {
    scanned: Arc<Scanned>,
    item: Item,
    task: Task,
    cookie: u64,
}

/// The user frames of all samples with one cookie.
struct UserFrames {
    cookie: u64,
    callchain: Arc<[u64]>,
}

impl UserFrames {
    fn parse(record: Record) -> Option<Self> {
        let mut input = Cursor::new(record.body());
        let cookie = input.u64()?;
        let count = input.u64()?;
        Some(Self { cookie, callchain: input.words(count)?.iter().collect() })
    }
}

/// A counter that samples read. One that is inherited counts for each thread apart.
#[derive(PartialEq, Eq, Hash)]
struct Counter {
    id: u64,
    thread: Option<Tid>,
}

#[derive(Default)]
pub(super) struct Amender {
    last_readings: HashMap<Counter, u64>,
    deferred: BTreeMap<Tid, Vec<Deferred>>,
}

impl Amender {
    #[inline]
    pub fn is_needed_for(attr: &Attr) -> bool {
        attr.samples(SampleType::READ) || attr.has(AttrFlags::DEFER_CALLCHAIN)
    }

    pub fn keep_threads(&mut self, is_kept: impl Fn(Tid) -> bool) {
        self.last_readings.retain(|counter, _| counter.thread.is_none_or(&is_kept));
    }

    /// Adds a sample to the batch, now or later.
    pub fn admit(&mut self, item: Item, batch: &mut Batch) {
        let scanned = batch.chunks[item.chunk as usize].clone();
        let metadata = batch.metadata.clone();
        let attr = &metadata.event(item.event).attr;
        let Some(sample) = Sample::parse(attr, scanned.chunk.record(item.position).body()) else {
            return batch.items.push(item);
        };
        let mut tail = sample.callchain.iter().rev();
        if let (Some(cookie), Some(context::USER_DEFERRED)) = (tail.next(), tail.next()) {
            let task = batch.task(&item).clone();
            let waiting = self.deferred.entry(task.tid).or_default();
            waiting.push(Deferred { scanned: scanned.clone(), item, task, cookie });
        } else if attr.samples(SampleType::READ) {
            self.split_group(item, &sample, attr, batch);
        } else {
            batch.items.push(item);
        }
    }

    /// Each member's period is what it has counted since the last sample.
    fn split_group(&mut self, item: Item, sample: &Sample, attr: &Attr, batch: &mut Batch) {
        let thread = attr.has(AttrFlags::INHERIT).then_some(sample.origin.tid);
        for reading in sample.reading.values() {
            let last = self.last_readings.insert(Counter { id: reading.id, thread }, reading.value);
            let period = reading.value.saturating_sub(last.unwrap_or(0));
            if period > 0 {
                let member = batch.metadata.event_by_id(reading.id).unwrap_or(item.event);
                let writer = Some(item.event).filter(|writer| *writer != member);
                let amendment = Amendment { period: Some(period), writer, ..Amendment::default() };
                batch.push_amended(Item { event: member, ..item }, amendment);
            }
        }
    }

    /// Passes on a thread's waiting samples, now that the record with its user frames has come.
    pub fn complete(&mut self, tid: Tid, record: Record, batch: &mut Batch) {
        if let Some(waiting) = self.deferred.remove(&tid) {
            release(waiting, UserFrames::parse(record), batch);
        }
    }

    /// At the end, passes on the samples of one thread whose user frames never came. `false` if there is none.
    pub fn give_up_one(&mut self, batch: &mut Batch) -> bool {
        let Some((_, waiting)) = self.deferred.pop_first() else { return false };
        release(waiting, None, batch);
        true
    }
}

fn release(waiting: Vec<Deferred>, frames: Option<UserFrames>, batch: &mut Batch) {
    for Deferred { scanned, item, task, cookie } in waiting {
        let item = Item { chunk: batch.chunk_index(&scanned), task: batch.push_task(task), ..item };
        let user_callchain = match &frames {
            Some(frames) if frames.cookie == cookie => frames.callchain.clone(),
            _ => Arc::default(),
        };
        batch.push_amended(item, Amendment { user_callchain, ..Amendment::default() });
    }
}
