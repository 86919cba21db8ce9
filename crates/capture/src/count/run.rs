//! A counting run. The caller asks for the next step, and reads the counters when a step says so.

use super::serve::{Scrape, Server};
use super::{Config, Counters, Layout, Source, tools};
use crate::control::{self, Channel, Command};
use crate::driver::{Driver, Happening, Timer};
use crate::hotplug::Watcher;
use crate::target::{Target, process_of};
use crate::workload::{self, Exit};
use crate::{Notice, Notify, header};
use oxperf_base::Result;
use oxperf_events::{Catalog, Tool};
use oxperf_format::stat::{Count, Slot};
use std::net::TcpListener;
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// Time to print what has been counted since the last.
    Interval,
    /// To be answered with [`Counting::respond`].
    Scrape(Scrape),
}

pub struct Counting<'a> {
    config: &'a Config,
    catalog: &'a Catalog,
    driver: Driver,
    source: Box<dyn Source>,
    watcher: Option<crate::driver::Key>,
    server: Option<Server>,
    interval: Option<Timer>,
    timeout: Option<Timer>,
    /// Watches threads, which cannot be waited for.
    liveness: Option<Timer>,
    /// Whether a controller waits for its answer until the interval that its command caused has been printed.
    owes_answer: bool,
    /// The time for which the counters have been on before now, and since when they are, if they are.
    counted_time: Duration,
    enabled_at: Option<Duration>,
    /// What each tool event was at the last read.
    last_tool_times: [Duration; 3],
    cpu_times: tools::CpuTimes,
    cpus: Option<Watcher>,
    /// How long the run took, once it is over.
    ended_at: Option<Duration>,
}

impl<'a> Counting<'a> {
    pub fn open(
        config: &'a Config,
        command: Option<&workload::Command>,
        control: Option<Channel>,
        catalog: &'a Catalog,
        notify: Notify,
    ) -> Result<Self> {
        let mut driver = Driver::new(command)?;
        workload::raise_descriptor_limit();
        control.map_or(Ok(()), |channel| driver.listen(channel))?;
        let workload = driver.workload.as_ref().map(|workload| workload.pid);
        let mut cpus = None;
        if let Target::Cpus(watched) = &config.target {
            driver.watch_cpus()?;
            cpus = Some(Watcher::new(&catalog.machine, watched, watched));
        }
        let source: Box<dyn Source> = match config.cgroups.as_ref().filter(|_| config.shares_counters) {
            Some(selector) => Box::new(super::shared::SharedCounters::open(config, selector, catalog, notify)?),
            None => Box::new(Counters::open(config, catalog, workload, notify)?),
        };
        let watcher = source.watcher().map(|watcher| driver.watch(watcher)).transpose()?;
        let (counted_time, last_tool_times) = Default::default();
        let (server, interval, timeout, liveness, enabled_at, ended_at) = Default::default();
        Ok(Self {
            config,
            catalog,
            driver,
            source,
            watcher,
            server,
            interval,
            timeout,
            liveness,
            owes_answer: false,
            counted_time,
            enabled_at,
            last_tool_times,
            cpu_times: Default::default(),
            cpus,
            ended_at,
        })
    }

    pub fn layout(&self) -> &Layout {
        self.source.layout()
    }

    pub fn serve(&mut self, listener: TcpListener) -> Result<()> {
        Server::new(listener, &mut self.driver).map(|server| self.server = Some(server))
    }

    pub fn respond(&mut self, scrape: Scrape, body: &[u8]) {
        self.server.iter_mut().for_each(|server| server.respond(scrape, body, &mut self.driver));
    }

    pub fn start(&mut self, interval: Option<Duration>, timeout: Option<Duration>, notify: Notify) -> Result<()> {
        match &self.config.target {
            _ if self.driver.workload.is_some() => {}
            Target::Processes(pids) => {
                let handles: Vec<_> =
                    pids.iter().filter_map(|pid| workload::process_handle(process_of(*pid)?).ok()).collect();
                if handles.is_empty() {
                    self.driver.stop();
                }
                handles.into_iter().try_for_each(|handle| self.driver.watch_process(handle))?;
            }
            Target::Threads(_) => self.liveness = Some(self.driver.every(Duration::from_millis(100))?),
            _ => {}
        }
        if self.has_tool(|tool| tool != Tool::Duration) {
            self.last_tool_times[1..].copy_from_slice(&self.cpu_times.so_far(&self.config.target, None));
        }
        if self.config.schedule.starts_disabled {
            notify(control::announce_switch(false, None));
        } else {
            self.source.start()?;
            self.enabled_at = Some(Duration::ZERO);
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
        self.driver.interrupted_by.is_some()
    }

    /// `None` when the run is over.
    pub fn step(&mut self, notify: Notify) -> Result<Option<Step>> {
        if std::mem::take(&mut self.owes_answer) {
            self.driver.answer(true);
        }
        while let Some(happening) = self.driver.wait()? {
            match happening {
                Happening::Timer(timer) if Some(timer) == self.interval => return Ok(Some(Step::Interval)),
                Happening::Timer(timer) if Some(timer) == self.timeout => self.driver.stop(),
                Happening::Timer(timer) if Some(timer) == self.liveness => {
                    if matches!(&self.config.target, Target::Threads(tids) if !tids.iter().any(|tid| crate::target::is_alive(*tid)))
                    {
                        self.driver.stop();
                    }
                }
                Happening::RepeatSwitches => self.source.repeat_switches(),
                Happening::CpusMayHaveChanged => self.follow_cpus(notify),
                Happening::Switch { on } => _ = self.switch(on, None, notify)?,
                Happening::Command(Command::Switch { on, event }) => {
                    let exists = self.switch(on, event.as_deref(), notify)?;
                    self.owes_answer = exists && self.interval.is_some();
                    if self.owes_answer {
                        return Ok(Some(Step::Interval));
                    }
                    self.driver.answer(exists);
                }
                Happening::Command(command) => {
                    let is_handled = self.obey(command, notify)?;
                    self.driver.answer(is_handled);
                }
                Happening::Ready(key) if Some(key) == self.watcher => self.source.look_for_changes(notify),
                Happening::Ready(key) => {
                    if let Some(scrape) = self.server.as_mut().and_then(|server| server.serve(key, &mut self.driver)) {
                        return Ok(Some(Step::Scrape(scrape)));
                    }
                }
                _ => {}
            }
        }
        self.follow_cpus(notify);
        Ok(None)
    }

    fn obey(&mut self, command: Command, notify: Notify) -> Result<bool> {
        match command {
            Command::List(listing) => {
                let metadata = header::describe(self.catalog, &self.config.groups, |_| Vec::new())?;
                notify(Notice::Status(oxperf_format::naming::list_events(&metadata, listing)));
            }
            Command::Stop => self.driver.stop(),
            Command::Ping | Command::Switch { .. } => {}
            Command::Snapshot => return Ok(false),
            Command::Unknown(text) => {
                notify(control::unknown_command(&text));
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn switch(&mut self, on: bool, event: Option<&str>, notify: Notify) -> Result<bool> {
        let exists = self.source.switch(on, event)?;
        self.driver.repeat_switches_soon()?;
        if exists && (on || event.is_none()) {
            self.counted_time = self.time_counted();
            self.enabled_at = on.then(|| self.elapsed());
        }
        notify(if exists { control::announce_switch(on, event) } else { control::no_such_event(event) });
        Ok(exists)
    }

    fn time_counted(&self) -> Duration {
        self.counted_time + self.enabled_at.map_or(Duration::ZERO, |since| self.elapsed().saturating_sub(since))
    }

    fn has_tool(&self, is_meant: impl Fn(Tool) -> bool) -> bool {
        self.layout().events.iter().filter_map(|spec| spec.tool()).any(is_meant)
    }

    /// Passes on what each counter has counted since the last call. Tool events are counted at the first place.
    pub fn read(&mut self, each: &mut dyn FnMut(Slot, Count), notify: Notify) -> Result<()> {
        let workload = self.driver.workload.as_ref().filter(|_| self.config.target == Target::Workload);
        let [user, system] = match workload.and_then(|workload| workload.exit()) {
            Some(exit) => [exit.user_time, exit.system_time],
            None if self.has_tool(|tool| tool != Tool::Duration) => {
                self.cpu_times.so_far(&self.config.target, workload.map(|workload| workload.pid))
            }
            None => Default::default(),
        };
        let times = [self.time_counted(), user, system];
        let since = [0, 1, 2].map(|tool| times[tool].saturating_sub(self.last_tool_times[tool]).as_nanos() as u64);
        self.last_tool_times = [0, 1, 2].map(|tool| times[tool].max(self.last_tool_times[tool]));
        for (event, tool) in
            self.source.layout().events.iter().enumerate().filter_map(|(event, spec)| Some((event, spec.tool()?)))
        {
            each(
                Slot { place: 0, cgroup: 0, event },
                Count { value: since[tool as usize - 1], enabled: since[0], running: since[0] },
            );
        }
        self.source.read(each, notify)
    }

    fn follow_cpus(&mut self, notify: Notify) {
        if self.cpus.is_some() && self.has_tool(|tool| tool != Tool::Duration) {
            // A CPU's times are listed only while it is online.
            self.cpu_times.so_far(&self.config.target, None);
        }
        let Some(cpus) = &mut self.cpus else { return };
        let mut open = |cpu| self.source.open_on_cpu(cpu, self.catalog);
        cpus.follow("counted", &mut open, notify);
    }

    /// Stops the clock and the counters, and ends the workload if it still runs. The counters can still be read.
    pub fn finish(&mut self) -> Result<Option<Exit>> {
        self.ended_at = Some(self.elapsed());
        let has_exited = self.driver.workload.as_ref().is_some_and(|workload| workload.exit().is_some());
        if !has_exited || self.config.target != Target::Workload {
            self.source.switch(false, None)?;
        }
        Ok(self.driver.finish())
    }
}
