//! Notes of each record of a chunk only what ordering needs. It depends on no other chunk, so any worker can do it.

use oxperf_base::{Nanos, Pid, Tid};
use oxperf_format::attr::{AttrFlags, SampleType};
use oxperf_format::metadata::{EventIndex, Metadata};
use oxperf_format::read::Chunk;
use oxperf_format::record::kind;
use std::sync::Arc;

/// A record, and who caused it when.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    /// Zero for a record that is to be taken as it comes.
    pub time: Nanos,
    /// In its chunk.
    pub position: u32,
    pub pid: Pid,
    pub tid: Tid,
    pub event: EventIndex,
    pub is_sample: bool,
}

/// The record that ends a round of drains.
pub(super) struct RoundEnd {
    /// The index of its entry, which is a run of its own.
    pub entry: usize,
    /// The latest time in its chunk before it.
    pub latest: Nanos,
}

/// A chunk, with an entry for each of its records that can be attributed to an event.
pub(crate) struct Scanned {
    pub chunk: Chunk,
    pub entries: Vec<Entry>,
    /// The index of each entry that starts a run in time order.
    pub run_starts: Vec<usize>,
    /// Whether any of its runs can be read from the file once more.
    pub is_block: bool,
    pub(super) round_ends: Vec<RoundEnd>,
    pub(super) latest: Nanos,
    /// The samples that no event could be found for.
    pub(super) damaged_samples: u64,
}

impl Scanned {
    /// For records that are in no recording, and are not ordered.
    pub fn made_up(chunk: Chunk) -> Self {
        let (entries, run_starts, round_ends) = Default::default();
        Self { chunk, entries, run_starts, is_block: false, round_ends, latest: Nanos::ZERO, damaged_samples: 0 }
    }
}

/// All that a scan depends on.
#[derive(Clone)]
pub(super) struct Scanner {
    pub metadata: Arc<Metadata>,
    pub ignores_times: bool,
}

impl Scanner {
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.metadata, &other.metadata) && self.ignores_times == other.ignores_times
    }

    pub fn scan(&self, chunk: Chunk) -> Scanned {
        let metadata = &*self.metadata;
        let first_attr = metadata.events().first().map(|event| &event.attr);
        let is_timed = !self.ignores_times
            && first_attr.is_some_and(|attr| attr.samples(SampleType::TIME) && attr.has(AttrFlags::SAMPLE_ID_ALL));
        let mut entries = Vec::with_capacity(chunk.records().size_hint().0);
        let (mut run_starts, mut round_ends) = (Vec::new(), Vec::new());
        let mut damaged_samples = 0;
        let mut latest = Nanos::ZERO;
        // No entry has this time, so the next one starts a run.
        let mut previous = Nanos::MAX;
        for (position, record) in chunk.records() {
            let is_sample = record.kind == kind::SAMPLE;
            let is_from_kernel = record.kind < kind::ATTR;
            let identity = if is_from_kernel { metadata.identify(record) } else { None };
            if is_sample && identity.is_none() {
                damaged_samples += 1;
                continue;
            }
            let (event, origin) = identity.unwrap_or_default();
            let time = if is_timed && origin.time != Nanos::MAX { origin.time } else { Nanos::ZERO };
            let ends_round = record.kind == kind::FINISHED_ROUND;
            if time < previous || ends_round {
                run_starts.push(entries.len());
            }
            if ends_round {
                round_ends.push(RoundEnd { entry: entries.len(), latest });
            }
            previous = if ends_round { Nanos::MAX } else { time };
            latest = latest.max(time);
            entries.push(Entry { time, position, pid: origin.pid, tid: origin.tid, event, is_sample });
        }
        Scanned { chunk, entries, run_starts, is_block: false, round_ends, latest, damaged_samples }
    }
}
