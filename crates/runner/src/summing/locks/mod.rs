//! `lock contention` and `lock hold`: the waits for the kernel's locks and their holds, live or from a recording.

mod config;
mod live;
mod recorded;

pub use config::{LockConfig, LockReport};
pub use live::{LockOutcome, LockPlan};
pub use recorded::{check_tracepoints, read_waits};
