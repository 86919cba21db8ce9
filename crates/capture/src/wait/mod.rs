//! Waiting: the one event loop, and all that can wake a run.

pub mod control;
mod driver;
mod event_loop;
mod schedule;
mod signals;
mod timer;
pub mod workload;

pub use crate::sys::processor_ticks;
pub use crate::sys::{InheritedSignals, keep_exit_statuses};
pub use driver::{Driver, Signals, TimerId, Wakeup};
pub use event_loop::SourceKey;
pub use schedule::Schedule;
pub use timer::monotonic_time;
