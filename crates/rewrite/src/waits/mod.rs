//! Accounts for all of each thread's time: turns context switches into samples whose period is the time that it was
//! off its CPU, and says who ended each wait.
//!
//! The records of switches give the times, and are all that the totals depend on. Stacks and wakers come from the
//! samples of further [`Helper`] events, and from the recorder's [`Note`]s. Any of those may be missing.

mod clock;
mod events;
mod holders;
mod notes;
mod output;
mod sums;
#[cfg(test)]
mod tests;
mod thread;
mod threads;
mod timer;
mod wakers;
mod wakings;

pub use clock::{WallClock, WallClockSettings};
pub use events::{Helper, describe};
pub use notes::{Look, Note, NoteWriter};
pub use sums::Thresholds;
pub use threads::OpenWaits;
pub(crate) use timer::WaitTimer;
pub use wakings::WakingFields;
