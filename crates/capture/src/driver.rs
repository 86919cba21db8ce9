//! Drives a run from the one event loop: the workload, signals, timers, the control channel and the delay.
//! `stat`, `record` and `top` add their own sources, and react to what happens.

pub use crate::event_loop::Key;

use crate::control::{self, Channel, Command, Schedule};
use crate::event_loop::{EventLoop, Ready, Role};
use crate::hotplug;
use crate::sys::BlockedSignals;
use crate::workload::{self, Exit, Workload};
use oxperf_base::{Error, Result};
use rustix::process::Signal;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

const REPEAT_GAPS: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_millis(256);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    Signals,
    Workload,
    /// A process that we did not start.
    Process,
    Control,
    Silence,
    Schedule,
    Repeat,
    DeviceMessages,
    CpuCheck,
    Timer(usize),
    Ring(usize),
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Happening {
    /// After a hang-up its descriptor is no longer watched.
    Ring {
        ring: usize,
        has_hung_up: bool,
    },
    Timer(Timer),
    /// To be answered with [`Driver::answer`].
    Command(Command),
    /// The delay says that events go on or off.
    Switch {
        on: bool,
    },
    /// See [`Driver::repeat_switches_soon`].
    RepeatSwitches,
    /// See [`Driver::watch_cpus`].
    CpusMayHaveChanged,
    /// SIGUSR2.
    UserSignal,
    Resized,
    /// A descriptor that was given to [`Driver::watch`].
    Ready(Key),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timer(usize);

pub struct Driver {
    pub workload: Option<Workload>,
    events: EventLoop<Source>,
    signals: Arc<OwnedFd>,
    timers: Vec<Arc<OwnedFd>>,
    /// With the timer for its silences.
    control: Option<(Channel, Timer)>,
    schedule: Option<(Schedule, Timer)>,
    switches_done: usize,
    /// With the time for which it was last set.
    repeat: Option<(Timer, Duration)>,
    device_messages: Option<Arc<OwnedFd>>,
    cpu_check: Option<Timer>,
    pending: VecDeque<Happening>,
    started: Instant,
    /// The signal that ended the run.
    pub interrupted_by: Option<i32>,
    is_over: bool,
    _blocked: BlockedSignals,
}

fn cannot_wait(error: rustix::io::Errno) -> Error {
    Error::io("cannot wait for events", error)
}

impl Driver {
    /// Takes over the signals that end a run. Threads that are started later leave those to us.
    pub fn new(command: Option<&workload::Command>) -> Result<Self> {
        // Passing the file size limit should fail the write, not end us.
        let caught = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGUSR2, libc::SIGWINCH, libc::SIGXFSZ];
        let (blocked, signals) = BlockedSignals::new(&caught).map_err(cannot_wait)?;
        let mut driver = Self {
            workload: command.map(Workload::prepare).transpose()?,
            events: EventLoop::new().map_err(cannot_wait)?,
            signals: Arc::new(signals),
            timers: Vec::new(),
            control: None,
            schedule: None,
            switches_done: 0,
            repeat: None,
            device_messages: None,
            cpu_check: None,
            pending: VecDeque::new(),
            started: Instant::now(),
            interrupted_by: None,
            is_over: false,
            _blocked: blocked,
        };
        driver.add(driver.signals.clone(), Source::Signals, Role::Auxiliary)?;
        if let Some(handle) = driver.workload.as_ref().map(|workload| workload.handle.clone()) {
            driver.add(handle, Source::Workload, Role::Measured)?;
        }
        Ok(driver)
    }

    fn add(&mut self, descriptor: Arc<OwnedFd>, source: Source, role: Role) -> Result<Key> {
        self.events.add(descriptor, source, role).map_err(cannot_wait)
    }

    pub fn watch_ring(&mut self, descriptor: Arc<OwnedFd>, ring: usize) -> Result<()> {
        self.add(descriptor, Source::Ring(ring), Role::Measured).map(drop)
    }

    /// The run ends when the last of these processes has, if nothing else ends it first.
    pub fn watch_process(&mut self, handle: OwnedFd) -> Result<()> {
        self.add(Arc::new(handle), Source::Process, Role::Measured).map(drop)
    }

    pub fn watch(&mut self, descriptor: Arc<OwnedFd>) -> Result<Key> {
        self.add(descriptor, Source::Other, Role::Auxiliary)
    }

    /// Has [`Happening::CpusMayHaveChanged`] come when the kernel tells of a CPU, and each second: it does not tell in
    /// every container, nor after the machine has slept.
    pub fn watch_cpus(&mut self) -> Result<()> {
        const GAP: Duration = Duration::from_secs(1);
        if let Ok(socket) = hotplug::device_messages().map(Arc::new) {
            self.add(socket.clone(), Source::DeviceMessages, Role::Auxiliary)?;
            self.device_messages = Some(socket);
        }
        let timer = self.new_timer(Some(Source::CpuCheck))?;
        self.set_timer(timer, Some(GAP), GAP);
        self.cpu_check = Some(timer);
        Ok(())
    }

    pub fn await_output(&mut self, key: Key) -> Result<()> {
        self.events.await_output(key).map_err(cannot_wait)
    }

    pub fn unwatch(&mut self, key: Key) {
        self.events.remove(key);
    }

    fn new_timer(&mut self, source: Option<Source>) -> Result<Timer> {
        let timer = Arc::new(
            timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)
                .map_err(cannot_wait)?,
        );
        self.add(timer.clone(), source.unwrap_or(Source::Timer(self.timers.len())), Role::Auxiliary)?;
        self.timers.push(timer);
        Ok(Timer(self.timers.len() - 1))
    }

    /// `None` stops it.
    fn set_timer(&self, timer: Timer, first: Option<Duration>, interval: Duration) {
        let timespec = |time: Duration| Timespec {
            tv_sec: time.as_secs().min(i32::MAX as u64) as _,
            tv_nsec: time.subsec_nanos().into(),
        };
        let first = first.map_or(Duration::ZERO, |first| first.max(Duration::from_nanos(1)));
        _ = timerfd_settime(
            &self.timers[timer.0],
            TimerfdTimerFlags::empty(),
            &Itimerspec { it_value: timespec(first), it_interval: timespec(interval) },
        );
    }

    /// A timer that fires after each `interval`, without drift.
    pub fn every(&mut self, interval: Duration) -> Result<Timer> {
        self.new_timer(None).inspect(|timer| self.set_timer(*timer, Some(interval), interval))
    }

    /// Whether the timer has really fired, and was not set anew since it became ready.
    fn has_fired(&self, timer: Timer) -> bool {
        rustix::io::read(&self.timers[timer.0], &mut [0; 8]).is_ok()
    }

    pub fn listen(&mut self, channel: Channel) -> Result<()> {
        let added = self.events.add(channel.commands.clone(), Source::Control, Role::Auxiliary);
        added.map_err(|error| {
            Error::io("cannot wait on the control channel", error).help("it must be a FIFO, a pipe or a socket")
        })?;
        self.control = Some((channel, self.new_timer(Some(Source::Silence))?));
        Ok(())
    }

    pub fn answer(&self, is_handled: bool) {
        self.control.iter().for_each(|(channel, _)| channel.answer(is_handled));
    }

    /// Starts the clock, the schedule and the workload.
    pub fn start(&mut self, schedule: &Schedule) -> Result<()> {
        self.started = Instant::now();
        if !schedule.switches.is_empty() {
            self.schedule = Some((schedule.clone(), self.new_timer(Some(Source::Schedule))?));
            self.await_next_switch();
        }
        self.workload.as_mut().map_or(Ok(()), Workload::start)
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    fn await_next_switch(&self) {
        if let Some((schedule, timer)) = &self.schedule {
            let next = schedule.switches.get(self.switches_done);
            self.set_timer(*timer, next.map(|moment| moment.saturating_sub(self.elapsed())), Duration::ZERO);
        }
    }

    /// A task that is born while its events are turned on or off can miss that. The kernel may then swap its events
    /// with its parent's, and all later children inherit the mistake. Nothing tells when such a fork is over, so
    /// [`Happening::RepeatSwitches`] comes a few times, at growing distances.
    pub fn repeat_switches_soon(&mut self) -> Result<()> {
        let timer = self.repeat.map_or_else(|| self.new_timer(Some(Source::Repeat)), |(timer, _)| Ok(timer))?;
        self.repeat_after(timer, *REPEAT_GAPS.start());
        Ok(())
    }

    fn repeat_after(&mut self, timer: Timer, gap: Duration) {
        self.repeat = Some((timer, gap));
        self.set_timer(timer, REPEAT_GAPS.contains(&gap).then_some(gap), Duration::ZERO);
    }

    /// Ends the run: [`Self::wait`] gives `None` from now on.
    pub fn stop(&mut self) {
        self.is_over = true;
        self.pending.clear();
    }

    /// The next thing that happens, or `None` when the run is over.
    pub fn wait(&mut self) -> Result<Option<Happening>> {
        while self.pending.is_empty() && !self.is_over {
            match self.events.next().map_err(cannot_wait)? {
                Some(ready) => self.handle(ready),
                None => self.is_over = true,
            }
        }
        Ok(self.pending.pop_front())
    }

    fn handle(&mut self, Ready { key, tag, has_hung_up }: Ready<Source>) {
        match tag {
            Source::Ring(ring) => self.pending.push_back(Happening::Ring { ring, has_hung_up }),
            Source::Timer(index) if self.has_fired(Timer(index)) => {
                self.pending.push_back(Happening::Timer(Timer(index)))
            }
            Source::Timer(_) => {}
            Source::DeviceMessages if self.device_messages.as_deref().is_some_and(hotplug::tells_of_cpus) => {
                self.pending.push_back(Happening::CpusMayHaveChanged)
            }
            Source::CpuCheck if self.cpu_check.is_some_and(|timer| self.has_fired(timer)) => {
                self.pending.push_back(Happening::CpusMayHaveChanged)
            }
            Source::DeviceMessages | Source::CpuCheck => {}
            Source::Other => self.pending.push_back(Happening::Ready(key)),
            Source::Process => self.events.remove(key),
            Source::Workload => {
                self.workload.as_mut().map(Workload::reap);
                self.is_over = true;
            }
            Source::Signals => match self.take_signal() {
                Some(libc::SIGUSR2) => self.pending.push_back(Happening::UserSignal),
                Some(libc::SIGWINCH) => self.pending.push_back(Happening::Resized),
                Some(libc::SIGXFSZ) | None => {}
                Some(signal) => (self.interrupted_by, self.is_over) = (Some(signal), true),
            },
            Source::Control => self.read_commands(key),
            Source::Silence => {
                let has_fired = self.control.as_ref().is_some_and(|(_, timer)| self.has_fired(*timer));
                let command =
                    self.control.as_mut().filter(|_| has_fired).and_then(|(channel, _)| channel.take_unfinished());
                self.pending.extend(command.map(Happening::Command));
            }
            Source::Repeat => {
                if let Some((timer, gap)) = self.repeat.filter(|(timer, _)| self.has_fired(*timer)) {
                    self.pending.push_back(Happening::RepeatSwitches);
                    self.repeat_after(timer, gap * 4);
                }
            }
            Source::Schedule => {
                self.switches_done += 1;
                let on = self.switches_done % 2 == 1;
                self.pending.push_back(Happening::Switch { on });
                self.is_over = !on
                    && self
                        .schedule
                        .as_ref()
                        .is_some_and(|(schedule, _)| schedule.switches.len() == self.switches_done);
                self.await_next_switch();
            }
        }
    }

    fn take_signal(&self) -> Option<i32> {
        let mut information = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.signals, &mut information)
            .ok()
            .and(information.first_chunk().copied().map(i32::from_ne_bytes))
    }

    fn read_commands(&mut self, key: Key) {
        let Some((channel, timer)) = &mut self.control else { return };
        let commands = channel.receive().unwrap_or_else(|| {
            self.events.remove(key);
            channel.take_unfinished().into_iter().collect()
        });
        self.pending.extend(commands.into_iter().map(Happening::Command));
        let (timer, silence) = (*timer, channel.has_unfinished().then_some(control::SILENCE));
        self.set_timer(timer, silence, Duration::ZERO);
    }

    /// Ends the workload if it still runs, as perf does, and waits for it. A second signal kills it.
    pub fn finish(&mut self) -> Option<Exit> {
        let workload = self.workload.as_mut()?;
        if workload.exit().is_some() {
            return workload.exit();
        }
        workload.send(Signal::TERM);
        while let Ok(Some(ready)) = self.events.next() {
            match ready.tag {
                Source::Workload => break,
                Source::Signals if matches!(self.take_signal(), Some(libc::SIGINT | libc::SIGTERM)) => {
                    self.workload.as_ref()?.send(Signal::KILL)
                }
                Source::Signals => {}
                _ => self.events.remove(ready.key),
            }
        }
        let mut exit = self.workload.as_mut()?.reap();
        // Its end was our doing, not its failure.
        if exit.signal == Some(libc::SIGTERM) {
            (exit.code, exit.signal) = (self.interrupted_by.map_or(0, |signal| 128 + signal as u8), None);
        }
        Some(exit)
    }
}

impl Drop for Driver {
    /// A signal that is still pending would end us the moment it is unblocked, before the results are out.
    fn drop(&mut self) {
        while self.take_signal().is_some() {}
    }
}
