//! `sched record`, `sched latency`, `sched map` and `sched timehist`

mod history;
mod latency;
mod map;

pub use history::HistoryFlags;
pub use latency::LatencyFlags;
pub use map::MapFlags;

use super::record::{self, Preset};
use oxperf_base::{Error, Result};

/// `sched record`
pub struct Record;

impl Preset for Record {
    const ABOUT: &'static str = "Record the scheduler's events, on every CPU";
    const EVENTS: &'static str = "sched:sched_switch,sched:sched_stat_runtime,sched:sched_process_fork,\
        sched:sched_wakeup_new,sched:sched_migrate_task,sched:sched_waking";

    /// A task is woken and switched to by others, so its own events do not tell its story.
    fn prepare(flags: &mut record::Flags) -> Result<()> {
        let target = &mut flags.sampling.target;
        if !target.pid.is_empty() || !target.tid.is_empty() {
            return Err(Error::new("`sched record` watches whole CPUs")
                .help("choose tasks later, with `sched timehist -p PID`"));
        }
        target.all_cpus = true;
        Ok(())
    }
}
