//! What a driver tells its run.

use crate::wait::control::ControlRequest;
use crate::wait::event_loop::SourceKey;

/// Why a run has been woken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wakeup {
    /// A ring is filling up.
    RingFilled,
    /// The event through which this ring was watched has ended, and is no longer watched.
    RingHungUp(usize),
    /// See [`super::Driver::every`].
    Timer(TimerId),
    /// To be answered with [`super::Driver::answer`].
    Control(ControlRequest),
    /// The delay says that events go on or off.
    Scheduled {
        /// Which of the two.
        on: bool,
    },
    /// See [`super::Driver::repeat_switches_soon`].
    RepeatSwitches,
    /// The kernel has told of a CPU, or it is time to look anyway.
    CpusMayHaveChanged,
    /// SIGUSR2
    UserSignal,
    /// SIGWINCH
    Resized,
    /// A descriptor that was given to [`super::Driver::watch`].
    Ready(SourceKey),
}

/// Names a timer of one driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimerId(pub(super) usize);
