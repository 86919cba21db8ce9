//! Turns context switches into samples whose period is the time that a thread was off its CPU.

use oxperf_analysis::profile::{BLOCKED_EVENT, PREEMPTED_EVENT};
use oxperf_base::{Nanos, Pid, Tid};
use oxperf_format::attr::{Attr, SampleType, software};
use oxperf_format::bytes::Put;
use oxperf_format::metadata::{Event, Metadata};
use oxperf_format::record::{self, Record, kind, misc};
use oxperf_format::sample::{Origin, Sample};
use oxperf_format::sideband::Sideband;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// When a recording began and ended, on its own clock. A wait that spans either is counted up to there.
#[derive(Clone, Default)]
pub struct WallClock {
    /// `None` if the observed threads start under our eyes.
    pub start: Option<u64>,
    pub end: Arc<AtomicU64>,
    /// Whether a filter, a cgroup or a list of CPUs chooses among the switches. Their records tell of all, so only those
    /// with a sample are then waits.
    pub is_selective: bool,
}

fn switch_event(metadata: &Metadata) -> Option<usize> {
    metadata
        .events()
        .iter()
        .position(|event| event.attr.is_software(software::CONTEXT_SWITCHES) && event.name.starts_with(BLOCKED_EVENT))
}

/// The event that samples switches becomes two: one for each reason to be off the CPU.
pub fn describe(metadata: &mut Metadata) {
    let Some(index) = switch_event(metadata) else { return };
    let unused_id = metadata.events().iter().flat_map(|event| &event.ids).max().map_or(1, |last| last + 1);
    let event = &mut metadata.events_mut()[index];
    event.name = BLOCKED_EVENT.to_owned();
    event.attr.sample_type &= SampleType::IDENTIFIER
        | SampleType::IP
        | SampleType::TID
        | SampleType::TIME
        | SampleType::CPU
        | SampleType::CALLCHAIN;
    event.attr.sample_type |= SampleType::PERIOD;
    let attr = event.attr;
    metadata.add_event(Event { name: PREEMPTED_EVENT.to_owned(), attr, ids: vec![unused_id] });
}

/// A thread that is off its CPU. Without privilege, and for a wait that began before us, there is no stack.
struct Absence {
    origin: Origin,
    ip: u64,
    misc: u16,
    callchain: Vec<u64>,
    is_preempted: bool,
}

impl Absence {
    fn new(origin: Origin) -> Self {
        Self { origin, ip: 0, misc: misc::USER, callchain: Vec::new(), is_preempted: false }
    }
}

pub struct OffCpu {
    event: usize,
    attr: Attr,
    /// Of the blocked and the preempted event.
    ids: [u64; 2],
    clock: WallClock,
    absences: BTreeMap<u32, Absence>,
}

impl OffCpu {
    /// `metadata` has been through [`describe`].
    pub fn new(metadata: &Metadata, clock: WallClock) -> Option<Self> {
        let (event, events) = (switch_event(metadata)?, metadata.events());
        Some(Self {
            event,
            attr: events[event].attr,
            ids: [*events[event].ids.first()?, events.last()?.ids[0]],
            clock,
            absences: BTreeMap::new(),
        })
    }

    pub fn is_switch(&self, event: u16) -> bool {
        usize::from(event) == self.event
    }

    pub fn leave(&mut self, sample: &Sample, misc: u16, callchain: Vec<u64>) {
        self.absences
            .insert(sample.origin.tid.0, Absence { ip: sample.ip.0, misc, callchain, ..Absence::new(sample.origin) });
    }

    pub fn notice(&mut self, record: Record, metadata: &Metadata, out: &mut Vec<u8>) {
        let Some((sideband, (_, origin))) = Sideband::parse(record).zip(metadata.identify(record)) else { return };
        match sideband {
            Sideband::Switch { is_out: true, preempted, .. } => {
                // The sample with the stack comes just before, if there is one.
                let sampled = self.absences.remove(&origin.tid.0).filter(|absence| absence.ip != 0);
                let unsampled = (!self.clock.is_selective).then(|| Absence::new(origin));
                if let Some(absence) = sampled.or(unsampled) {
                    self.absences.insert(origin.tid.0, Absence { is_preempted: preempted, ..absence });
                }
            }
            Sideband::Switch { .. } => self
                .absences
                .remove(&origin.tid.0)
                .into_iter()
                .for_each(|absence| self.append(&absence, origin.time.0, out)),
            // A thread that we attached to is waiting, unless it shows otherwise by leaving a CPU or by ending.
            Sideband::Comm { pid: Pid(pid), tid: Tid(tid), .. } if origin.time.0 == 0 && !self.clock.is_selective => {
                self.absences.extend(self.clock.start.map(|time| {
                    (tid, Absence::new(Origin { pid: Pid(pid), tid: Tid(tid), time: Nanos(time), ..origin }))
                }));
            }
            Sideband::Exit(task) => _ = self.absences.remove(&task.tid.0),
            _ => {}
        }
    }

    /// A thread that is sampled on a CPU is not waiting.
    pub fn run(&mut self, tid: u32) {
        self.absences.remove(&tid);
    }

    fn append(&self, absence: &Absence, time: u64, out: &mut Vec<u8>) {
        let mut sample = Sample::default();
        sample.origin = Origin { time: Nanos(time), id: self.ids[usize::from(absence.is_preempted)], ..absence.origin };
        (sample.ip.0, sample.period) = (absence.ip, time.saturating_sub(absence.origin.time.0));
        // The idle task waits for nothing.
        if sample.period > 0 && !matches!(absence.origin.tid.0, 0 | oxperf_format::sample::UNKNOWN) {
            record::append(out, kind::SAMPLE, absence.misc, |out| {
                sample.append_head(&self.attr, out);
                if self.attr.samples(SampleType::CALLCHAIN) {
                    let callchain = &absence.callchain[..absence.callchain.len().min(record::MAX_SIZE / 8 - 16)];
                    out.put_u64(callchain.len() as u64).put_words(callchain);
                }
            });
        }
    }

    /// Counts the waits that are still going on.
    pub fn finish(self, out: &mut Vec<u8>) {
        self.absences.values().for_each(|absence| self.append(absence, self.clock.end.load(Ordering::Relaxed), out));
    }
}
