//! Timers that the event loop can wait for.

use oxperf_base::Nanos;
use rustix::io::Result;
use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create, timerfd_settime,
};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

/// The time on the clock that `-k monotonic` chooses.
pub fn monotonic_time() -> Nanos {
    Duration::try_from(rustix::time::clock_gettime(ClockId::Monotonic)).unwrap_or_default().into()
}

/// A timerfd on the monotonic clock.
pub struct Timer(Arc<OwnedFd>);

impl Timer {
    /// One that is stopped.
    pub fn new() -> Result<Self> {
        let descriptor = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?;
        Ok(Self(Arc::new(descriptor)))
    }

    pub fn descriptor(&self) -> Arc<OwnedFd> {
        self.0.clone()
    }

    pub fn fire_once(&self, delay: Duration) {
        // No delay at all would stop it.
        self.set(delay.max(Duration::from_nanos(1)), Duration::ZERO);
    }

    /// Without drift.
    pub fn fire_every(&self, interval: Duration) {
        self.set(interval.max(Duration::from_nanos(1)), interval);
    }

    pub fn stop(&self) {
        self.set(Duration::ZERO, Duration::ZERO);
    }

    fn set(&self, first: Duration, interval: Duration) {
        let timespec = |time: Duration| Timespec {
            tv_sec: time.as_secs().min(i32::MAX as u64) as _,
            tv_nsec: time.subsec_nanos().into(),
        };
        let setting = Itimerspec { it_value: timespec(first), it_interval: timespec(interval) };
        _ = timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &setting);
    }

    /// Whether it has really fired, and was not set anew since it became ready.
    pub fn has_fired(&self) -> bool {
        rustix::io::read(&self.0, &mut [0; size_of::<u64>()]).is_ok()
    }
}
