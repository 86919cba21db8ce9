//! The way from a run's rings into its sink.

use crate::header;
use crate::sample::heap::HeapWatch;
use crate::sample::runtimes::Scout;
use crate::sample::waits::{WaitPlan, WaitWatch};
use oxperf_base::{Ledger, Machine, Result};
use oxperf_capture::heap::Door;
use oxperf_capture::sample::{SampleConfig, Sampler, Survey};
use oxperf_capture::wait::{Driver, Wakeup};
use oxperf_capture::{Host, Notify};
use oxperf_format::features::feature;
use oxperf_format::metadata::Metadata;
use oxperf_format::sample::Sample;
use oxperf_rewrite::Runtimes;
use oxperf_rewrite::waits::{NoteWriter, WallClockSettings};
use std::ops::ControlFlow;
use std::sync::Arc;

/// Takes the records of a run.
pub(in crate::sample) trait Sink {
    /// `records` are whole, and all from the kernel or made to look so.
    fn write(&mut self, records: &[u8]) -> Result<()>;

    /// The same, when every ring has been drained once, perhaps of nothing. It may leave another buffer in the place of
    /// `records`.
    fn write_round(&mut self, records: &mut Vec<u8>) -> Result<()>;

    /// How many bytes of a sample's stack snapshot are worth passing on.
    fn useful_snapshot(&self, _sample: &Sample) -> usize {
        usize::MAX
    }

    /// Whether records that can wait where they are had better do so.
    fn is_behind(&self) -> bool {
        false
    }

    /// Where each sample wakes the run: whether it holds something back until another round has ended.
    fn awaits_round(&self) -> bool {
        false
    }

    /// Is told of every wakeup, after the loop has done its own part. Says whether the run goes on.
    fn after_wakeup(&mut self, wakeup: &Wakeup, events: &mut OpenEvents, notify: Notify) -> Result<ControlFlow<()>>;
}

/// Open events, with the way from their rings into a sink.
pub(in crate::sample) struct OpenEvents {
    /// If the frames of languages are read.
    pub(super) scout: Option<Scout>,
    /// If waits are timed.
    pub waits: Option<WaitWatch>,
    /// If a heap is sampled.
    pub heap: Option<HeapWatch>,
    pub(super) sampler: Sampler,
    /// Whether events have been turned on or off, and the driver is yet to hear of it.
    pub(super) has_switched: bool,
    /// The header that describes their records.
    pub metadata: Metadata,
    buffer: Vec<u8>,
}

impl OpenEvents {
    /// The events start out disabled, and `driver` wakes for them.
    pub fn open(config: &SampleConfig, host: &Host, driver: &mut Driver, notify: Notify) -> Result<Self> {
        let mut sampler = Sampler::open(config, host, driver.workload(), notify)?;
        let ids_of = |event: usize| sampler.events()[event].ids.clone();
        let mut metadata = header::describe(&host.catalog, sampler.groups(), ids_of)?;
        if !config.branch_filter.is_empty() {
            metadata.features.replace(feature::BRANCH_STACK);
        }
        if let Some(clock) = config.clock {
            header::describe_clock(clock, &mut metadata.features);
        }
        sampler.watch(driver)?;
        Ok(Self { scout: None, waits: None, heap: None, sampler, has_switched: false, metadata, buffer: Vec::new() })
    }

    /// What gives the frames of languages to the unwinder, if they are read.
    pub fn runtimes(&self) -> Option<Arc<dyn Runtimes>> {
        Some(self.scout.as_ref()?.runtimes.clone())
    }

    /// Whether names depend on how soon a sample is unwound.
    pub fn wants_haste(&self) -> bool {
        self.scout.as_ref().is_some_and(|scout| scout.runtimes.wants_haste())
    }

    /// Has waits followed from the start of the run on. Their notes are added to the header.
    pub fn watch_waits(&mut self, mut plan: WaitPlan, machine: &Machine) -> Result<WallClockSettings> {
        plan.settings.cpus = Arc::new(self.sampler.cpus_by_id());
        let settings = plan.settings.clone();
        let notes = NoteWriter::add_to(&mut self.metadata);
        let runtimes = self.scout.as_ref().map(|scout| scout.runtimes.clone());
        self.waits = Some(WaitWatch::start(plan, &self.metadata, notes, machine, runtimes)?);
        Ok(settings)
    }

    /// Has the programs that come to a door let in, and their messages passed on. Those are added to the header.
    pub fn watch_heap(&mut self, door: Door, driver: &mut Driver) -> Result<()> {
        let runtimes = self.scout.as_ref().map(|scout| scout.runtimes.clone());
        self.heap = Some(HeapWatch::start(door, &mut self.metadata, runtimes, driver)?);
        Ok(())
    }

    fn show_to_scout(&self) {
        if let Some(scout) = &self.scout {
            scout.follow(&self.buffer);
        }
    }

    /// Whether the kernel is left out although the user had not asked for that.
    pub fn lacks_kernel(&self) -> bool {
        self.sampler.lacks_kernel()
    }

    /// In bytes.
    pub fn ring_size(&self) -> u64 {
        self.sampler.ring_size()
    }

    /// Passes on what the rings hold, but leaves those that overwrite their oldest samples.
    pub(super) fn drain(&mut self, sink: &mut dyn Sink) -> Result<()> {
        self.pass_round(false, sink)
    }

    /// Passes on what every ring holds.
    pub fn dump(&mut self, sink: &mut dyn Sink) -> Result<()> {
        self.pass_round(true, sink)
    }

    fn pass_round(&mut self, dumps: bool, sink: &mut dyn Sink) -> Result<()> {
        self.buffer.clear();
        if let Some(waits) = &mut self.waits {
            waits.take_notes(&mut self.buffer);
        }
        self.sampler.drain(dumps, &|sample| sink.useful_snapshot(sample), &mut self.buffer);
        self.show_to_scout();
        if let Some(waits) = &mut self.waits {
            self.has_switched |= waits.follow(&self.buffer, &mut self.sampler);
        }
        if let Some(heap) = &mut self.heap {
            heap.follow(&self.buffer);
            // No message may be dropped, so the programs wait instead. A round is not over without their messages.
            if sink.is_behind() && !dumps {
                return sink.write(&self.buffer);
            }
            heap.drain(&mut self.buffer);
        }
        sink.write_round(&mut self.buffer)
    }

    /// Passes on the records that `append` makes, if any.
    pub(super) fn pass_on<T>(
        &mut self,
        sink: &mut dyn Sink,
        append: impl FnOnce(&mut Sampler, &mut Vec<u8>) -> T,
    ) -> Result<T> {
        self.buffer.clear();
        let result = append(&mut self.sampler, &mut self.buffer);
        if !self.buffer.is_empty() {
            self.show_to_scout();
            sink.write(&self.buffer)?;
        }
        Ok(result)
    }

    /// Passes on the records that a file after the first must start with.
    pub fn begin_file(&mut self, sink: &mut dyn Sink) -> Result<()> {
        self.pass_on(sink, Sampler::describe_existing)
    }

    /// The same records, for another thread to make.
    pub fn survey(&mut self) -> Survey {
        self.sampler.survey()
    }

    /// Passes on the last records of a file, with those that tell of its losses. Gives the losses that none tells of.
    pub fn end_file(&mut self, sink: &mut dyn Sink) -> Result<Ledger> {
        self.dump(sink)?;
        self.pass_on(sink, Sampler::account_for_losses)
    }
}
