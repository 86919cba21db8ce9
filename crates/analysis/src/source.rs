//! The first stage: reads a recording chunk by chunk, and notes of each record only what ordering needs.

use oxperf_base::{Ledger, Loss, Nanos, Pid, Result, Tid};
use oxperf_format::attr::{AttrFlags, SampleType};
use oxperf_format::metadata::EventIndex;
use oxperf_format::read::{Chunk, Reader};
use oxperf_format::record::kind;

/// How far time may step back within one ring.
const RING_DISORDER: Nanos = Nanos::from_millis(10);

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

/// A chunk, with an entry for each of its records that can be attributed to an event.
pub(crate) struct Scanned {
    pub chunk: Chunk,
    pub entries: Vec<Entry>,
}

/// A recording's streams, of which only a directory recording has several.
pub(crate) struct Source {
    pub reader: Reader,
    /// Gives every record the time zero, which leaves them in the order of the file.
    pub ignores_times: bool,
    /// The samples that no event could be found for.
    pub ledger: Ledger,
    /// Nothing earlier than this is still to be read.
    settled: Nanos,
    /// The latest time in each stream; `None` once it has ended.
    latest: Vec<Option<Nanos>>,
    latest_at_last_round: Nanos,
}

impl Source {
    pub fn new(reader: Reader) -> Self {
        Self {
            latest: vec![Some(Nanos::ZERO); reader.stream_count()],
            reader,
            ignores_times: false,
            ledger: Ledger::default(),
            settled: Nanos::ZERO,
            latest_at_last_round: Nanos::ZERO,
        }
    }

    /// The time up to which everything has been read.
    pub fn settled(&self) -> Nanos {
        self.settled
    }

    pub fn has_ended(&self) -> bool {
        self.latest.iter().all(Option::is_none)
    }

    /// Reads on in the stream that is furthest behind. `None` if that one has ended.
    pub fn read(&mut self) -> Result<Option<Scanned>> {
        let behind = self.latest.iter().enumerate().filter_map(|(stream, latest)| Some(((*latest)?, stream))).min();
        let Some((mut latest, stream)) = behind else { return Ok(None) };
        let scanned = self.reader.next_chunk(stream)?.map(|chunk| self.scan(chunk, &mut latest));
        self.latest[stream] = scanned.is_some().then_some(latest);
        match self.latest.iter().flatten().min() {
            None => self.settled = Nanos::MAX,
            // Each of several streams is one ring, and has no rounds.
            Some(earliest) if self.latest.len() > 1 => self.settled = *earliest - RING_DISORDER,
            Some(_) => {}
        }
        Ok(scanned)
    }

    fn scan(&mut self, chunk: Chunk, latest_in_stream: &mut Nanos) -> Scanned {
        let metadata = self.reader.metadata();
        let first_attr = metadata.events().first().map(|event| &event.attr);
        let is_timed = !self.ignores_times
            && first_attr.is_some_and(|attr| attr.samples(SampleType::TIME) && attr.has(AttrFlags::SAMPLE_ID_ALL));
        let mut latest = *latest_in_stream;
        let mut entries = Vec::with_capacity(chunk.records().size_hint().0);
        for (position, record) in chunk.records() {
            let is_sample = record.kind == kind::SAMPLE;
            let is_from_kernel = record.kind < kind::ATTR;
            let identity = if is_from_kernel { metadata.identify(record) } else { None };
            if is_sample && identity.is_none() {
                self.ledger.enter(Loss::DamagedSample, 1);
                continue;
            }
            let (event, origin) = identity.unwrap_or_default();
            let mut time = if is_timed && origin.time != Nanos::MAX { origin.time } else { Nanos::ZERO };
            latest = latest.max(time);
            if record.kind == kind::FINISHED_ROUND && self.latest.len() == 1 {
                // Every ring has been drained since the last round, so nothing older than that round is left.
                self.settled = self.latest_at_last_round;
                self.latest_at_last_round = latest;
                time = self.settled;
            }
            entries.push(Entry { time, position, pid: origin.pid, tid: origin.tid, event, is_sample });
        }
        *latest_in_stream = latest;
        Scanned { chunk, entries }
    }
}
