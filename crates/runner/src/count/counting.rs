//! Open counters and all that a run waits for. Its owner asks for the next step, and reads when a step says so.

use super::tools::{CpuClock, Stopwatch, ToolTimes};
use crate::control::{self, Controlled};
use crate::header;
use crate::launch::Launch;
use crate::scrape::{Scrape, ScrapeListener, ScrapeServer};
use crate::task_watch::TaskWatch;
use oxperf_base::Result;
use oxperf_capture::count::{CountConfig, CounterLayout, CounterSet, Counters, SharedCounters};
use oxperf_capture::hotplug::CpuWatcher;
use oxperf_capture::target::Target;
use oxperf_capture::tasks::CpuTime;
use oxperf_capture::wait::control::ControlRequest;
use oxperf_capture::wait::workload::Exit;
use oxperf_capture::wait::{Driver, SourceKey, TimerId, Wakeup};
use oxperf_capture::{Host, Notify};
use oxperf_events::Tool;
use oxperf_format::metadata::Metadata;
use oxperf_format::stat::{Count, Slot};
use std::time::Duration;

/// A reason to read the counters.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    /// An interval is over.
    Interval,
    /// To be answered with [`Counting::respond`].
    Scrape(Scrape),
}

pub(super) struct Counting<'a> {
    config: &'a CountConfig,
    host: &'a Host,
    driver: Driver,
    counters: Box<dyn CounterSet>,
    tasks: TaskWatch<'a>,
    cpus: Option<CpuWatcher>,
    cgroup_watcher: Option<SourceKey>,
    server: Option<ScrapeServer>,
    interval: Option<TimerId>,
    timeout: Option<TimerId>,
    /// Whether a controller waits for its answer until the interval that its request has ended is shown.
    owes_answer: bool,
    stopwatch: Stopwatch,
    cpu_clock: CpuClock,
    /// As of the last read.
    tool_times: ToolTimes,
    /// How long the run took, once it is over.
    ended_at: Option<Duration>,
}

impl<'a> Counting<'a> {
    /// The command is held until [`Self::start`].
    pub fn open(config: &'a CountConfig, launch: Launch, host: &'a Host, notify: Notify) -> Result<Self> {
        let mut driver = launch.prepare()?;
        let mut cpus = None;
        if let Target::Cpus(watched) = &config.target {
            driver.watch_cpus()?;
            cpus = Some(CpuWatcher::new(host.machine(), watched, watched));
        }
        let counters: Box<dyn CounterSet> = match &config.cgroups {
            Some(selector) if config.shares_counters => Box::new(SharedCounters::open(config, selector, host, notify)?),
            _ => Box::new(Counters::open(config, host, driver.workload(), notify)?),
        };
        Ok(Self {
            config,
            host,
            tasks: TaskWatch::new(host.machine(), &config.target, &mut driver)?,
            cgroup_watcher: counters.cgroup_watcher().map(|watcher| driver.watch(watcher)).transpose()?,
            driver,
            counters,
            cpus,
            server: None,
            interval: None,
            timeout: None,
            owes_answer: false,
            stopwatch: Stopwatch::default(),
            cpu_clock: CpuClock::default(),
            tool_times: ToolTimes::default(),
            ended_at: None,
        })
    }

    pub fn layout(&self) -> &CounterLayout {
        self.counters.layout()
    }

    /// Has [`Step::Scrape`] come for each client that asks.
    pub fn serve(&mut self, listener: ScrapeListener) -> Result<()> {
        self.server = Some(ScrapeServer::new(listener, &mut self.driver)?);
        Ok(())
    }

    pub fn respond(&mut self, scrape: Scrape, body: &[u8]) {
        if let Some(server) = &mut self.server {
            server.respond(scrape, body, &mut self.driver);
        }
    }

    pub fn start(&mut self, interval: Option<Duration>, timeout: Option<Duration>, notify: Notify) -> Result<()> {
        self.tool_times.cpu = self.cpu_time();
        if self.config.schedule.starts_disabled {
            notify(control::announce_switch(false, None));
        } else {
            self.counters.start()?;
            self.stopwatch.switch(true, Duration::ZERO);
        }
        self.driver.start(&self.config.schedule)?;
        self.interval = interval.map(|interval| self.driver.every(interval)).transpose()?;
        self.timeout = timeout.map(|timeout| self.driver.every(timeout)).transpose()?;
        Ok(())
    }

    pub fn elapsed(&self) -> Duration {
        self.ended_at.unwrap_or_else(|| self.driver.elapsed())
    }

    pub fn stop(&mut self) {
        self.driver.stop();
    }

    pub fn was_interrupted(&self) -> bool {
        self.driver.was_interrupted()
    }

    /// `None` when the run is over.
    pub fn step(&mut self, notify: Notify) -> Result<Option<Step>> {
        if self.owes_answer {
            self.owes_answer = false;
            self.driver.answer(true);
        }
        while let Some(wakeup) = self.driver.wait()? {
            if let Some(step) = self.handle(wakeup, notify)? {
                return Ok(Some(step));
            }
        }
        self.follow_cpus(notify);
        Ok(None)
    }

    fn handle(&mut self, wakeup: Wakeup, notify: Notify) -> Result<Option<Step>> {
        match wakeup {
            Wakeup::Timer(timer) if Some(timer) == self.interval => return Ok(Some(Step::Interval)),
            Wakeup::Timer(timer) if Some(timer) == self.timeout => self.driver.stop(),
            Wakeup::Ready(key) if Some(key) == self.cgroup_watcher => self.counters.look_for_cgroups(notify),
            Wakeup::RepeatSwitches => self.counters.repeat_switches(),
            Wakeup::CpusMayHaveChanged => self.follow_cpus(notify),
            Wakeup::Scheduled { on } => _ = control::switch(self, on, None, notify)?,
            Wakeup::Control(request) => {
                let ends_interval = self.interval.is_some() && matches!(request, ControlRequest::Switch { .. });
                let is_done = control::carry_out(self, request, notify)?;
                if is_done && ends_interval {
                    self.owes_answer = true;
                    return Ok(Some(Step::Interval));
                }
                self.driver.answer(is_done);
            }
            other => {
                self.tasks.handle(&other, &mut self.driver);
                if let Some(server) = &mut self.server {
                    return Ok(server.handle(&other, &mut self.driver).map(Step::Scrape));
                }
            }
        }
        Ok(None)
    }

    /// The target's so far, if any event needs it.
    fn cpu_time(&mut self) -> CpuTime {
        let is_needed = self.layout().events.iter().any(|spec| spec.tool().is_some_and(|tool| tool != Tool::Duration));
        match self.driver.workload_exit() {
            Some(exit) if self.config.target == Target::Workload => exit.cpu_time,
            _ if is_needed => self.cpu_clock.read(self.host.machine(), &self.config.target, self.driver.workload()),
            _ => CpuTime::default(),
        }
    }

    /// Passes on what each counter has counted since the last call. Tool events are counted at the first place.
    pub fn read(&mut self, each: &mut dyn FnMut(Slot, Count), notify: Notify) -> Result<()> {
        let now = ToolTimes { cpu: self.cpu_time(), duration: self.stopwatch.read(self.elapsed()) };
        let added = self.tool_times.advance_to(now);
        for (event, spec) in self.layout().events.iter().enumerate() {
            if let Some(tool) = spec.tool() {
                each(Slot { place: 0, cgroup: 0, event }, added.count(tool));
            }
        }
        self.counters.read(each, notify)
    }

    fn follow_cpus(&mut self, notify: Notify) {
        if self.cpus.is_some() {
            // A CPU's times are listed only while it is online, so they are noted now.
            self.cpu_time();
        }
        if let Some(cpus) = &mut self.cpus {
            cpus.follow("counted", &mut |cpu| self.counters.open_on_cpu(self.host, cpu), notify);
        }
    }

    /// Stops the clock and the counters, and ends the command if it still runs. The counters can still be read.
    pub fn finish(&mut self) -> Result<Option<Exit>> {
        self.ended_at = Some(self.elapsed());
        let has_target_ended = self.config.target == Target::Workload && self.driver.workload_exit().is_some();
        if !has_target_ended {
            self.counters.switch(false, None)?;
        }
        Ok(self.driver.finish())
    }
}

impl Controlled for Counting<'_> {
    fn driver(&mut self) -> &mut Driver {
        &mut self.driver
    }

    fn switch_events(&mut self, on: bool, event: Option<&str>) -> Result<bool> {
        let exists = self.counters.switch(on, event)?;
        // When one event goes off, the others go on counting.
        if exists && (on || event.is_none()) {
            self.stopwatch.switch(on, self.elapsed());
        }
        Ok(exists)
    }

    fn describe_events(&self) -> Result<Metadata> {
        header::describe(&self.host.catalog, &self.config.groups, |_| Vec::new())
    }

    fn take_snapshot(&mut self) -> Result<bool> {
        Ok(false)
    }
}
