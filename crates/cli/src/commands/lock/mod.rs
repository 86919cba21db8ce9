//! `lock record`, `lock contention` and `lock hold`

mod contention;
mod hold;
mod table;

use super::record::{self, Preset};
pub use contention::ContentionFlags;
pub use hold::HoldFlags;
use oxperf_base::{Machine, Result};
use oxperf_events::Catalog;

/// `lock record`
pub struct Record;

impl Preset for Record {
    const ABOUT: &'static str = "Record the waits for the kernel's locks";
    // perf looks for the caller at both ends of a wait.
    const EVENTS: &'static str = "lock:contention_begin/call-graph=fp/,lock:contention_end/call-graph=fp/";

    fn prepare(_: &mut record::Flags) -> Result<()> {
        oxperf_runner::summing::locks::check_tracepoints(&Catalog::new(Machine::running()))
    }
}
