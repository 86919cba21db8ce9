//! The one loop that drains rings. What becomes of the records is up to its [`Sink`].
//!
//! The thread that runs it must come back to the rings soon, so a sink leaves all slow work to another.

mod open_events;

pub(super) use open_events::{OpenEvents, Sink};

use super::heap::HeapWatch;
use super::plan::{RuntimeHelp, SamplingPlan};
use super::runtimes::Scout;
use super::waits::WaitWatch;
use crate::Launch;
use crate::control::{self, Controlled};
use oxperf_base::{Ledger, Result};
use oxperf_capture::probes::TemporaryProbe;
use oxperf_capture::sample::SampleConfig;
use oxperf_capture::wait::{Driver, Schedule, Wakeup, monotonic_time};
use oxperf_capture::{Host, Notice, Notify};
use oxperf_format::metadata::Metadata;
use oxperf_format::waits::BLOCKED_EVENT;
use oxperf_rewrite::waits;
use std::time::{Duration, Instant};

/// Between drains while names are read from a running process. A sample is unwound two or three drains after it.
const HASTY_TICK: Duration = Duration::from_millis(4);
/// An interpreter is read only from the drain that tells of it on.
const SCOUTING_TICK: Duration = Duration::from_millis(25);
/// A command that is one has mapped it by then.
const TIME_TO_START: Duration = Duration::from_millis(40);

/// A run that samples, from when its events are open.
pub(super) struct SamplingRun {
    pub driver: Driver,
    pub events: OpenEvents,
    schedule: Schedule,
    /// Whether tasks may be born while the events are being turned on.
    starts_among_forks: bool,
    /// Ticks are then needed only for what a sample leaves to be done.
    wakes_at_each_sample: bool,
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
            let lookouts = if plan.heap.is_some() { Vec::new() } else { events.sampler.lookouts() };
            events.scout = Some(Scout::start(lookouts, &events.metadata, host.machine(), may_ask)?);
        }
        Ok(Self::new(plan, driver, events))
    }

    /// For a caller that has opened the events itself.
    pub fn new(plan: SamplingPlan, driver: Driver, events: OpenEvents) -> Self {
        let starts_among_forks = plan.config.target.is_running_tasks();
        let SampleConfig { schedule, wakes_at_each_sample, .. } = plan.config;
        Self { driver, events, schedule, starts_among_forks, wakes_at_each_sample, _probes: plan.probes }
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

    fn tick_within(&self, longest: Duration, sink: &dyn Sink) -> Duration {
        if self.wakes_at_each_sample {
            return if sink.awaits_round() { HASTY_TICK } else { longest };
        }
        let longest = self.events.waits.as_ref().and_then(WaitWatch::tick).unwrap_or(longest).min(longest);
        let longest = self.events.heap.as_ref().and_then(HeapWatch::tick).unwrap_or(longest).min(longest);
        match &self.events.scout {
            Some(_) if self.events.wants_haste() || self.driver.elapsed() < TIME_TO_START => HASTY_TICK,
            Some(_) => SCOUTING_TICK,
            None => longest,
        }
        .min(longest)
    }

    /// Drains the rings at each tick, and whenever one fills up, until the run is over.
    pub fn drain_until_over(&mut self, longest_tick: Duration, sink: &mut dyn Sink, notify: Notify) -> Result<()> {
        let mut interval = self.tick_within(longest_tick, sink);
        let tick = self.driver.every(interval)?;
        let mut last_drain = Instant::now();
        while let Some(wakeup) = self.driver.wait()? {
            match &wakeup {
                // The tick is near. An earlier round could have a sample unwound before its interpreter has been read.
                Wakeup::RingFilled if self.wakes_at_each_sample && interval == HASTY_TICK => {}
                // Many CPUs must not each have all rings visited.
                Wakeup::RingFilled if self.wakes_at_each_sample && last_drain.elapsed() < HASTY_TICK => {}
                Wakeup::RingFilled => {
                    self.events.drain(sink)?;
                    last_drain = Instant::now();
                }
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
                Wakeup::Ready(key) => {
                    if let Some(heap) = &self.events.heap {
                        heap.admit(*key);
                    }
                }
                Wakeup::Timer(_) | Wakeup::UserSignal | Wakeup::Resized => {}
            }
            if sink.after_wakeup(&wakeup, &mut self.events, notify)?.is_break() {
                self.driver.stop();
            }
            if std::mem::take(&mut self.events.has_switched) {
                self.driver.repeat_switches_soon()?;
            }
            let wanted = self.tick_within(longest_tick, sink);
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
        if let Some(heap) = &mut self.events.heap {
            heap.stop(&mut self.driver);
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
        if let Some(waits) = waits
            && event.is_none_or(|name| name == BLOCKED_EVENT)
        {
            waits.switch(on, sampler);
        }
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
