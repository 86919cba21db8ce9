//! What it means when a descriptor of the loop is ready.

use super::{Controller, Driver, Tag, Wakeup};
use crate::hotplug;
use crate::wait::control;
use crate::wait::event_loop::{Ready, SourceKey};
use std::time::Duration;

const LAST_REPEAT: Duration = Duration::from_millis(256);

impl Driver {
    /// `None` for what is no concern of the run.
    pub(super) fn interpret(&mut self, Ready { key, tag, has_hung_up }: Ready<Tag>) -> Option<Wakeup> {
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
}
