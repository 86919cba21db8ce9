//! The one loop that drains rings. What becomes of the records is up to its [`Sink`].
//!
//! The thread that runs it must come back to the rings soon, so a sink leaves all slow work to another.

use super::plan::{RuntimeHelp, SamplingPlan};
use super::runtimes::Scout;
use super::waits::{WaitPlan, WaitWatch};
use crate::control::{self, Controlled};
use crate::{Launch, header};
use oxperf_base::{Ledger, Machine, Result};
use oxperf_capture::probes::TemporaryProbe;
use oxperf_capture::sample::{SampleConfig, Sampler};
use oxperf_capture::wait::{Driver, Schedule, Wakeup, monotonic_time};
use oxperf_capture::{Host, Notice, Notify};
use oxperf_format::features::feature;
use oxperf_format::metadata::Metadata;
use oxperf_format::sample::Sample;
use oxperf_format::waits::BLOCKED_EVENT;
use oxperf_rewrite::Runtimes;
use oxperf_rewrite::waits::{self, NoteWriter, WallClockSettings};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

/// Between drains while names are read from a running process. A sample is unwound two or three drains after it.
const HASTY_TICK: Duration = Duration::from_millis(4);
/// An interpreter is read only from the drain that tells of it on.
const SCOUTING_TICK: Duration = Duration::from_millis(25);
/// A command that is one has mapped it by then.
const TIME_TO_START: Duration = Duration::from_millis(40);

/// Takes the records of a run.
pub(super) trait Sink {
    /// `records` are whole, and all from the kernel or made to look so.
    fn write(&mut self, records: &[u8]) -> Result<()>;

    /// The same, when every ring has been drained once, perhaps of nothing. It may leave another buffer in the place of
    /// `records`.
    fn write_round(&mut self, records: &mut Vec<u8>) -> Result<()>;

    /// How many bytes of a sample's stack snapshot are worth passing on.
    fn useful_snapshot(&self, _sample: &Sample) -> usize {
        usize::MAX
    }

    /// Is told of every wakeup, after the loop has done its own part. Says whether the run goes on.
    fn after_wakeup(&mut self, wakeup: &Wakeup, events: &mut OpenEvents, notify: Notify) -> Result<ControlFlow<()>>;
}

/// Open events, with the way from their rings into a sink.
pub(super) struct OpenEvents {
    /// If the frames of languages are read.
    scout: Option<Scout>,
    /// If waits are timed.
    pub waits: Option<WaitWatch>,
    sampler: Sampler,
    /// Whether events have been turned on or off, and the driver is yet to hear of it.
    has_switched: bool,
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
        Ok(Self { scout: None, waits: None, sampler, has_switched: false, metadata, buffer: Vec::new() })
    }

    /// What gives the frames of languages to the unwinder, if they are read.
    pub fn runtimes(&self) -> Option<Arc<dyn Runtimes>> {
        Some(self.scout.as_ref()?.runtimes.clone())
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
    fn drain(&mut self, sink: &mut dyn Sink) -> Result<()> {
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
        sink.write_round(&mut self.buffer)
    }

    /// Passes on the records that `append` makes, if any.
    fn pass_on<T>(&mut self, sink: &mut dyn Sink, append: impl FnOnce(&mut Sampler, &mut Vec<u8>) -> T) -> Result<T> {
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

    /// Passes on the last records of a file, with those that tell of its losses. Gives the losses that none tells of.
    pub fn end_file(&mut self, sink: &mut dyn Sink) -> Result<Ledger> {
        self.dump(sink)?;
        self.pass_on(sink, Sampler::account_for_losses)
    }
}

/// A run that samples, from when its events are open.
pub(super) struct SamplingRun {
    pub driver: Driver,
    pub events: OpenEvents,
    schedule: Schedule,
    /// Whether tasks may be born while the events are being turned on.
    starts_among_forks: bool,
    /// Last, since a probe cannot be deleted while its events are open.
    _probes: Vec<TemporaryProbe>,
}

impl SamplingRun {
    /// Opens the events, but starts nothing.
    pub fn open(plan: SamplingPlan, host: &Host, mut launch: Launch, notify: Notify) -> Result<Self> {
        if let Some(command) = launch.command.as_mut().filter(|_| plan.runtime_help() == RuntimeHelp::ReadsAndAsks) {
            oxperf_runtimes::prepare_command(&mut command.words, |name| std::env::var_os(name));
        }
        let mut driver = launch.prepare()?;
        let mut events = OpenEvents::open(&plan.config, host, &mut driver, notify)?;
        if plan.runtime_help() != RuntimeHelp::None {
            let may_ask = plan.runtime_help() == RuntimeHelp::ReadsAndAsks;
            events.scout = Some(Scout::start(events.sampler.lookouts(), &events.metadata, host.machine(), may_ask)?);
        }
        Ok(Self::new(plan, driver, events))
    }

    /// For a caller that has opened the events itself.
    pub fn new(plan: SamplingPlan, driver: Driver, events: OpenEvents) -> Self {
        let starts_among_forks = plan.config.target.is_running_tasks();
        Self { driver, events, schedule: plan.config.schedule, starts_among_forks, _probes: plan.probes }
    }

    /// Passes on the records of all that exists already, and starts the events and the command.
    pub fn start(&mut self, sink: &mut dyn Sink, notify: Notify) -> Result<()> {
        let is_enabled = !self.schedule.starts_disabled;
        let workload = self.driver.workload();
        let time = monotonic_time();
        self.events.pass_on(sink, |sampler, out| sampler.start(is_enabled, workload, out))?;
        if let Some(waits) = &mut self.events.waits {
            let mut notes = Vec::new();
            waits.begin(time, is_enabled, &mut self.events.sampler, &mut notes);
            sink.write(&notes)?;
            // Threads that are blocked already are looked at right away.
            self.events.drain(sink)?;
        }
        if !is_enabled {
            notify(control::announce_switch(false, None));
        }
        if self.starts_among_forks {
            self.driver.repeat_switches_soon()?;
        }
        self.driver.start(&self.schedule)
    }

    fn tick_within(&self, longest: Duration) -> Duration {
        let longest = self.events.waits.as_ref().and_then(WaitWatch::tick).unwrap_or(longest).min(longest);
        match &self.events.scout {
            Some(scout) if scout.runtimes.wants_haste() || self.driver.elapsed() < TIME_TO_START => HASTY_TICK,
            Some(_) => SCOUTING_TICK,
            None => longest,
        }
        .min(longest)
    }

    /// Drains the rings at each tick, and whenever one fills up, until the run is over.
    pub fn drain_until_over(&mut self, longest_tick: Duration, sink: &mut dyn Sink, notify: Notify) -> Result<()> {
        let mut interval = self.tick_within(longest_tick);
        let tick = self.driver.every(interval)?;
        while let Some(wakeup) = self.driver.wait()? {
            match &wakeup {
                Wakeup::RingFilled => self.events.drain(sink)?,
                Wakeup::Timer(timer) if *timer == tick => self.events.drain(sink)?,
                Wakeup::RingHungUp(ring) => self.events.sampler.watch_next(*ring, &mut self.driver)?,
                Wakeup::RepeatSwitches => self.events.sampler.repeat_switches(),
                Wakeup::CpusMayHaveChanged => {
                    self.events.pass_on(sink, |sampler, out| sampler.follow_cpus(&mut self.driver, out, notify))??;
                }
                Wakeup::Scheduled { on } => {
                    control::switch(&mut RunWithSink { run: self, sink }, *on, None, notify)?;
                }
                Wakeup::Control(request) => {
                    let is_handled = control::carry_out(&mut RunWithSink { run: self, sink }, request.clone(), notify)?;
                    self.driver.answer(is_handled);
                }
                Wakeup::Timer(_) | Wakeup::UserSignal | Wakeup::Resized | Wakeup::Ready(_) => {}
            }
            if sink.after_wakeup(&wakeup, &mut self.events, notify)?.is_break() {
                self.driver.stop();
            }
            if std::mem::take(&mut self.events.has_switched) {
                self.driver.repeat_switches_soon()?;
            }
            let wanted = self.tick_within(longest_tick);
            if wanted != interval {
                interval = wanted;
                self.driver.reset(tick, interval);
            }
        }
        Ok(())
    }

    /// Stops the events, and passes on their last records. Gives the losses that none of those tells of.
    pub fn stop(&mut self, sink: &mut dyn Sink, notify: Notify) -> Result<Ledger> {
        if let Some(waits) = &mut self.events.waits {
            waits.finish();
            if let Some(warning) = waits.warning() {
                notify(Notice::Warning(warning));
            }
        }
        self.events.sampler.stop();
        let losses = self.events.end_file(sink)?;
        for remark in self.events.sampler.remarks() {
            notify(remark);
        }
        Ok(losses)
    }
}

struct RunWithSink<'a> {
    run: &'a mut SamplingRun,
    sink: &'a mut dyn Sink,
}

impl Controlled for RunWithSink<'_> {
    fn driver(&mut self) -> &mut Driver {
        &mut self.run.driver
    }

    fn switch_events(&mut self, on: bool, event: Option<&str>) -> Result<bool> {
        let OpenEvents { sampler, waits, .. } = &mut self.run.events;
        let Some(waits) = waits.as_mut().filter(|_| event.is_none_or(|name| name == BLOCKED_EVENT)) else {
            return Ok(sampler.switch(on, event));
        };
        waits.switch(on, sampler);
        Ok(sampler.switch(on, event))
    }

    fn describe_events(&self) -> Result<Metadata> {
        let mut metadata = self.run.events.metadata.clone();
        if let Some(watch) = &self.run.events.waits {
            waits::describe(&mut metadata, watch.plan.settings.keeps_all_wakers);
        }
        Ok(metadata)
    }

    fn take_snapshot(&mut self) -> Result<bool> {
        self.run.events.dump(self.sink)?;
        Ok(true)
    }
}
