//! Drives a run from the one event loop: the workload, signals, timers, the control channel and the delay. A run adds
//! its own sources, and reacts to each [`Wakeup`].

mod sources;
#[cfg(test)]
mod tests;
mod wakeup;

pub use wakeup::{TimerId, Wakeup};

use super::control::Channel;
use super::event_loop::{EventLoop, Role, SourceKey};
use super::schedule::Schedule;
use super::signals::TakenSignals;
use super::timer::Timer;
use super::workload::{self, Command, Exit, Workload};
use crate::hotplug;
use oxperf_base::{Error, Pid, Result};
use rustix::io::Errno;
use rustix::process::Signal;
use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

const FIRST_REPEAT: Duration = Duration::from_millis(1);

/// Who gets the signals that end a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signals {
    /// The driver, for as long as it lives. Threads that are started meanwhile leave them to it.
    Taken,
    /// Whoever has them: the process is not ours.
    Left,
}

/// What a descriptor in the loop is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tag {
    Signals,
    StopRequest,
    Workload,
    /// A process that we did not start.
    Process,
    Control,
    Silence,
    Schedule,
    Repeat,
    DeviceMessages,
    CpuCheck,
    Timer(TimerId),
    Ring(usize),
    Other,
}

struct Controller {
    channel: Channel,
    silence: Timer,
}

struct Switches {
    moments: VecDeque<Duration>,
    are_on: bool,
    timer: Timer,
}

struct Repeat {
    timer: Timer,
    gap: Duration,
}

/// All that a run waits for.
pub struct Driver {
    workload: Option<Workload>,
    events: EventLoop<Tag>,
    timers: Vec<Timer>,
    controller: Option<Controller>,
    switches: Option<Switches>,
    repeat: Option<Repeat>,
    device_messages: Option<Arc<OwnedFd>>,
    cpu_check: Option<Timer>,
    pending: VecDeque<Wakeup>,
    started: Instant,
    /// The signal that ended the run.
    interrupted_by: Option<i32>,
    is_over: bool,
    /// Last, so that it outlives all else.
    signals: Option<TakenSignals>,
}

fn cannot_wait(error: Errno) -> Error {
    Error::io("cannot wait for events", error)
}

impl Driver {
    /// Forks the command, if there is one, and holds it until [`Self::start`].
    pub fn new(command: Option<&Command>, signals: Signals) -> Result<Self> {
        let signals = match signals {
            Signals::Taken => Some(TakenSignals::new().map_err(cannot_wait)?),
            Signals::Left => None,
        };
        let workload = command.map(Workload::prepare).transpose()?;
        let mut events = EventLoop::new().map_err(cannot_wait)?;
        if let Some(signals) = &signals {
            events.add(signals.descriptor.clone(), Tag::Signals, Role::Auxiliary).map_err(cannot_wait)?;
        }
        if let Some(workload) = &workload {
            events.add(workload.handle.clone(), Tag::Workload, Role::Measured).map_err(cannot_wait)?;
        }
        Ok(Self {
            workload,
            events,
            timers: Vec::new(),
            controller: None,
            switches: None,
            repeat: None,
            device_messages: None,
            cpu_check: None,
            pending: VecDeque::new(),
            started: Instant::now(),
            interrupted_by: None,
            is_over: false,
            signals,
        })
    }

    /// The process of the command.
    pub fn workload(&self) -> Option<Pid> {
        self.workload.as_ref().map(|workload| workload.pid)
    }

    /// How the command ended, if it has.
    pub fn workload_exit(&self) -> Option<Exit> {
        self.workload.as_ref()?.exit()
    }

    /// Whether a signal has ended the run.
    pub fn was_interrupted(&self) -> bool {
        self.interrupted_by.is_some()
    }

    fn add(&mut self, descriptor: Arc<OwnedFd>, tag: Tag, role: Role) -> Result<SourceKey> {
        self.events.add(descriptor, tag, role).map_err(cannot_wait)
    }

    fn add_timer(&mut self, tag: Tag) -> Result<Timer> {
        let timer = Timer::new().map_err(cannot_wait)?;
        self.add(timer.descriptor(), tag, Role::Auxiliary)?;
        Ok(timer)
    }

    pub(crate) fn watch_ring(&mut self, event: Arc<OwnedFd>, ring: usize) -> Result<()> {
        self.add(event, Tag::Ring(ring), Role::Measured).map(drop)
    }

    /// The run ends when the last of these processes has, if nothing else ends it first. Says whether any is there.
    pub fn watch_processes(&mut self, pids: &[Pid]) -> Result<bool> {
        let mut is_any_there = false;
        for handle in pids.iter().filter_map(|pid| workload::process_handle(*pid).ok()) {
            self.add(Arc::new(handle), Tag::Process, Role::Measured)?;
            is_any_there = true;
        }
        Ok(is_any_there)
    }

    /// The run ends when this has input or hangs up.
    pub fn stop_on(&mut self, descriptor: OwnedFd) -> Result<()> {
        self.add(Arc::new(descriptor), Tag::StopRequest, Role::Auxiliary).map(drop)
    }

    /// Has [`Wakeup::Ready`] come whenever this has input.
    pub fn watch(&mut self, descriptor: Arc<OwnedFd>) -> Result<SourceKey> {
        self.add(descriptor, Tag::Other, Role::Auxiliary)
    }

    /// From now on it is ready when it takes output.
    pub fn await_output(&mut self, key: SourceKey) -> Result<()> {
        self.events.await_output(key).map_err(cannot_wait)
    }

    /// Undoes [`Self::watch`].
    pub fn unwatch(&mut self, key: SourceKey) {
        self.events.remove(key);
    }

    /// Has [`Wakeup::CpusMayHaveChanged`] come when the kernel tells of a CPU, and each second: it does not tell in
    /// every container, nor after the machine has slept.
    pub fn watch_cpus(&mut self) -> Result<()> {
        if let Ok(socket) = hotplug::device_messages().map(Arc::new) {
            self.add(socket.clone(), Tag::DeviceMessages, Role::Auxiliary)?;
            self.device_messages = Some(socket);
        }
        let timer = self.add_timer(Tag::CpuCheck)?;
        timer.fire_every(Duration::from_secs(1));
        self.cpu_check = Some(timer);
        Ok(())
    }

    /// Gives a timer another interval, from now on.
    pub fn reset(&self, TimerId(index): TimerId, interval: Duration) {
        self.timers[index].fire_every(interval);
    }

    /// A timer that fires after each `interval`, without drift.
    pub fn every(&mut self, interval: Duration) -> Result<TimerId> {
        let id = TimerId(self.timers.len());
        let timer = self.add_timer(Tag::Timer(id))?;
        timer.fire_every(interval);
        self.timers.push(timer);
        Ok(id)
    }

    /// Has [`Wakeup::Control`] come for each request.
    pub fn listen(&mut self, channel: Channel) -> Result<()> {
        self.events.add(channel.requests.clone(), Tag::Control, Role::Auxiliary).map_err(|error| {
            Error::io("cannot wait on the control channel", error).help("it must be a FIFO, a pipe or a socket")
        })?;
        self.controller = Some(Controller { channel, silence: self.add_timer(Tag::Silence)? });
        Ok(())
    }

    /// Answers the controller's last request.
    pub fn answer(&self, is_handled: bool) {
        if let Some(controller) = &self.controller {
            controller.channel.answer(is_handled);
        }
    }

    /// Starts the clock, the schedule and the workload.
    pub fn start(&mut self, schedule: &Schedule) -> Result<()> {
        self.started = Instant::now();
        if let Some(first) = schedule.switches.first() {
            let timer = self.add_timer(Tag::Schedule)?;
            timer.fire_once(first.saturating_sub(self.elapsed()));
            self.switches = Some(Switches { moments: schedule.switches.clone().into(), are_on: false, timer });
        }
        match &mut self.workload {
            Some(workload) => workload.start(),
            None => Ok(()),
        }
    }

    /// Since the start.
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// A task that is born while its events are turned on or off can miss that. The kernel may then swap its events
    /// with its parent's, and all later children inherit the mistake. Nothing tells when such a fork is over, so
    /// [`Wakeup::RepeatSwitches`] comes a few times, at growing distances.
    pub fn repeat_switches_soon(&mut self) -> Result<()> {
        let timer = match self.repeat.take() {
            Some(repeat) => repeat.timer,
            None => self.add_timer(Tag::Repeat)?,
        };
        timer.fire_once(FIRST_REPEAT);
        self.repeat = Some(Repeat { timer, gap: FIRST_REPEAT });
        Ok(())
    }

    /// Ends the run: [`Self::wait`] gives `None` from now on.
    pub fn stop(&mut self) {
        self.is_over = true;
        self.pending.clear();
    }

    /// The next thing that happens, or `None` when the run is over.
    pub fn wait(&mut self) -> Result<Option<Wakeup>> {
        while self.pending.is_empty() && !self.is_over {
            match self.events.next().map_err(cannot_wait)? {
                Some(ready) => {
                    let wakeup = self.interpret(ready);
                    self.pending.extend(wakeup);
                }
                None => self.is_over = true,
            }
        }
        Ok(self.pending.pop_front())
    }

    /// Ends the workload if it still runs, as perf does, and waits for it. A second signal kills it.
    pub fn finish(&mut self) -> Option<Exit> {
        let workload = self.workload.as_mut()?;
        if let Some(exit) = workload.exit() {
            return Some(exit);
        }
        workload.send(Signal::TERM);
        while let Ok(Some(ready)) = self.events.next() {
            match ready.tag {
                Tag::Workload => break,
                Tag::Signals => {
                    if let Some(libc::SIGINT | libc::SIGTERM) = self.signals.as_ref().and_then(TakenSignals::next) {
                        workload.send(Signal::KILL);
                    }
                }
                _ => self.events.remove(ready.key),
            }
        }
        let mut exit = workload.reap();
        // Its end was our doing, not its failure.
        if exit.signal == Some(libc::SIGTERM) {
            exit.signal = None;
            exit.code = self.interrupted_by.map_or(0, workload::status_after_signal);
        }
        Some(exit)
    }
}
