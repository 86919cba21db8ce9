//! Turns context switches into samples whose period is the time that a thread was off its CPU.

use oxperf_analysis::profile::{BLOCKED_EVENT, PREEMPTED_EVENT};
use oxperf_base::{Address, Nanos, Tid};
use oxperf_format::attr::{Attr, SampleType, software};
use oxperf_format::bytes::Put;
use oxperf_format::metadata::{Event, EventIndex, Metadata};
use oxperf_format::record::{self, kind, misc};
use oxperf_format::sample::{Origin, Sample};
use oxperf_format::sideband::Sideband;
use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, OnceLock};

/// What fits into a record beside a sample's other fields.
const LONGEST_CALLCHAIN: usize = record::MAX_SIZE / size_of::<u64>() - 16;

/// When a recording began and ended, on its own clock. A wait that spans either is counted up to there.
#[derive(Default)]
pub struct WallClock {
    /// `None` if the observed threads start under our eyes.
    pub start: Option<Nanos>,
    /// To be set before the last record is handed over.
    pub end: Arc<OnceLock<Nanos>>,
    /// Whether a filter, a cgroup or a list of CPUs chooses among the switches. Their records tell of all, so only those
    /// with a sample are then waits.
    pub is_selective: bool,
    /// For a later file of a run: where the waits that outlast the file before it arrive.
    pub from_earlier_file: Option<Receiver<OpenWaits>>,
    /// Where those that outlast this one go.
    pub to_next_file: Option<Sender<OpenWaits>>,
}

/// The waits that were going on at the end of a file, as if they had begun then.
#[derive(Default)]
pub struct OpenWaits(BTreeMap<Tid, Wait>);

fn switch_event(metadata: &Metadata) -> Option<EventIndex> {
    let samples_switches =
        |event: &Event| event.attr.is_software(software::CONTEXT_SWITCHES) && event.name.starts_with(BLOCKED_EVENT);
    metadata.events().iter().position(samples_switches).map(EventIndex::at)
}

/// The event that samples switches becomes two: one for each reason to be off the CPU.
pub fn describe(metadata: &mut Metadata) {
    let Some(index) = switch_event(metadata) else { return };
    let unused_id = metadata.events().iter().flat_map(|event| &event.ids).max().map_or(1, |last| last + 1);
    let event = &mut metadata.events_mut()[index.index()];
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

/// A thread that is off its CPU.
struct Wait {
    /// Who left the CPU, and when.
    origin: Origin,
    /// Zero where there is no stack: without privilege, and for a wait that began before us.
    ip: Address,
    misc: u16,
    callchain: Vec<u64>,
    is_preempted: bool,
}

impl Wait {
    fn without_stack(origin: Origin) -> Self {
        Self { origin, ip: Address(0), misc: misc::USER, callchain: Vec::new(), is_preempted: false }
    }

    fn has_stack(&self) -> bool {
        self.ip != Address(0)
    }
}

/// Follows each thread from leaving a CPU to getting one again.
pub struct WaitTimer<'a> {
    switch_event: EventIndex,
    attr: Attr,
    blocked_id: u64,
    preempted_id: u64,
    clock: &'a WallClock,
    waits: BTreeMap<Tid, Wait>,
}

impl<'a> WaitTimer<'a> {
    /// `metadata` has been through [`describe`]. `None` if it has no event that samples switches. It waits until
    /// the earlier file, if there is one, has been rewritten.
    pub fn new(metadata: &Metadata, clock: &'a WallClock) -> Option<Self> {
        let switch_event = switch_event(metadata)?;
        let blocked = metadata.event(switch_event);
        let preempted = metadata.events().last()?;
        let OpenWaits(waits) =
            clock.from_earlier_file.as_ref().and_then(|earlier| earlier.recv().ok()).unwrap_or_default();
        Some(Self {
            switch_event,
            attr: blocked.attr,
            blocked_id: *blocked.ids.first()?,
            preempted_id: *preempted.ids.first()?,
            clock,
            waits,
        })
    }

    pub fn is_switch(&self, event: EventIndex) -> bool {
        event == self.switch_event
    }

    /// Takes the sample of a switch, which comes just before the switch's own record.
    pub fn begin_with_stack(&mut self, sample: &Sample, misc: u16, callchain: Vec<u64>) {
        let wait = Wait { origin: sample.origin, ip: sample.ip, misc, callchain, is_preempted: false };
        self.waits.insert(sample.origin.tid, wait);
    }

    /// A thread that is sampled on a CPU is not waiting.
    pub fn note_running(&mut self, tid: Tid) {
        self.waits.remove(&tid);
    }

    /// Appends a sample if this record ends a wait.
    pub fn follow(&mut self, sideband: &Sideband, origin: Origin, out: &mut Vec<u8>) {
        match *sideband {
            Sideband::Switch { is_out: true, preempted, .. } => self.begin(origin, preempted),
            Sideband::Switch { is_out: false, .. } => {
                if let Some(wait) = self.waits.remove(&origin.tid) {
                    self.append_sample(&wait, origin.time, out);
                }
            }
            // A thread that we attached to is waiting, unless it shows otherwise by leaving a CPU or by ending.
            Sideband::Comm { pid, tid, .. } if origin.time == Nanos::ZERO && !self.clock.is_selective => {
                if let Some(time) = self.clock.start {
                    self.waits.insert(tid, Wait::without_stack(Origin { pid, tid, time, ..origin }));
                }
            }
            Sideband::Exit(task) => self.note_running(task.tid),
            _ => {}
        }
    }

    fn begin(&mut self, origin: Origin, is_preempted: bool) {
        let wait = match self.waits.remove(&origin.tid) {
            Some(sampled) if sampled.has_stack() => sampled,
            _ if self.clock.is_selective => return,
            _ => Wait::without_stack(origin),
        };
        self.waits.insert(origin.tid, Wait { is_preempted, ..wait });
    }

    fn append_sample(&self, wait: &Wait, end: Nanos, out: &mut Vec<u8>) {
        let length = end - wait.origin.time;
        // The idle task waits for nothing.
        if length == Nanos::ZERO || matches!(wait.origin.tid, Tid::IDLE | Tid::UNKNOWN) {
            return;
        }
        let id = if wait.is_preempted { self.preempted_id } else { self.blocked_id };
        let mut sample = Sample::default();
        sample.origin = Origin { time: end, id, ..wait.origin };
        sample.ip = wait.ip;
        sample.period = length.0;
        record::append(out, kind::SAMPLE, wait.misc, |out| {
            sample.append_head(&self.attr, out);
            if self.attr.samples(SampleType::CALLCHAIN) {
                let callchain = &wait.callchain[..wait.callchain.len().min(LONGEST_CALLCHAIN)];
                out.put_u64(callchain.len() as u64).put_words(callchain);
            }
        });
    }

    /// Counts the waits that are still going on, and leaves their rest to the next file.
    pub fn finish(mut self, out: &mut Vec<u8>) {
        let Some(&end) = self.clock.end.get() else { return };
        for wait in self.waits.values() {
            self.append_sample(wait, end, out);
        }
        if let Some(next_file) = &self.clock.to_next_file {
            for wait in self.waits.values_mut() {
                wait.origin.time = end;
            }
            _ = next_file.send(OpenWaits(self.waits));
        }
    }
}
