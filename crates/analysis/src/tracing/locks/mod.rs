//! Waits for the kernel's locks, from a recording or as BPF has summed them, and the holds that BPF has summed.

mod kernel_names;
mod ranking;
mod summary;
mod wait;

pub use kernel_names::{KernelNames, KernelPlace};
pub use ranking::{LockFigure, Ranking};
pub use summary::{By, ChosenLock, LockRow, Query, summarize};
pub use wait::{Recorded, Wait, read};
