//! Drives a run from the one event loop: the workload, signals, timers, the control channel and the delay. A run adds
//! its own sources, and reacts to each [`Wakeup`].

use super::control::{self, Channel, ControlRequest};
use super::event_loop::{EventLoop, Ready, Role, SourceKey};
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
const LAST_REPEAT: Duration = Duration::from_millis(256);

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

/// Why a run has been woken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wakeup {
    /// A ring is filling up.
    RingFilled,
    /// The event through which this ring was watched has ended, and is no longer watched.
    RingHungUp(usize),
    /// See [`Driver::every`].
    Timer(TimerId),
    /// To be answered with [`Driver::answer`].
    Control(ControlRequest),
    /// The delay says that events go on or off.
    Scheduled {
        /// Which of the two.
        on: bool,
    },
    /// See [`Driver::repeat_switches_soon`].
    RepeatSwitches,
    /// The kernel has told of a CPU, or it is time to look anyway.
    CpusMayHaveChanged,
    /// SIGUSR2
    UserSignal,
    /// SIGWINCH
    Resized,
    /// A descriptor that was given to [`Driver::watch`].
    Ready(SourceKey),
}

/// Names a timer of one driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimerId(usize);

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

    fn interpret(&mut self, Ready { key, tag, has_hung_up }: Ready<Tag>) -> Option<Wakeup> {
        match tag {
            Tag::Ring(ring) if has_hung_up => return Some(Wakeup::RingHungUp(ring)),
            Tag::Ring(_) => return Some(Wakeup::RingFilled),
            Tag::Timer(id) => return self.timers[id.0].has_fired().then_some(Wakeup::Timer(id)),
            Tag::DeviceMessages => {
                return hotplug::tells_of_cpus(self.device_messages.as_ref()?).then_some(Wakeup::CpusMayHaveChanged);
            }
            Tag::CpuCheck => return self.cpu_check.as_ref()?.has_fired().then_some(Wakeup::CpusMayHaveChanged),
            Tag::Other => return Some(Wakeup::Ready(key)),
            Tag::Signals => return self.interpret_signal(),
            Tag::Silence => return self.end_silence(),
            Tag::Repeat => return self.repeat_again(),
            Tag::Schedule => return self.switch_on_schedule(),
            Tag::Control => self.read_requests(key),
            Tag::Process => self.events.remove(key),
            Tag::StopRequest => self.is_over = true,
            Tag::Workload => {
                self.workload.as_mut()?.reap();
                self.is_over = true;
            }
        }
        None
    }

    fn interpret_signal(&mut self) -> Option<Wakeup> {
        match self.signals.as_ref()?.next()? {
            libc::SIGUSR2 => Some(Wakeup::UserSignal),
            libc::SIGWINCH => Some(Wakeup::Resized),
            libc::SIGXFSZ => None,
            signal => {
                self.interrupted_by = Some(signal);
                self.is_over = true;
                None
            }
        }
    }

    fn end_silence(&mut self) -> Option<Wakeup> {
        let controller = self.controller.as_mut().filter(|controller| controller.silence.has_fired())?;
        controller.channel.take_unfinished().map(Wakeup::Control)
    }

    fn repeat_again(&mut self) -> Option<Wakeup> {
        let repeat = self.repeat.as_mut().filter(|repeat| repeat.timer.has_fired())?;
        repeat.gap *= 4;
        if repeat.gap <= LAST_REPEAT {
            repeat.timer.fire_once(repeat.gap);
        }
        Some(Wakeup::RepeatSwitches)
    }

    fn switch_on_schedule(&mut self) -> Option<Wakeup> {
        let switches = self.switches.as_mut()?;
        switches.moments.pop_front();
        switches.are_on = !switches.are_on;
        match switches.moments.front() {
            Some(next) => switches.timer.fire_once(next.saturating_sub(self.started.elapsed())),
            None => {
                switches.timer.stop();
                // The last range is over.
                self.is_over = !switches.are_on;
            }
        }
        Some(Wakeup::Scheduled { on: switches.are_on })
    }

    fn read_requests(&mut self, key: SourceKey) {
        let Some(Controller { channel, silence }) = &mut self.controller else { return };
        let requests = channel.receive().unwrap_or_else(|| {
            self.events.remove(key);
            Vec::from_iter(channel.take_unfinished())
        });
        self.pending.extend(requests.into_iter().map(Wakeup::Control));
        if channel.has_unfinished() { silence.fire_once(control::SILENCE) } else { silence.stop() }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_switches_in_turn_and_ends_with_its_last_range() {
        let mut driver = Driver::new(None, Signals::Left).unwrap();
        driver.start(&Schedule::parse("1-2,3-4").unwrap()).unwrap();
        let wakeups: Vec<Wakeup> = std::iter::from_fn(|| driver.wait().unwrap()).collect();
        assert_eq!(wakeups, [true, false, true, false].map(|on| Wakeup::Scheduled { on }));
    }

    #[test]
    fn a_run_that_takes_no_signals_ends_when_its_owner_hangs_up() {
        let (stopped, stop) = std::io::pipe().unwrap();
        let mut driver = Driver::new(None, Signals::Left).unwrap();
        driver.stop_on(stopped.into()).unwrap();
        let timer = driver.every(Duration::from_millis(1)).unwrap();
        assert_eq!(driver.wait().unwrap(), Some(Wakeup::Timer(timer)));
        drop(stop);
        while driver.wait().unwrap().is_some() {}
        assert!(!driver.was_interrupted());
    }
}
