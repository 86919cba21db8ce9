//! Copies the records of one ring to the recorder's buffer, keeping what has to be known about them.

use super::filters::Filters;
use super::losses::LossesByFile;
use super::processes::ObservedProcesses;
use super::rings::Provenance;
use super::strays::SampleStart;
use foldhash::HashMap;
use oxperf_base::Nanos;
use oxperf_format::attr::{SampleType, software};
use oxperf_format::metadata::{Metadata, SnapshotLimit};
use oxperf_format::record::{Record, kind};
use oxperf_format::sample::Sample;
use oxperf_format::sideband::Sideband;

/// What the records have shown so far.
pub(super) struct Seen {
    /// Not kept for whole CPUs, whose processes are all in `/proc`.
    pub processes: Option<ObservedProcesses>,
    pub losses: LossesByFile,
    /// By id: the last value that a group's sample has read. Kept only if there are such samples on whole CPUs.
    pub last_readings: Option<HashMap<u64, u64>>,
    /// The stray samples of whose thread nothing else has told.
    pub doubtful_samples: u64,
    pub last_time: Nanos,
}

#[derive(Clone, Copy)]
struct CopiedRecord {
    /// In the buffer.
    start: usize,
    provenance: Provenance,
}

pub(super) struct RingCopier<'a> {
    metadata: &'a Metadata,
    /// `None` if they relay nothing.
    filters: Option<&'a mut Filters>,
    /// `None` if no sample has a snapshot.
    snapshot_limit: Option<SnapshotLimit<'a>>,
    seen: &'a mut Seen,
    out: &'a mut Vec<u8>,
    previous: Option<CopiedRecord>,
    /// For a spare ring, whose losses are none, and whose records of switches only serve to mend its samples.
    pub keeps_only_samples: bool,
}

impl<'a> RingCopier<'a> {
    pub fn new(
        metadata: &'a Metadata,
        filters: &'a mut Filters,
        snapshot_limit: Option<SnapshotLimit<'a>>,
        seen: &'a mut Seen,
        out: &'a mut Vec<u8>,
    ) -> Self {
        let filters = filters.has_relays().then_some(filters);
        Self { metadata, filters, snapshot_limit, seen, out, previous: None, keeps_only_samples: false }
    }

    #[inline]
    pub fn copy(&mut self, record: Record, provenance: Provenance) {
        let start = self.out.len();
        if record.kind == kind::SAMPLE {
            self.copy_sample(record, provenance);
        } else {
            self.copy_sideband(record);
        }
        self.previous = Some(CopiedRecord { start, provenance });
    }

    #[inline]
    fn copy_sample(&mut self, record: Record, provenance: Provenance) {
        if provenance == Provenance::Stray {
            self.seen.doubtful_samples += 1;
        }
        if let Some(readings) = &mut self.seen.last_readings {
            note_readings(record, self.metadata, readings);
        }
        if let Some(filters) = &mut self.filters
            && let Some((event, _)) = self.metadata.identify(record)
            && filters.is_relayed(event)
        {
            let restored = filters.restore(event, &self.metadata.event(event).attr, record);
            if let Some(record) = restored.as_deref().and_then(Record::first) {
                self.append_sample(record);
            }
        } else {
            self.append_sample(record);
        }
    }

    #[inline]
    fn append_sample(&mut self, record: Record) {
        match self.snapshot_limit {
            Some(limit) => self.metadata.append_trimmed(record, limit, self.out),
            None => self.out.extend_from_slice(record.bytes),
        }
    }

    fn copy_sideband(&mut self, record: Record) {
        match Sideband::parse(record) {
            Some(Sideband::Switch { is_out: true, .. }) => _ = self.align_previous_with(record),
            _ if self.keeps_only_samples => {}
            Some(Sideband::Lost { id, count }) => return self.copy_loss(record, id, count),
            Some(sideband) => {
                if let Some(processes) = &mut self.seen.processes {
                    processes.follow(&sideband);
                }
            }
            None => {}
        }
        if !self.keeps_only_samples {
            self.out.extend_from_slice(record.bytes);
        }
    }

    fn copy_loss(&mut self, record: Record, id: u64, reported: u64) {
        let count = self.seen.losses.take_report(reported);
        if count == reported {
            self.out.extend_from_slice(record.bytes);
        } else if let Some((event, origin)) = self.metadata.identify(record).filter(|_| count > 0) {
            Sideband::Lost { id, count }.append(record.misc, &self.metadata.event(event).attr, origin, self.out);
        }
    }

    /// If the record before a switch is that switch's sample, gives it the switch's thread and time.
    fn align_previous_with(&mut self, switch: Record) -> Option<()> {
        let previous = self.previous?;
        let sample = Record::first(&self.out[previous.start..]).filter(|record| record.kind == kind::SAMPLE)?;
        let (event, _) = self.metadata.identify(sample)?;
        if self.metadata.event(event).attr.is_software(software::CONTEXT_SWITCHES) {
            let (_, origin) = self.metadata.identify(switch)?;
            SampleStart::of_mut(&mut self.out[previous.start..])?.align_with_switch(origin);
            if previous.provenance == Provenance::Stray {
                self.seen.doubtful_samples -= 1;
            }
        }
        Some(())
    }

    /// To be called after the ring's last record.
    pub fn finish(self) {
        let last = self.previous.and_then(|last| Record::first(&self.out[last.start..]));
        if let Some((_, origin)) = last.and_then(|record| self.metadata.identify(record)) {
            self.seen.last_time = self.seen.last_time.max(origin.time);
        }
    }
}

fn note_readings(record: Record, metadata: &Metadata, readings: &mut HashMap<u64, u64>) {
    let Some((event, _)) = metadata.identify(record) else { return };
    let attr = &metadata.event(event).attr;
    if attr.samples(SampleType::READ)
        && let Some(sample) = Sample::parse(attr, record.body())
    {
        readings.extend(sample.reading.values().map(|value| (value.id, value.value)));
    }
}
