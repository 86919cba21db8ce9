//! Counting: sets of counters, and the run that reads them.

mod affinity;
mod cost;
mod counters;
mod layout;
mod run;
mod serve;
mod shared;
mod tools;

pub use cost::Cost;
pub use counters::Counters;
pub use layout::Layout;
pub use run::{Counting, Step};
pub use serve::{Scrape, listen_for_scrapes};

use crate::Notify;
use crate::cgroup::Selector;
use crate::control::Schedule;
use crate::target::Target;
use oxperf_base::Result;
use oxperf_events::EventGroup;
use oxperf_format::stat::{Count, Slot};

#[derive(Clone, Debug)]
pub struct Config {
    pub groups: Vec<EventGroup>,
    pub target: Target,
    pub inherits: bool,
    /// Every event is counted for each of these cgroups.
    pub cgroups: Option<Selector>,
    /// Whether they share one set of events, whose counts a BPF program divides among them.
    pub shares_counters: bool,
    pub schedule: Schedule,
    /// Whether a controller may turn single events on and off.
    pub is_controlled: bool,
}

impl Config {
    pub fn new(groups: Vec<EventGroup>, target: Target) -> Self {
        Self {
            groups,
            target,
            inherits: true,
            cgroups: None,
            shares_counters: false,
            schedule: Schedule::default(),
            is_controlled: false,
        }
    }
}

/// Something that counts.
pub trait Source {
    fn layout(&self) -> &Layout;
    /// Enables what the start of the workload will not.
    fn start(&mut self) -> Result<()>;
    /// Turns on or off the group that an event leads, or all groups. Says whether there is such an event.
    fn switch(&mut self, on: bool, event: Option<&str>) -> Result<bool>;
    /// Tells inherited events again what they were last told.
    fn repeat_switches(&mut self) {}
    /// Passes on what each counter has counted since the last call.
    fn read(&mut self, each: &mut dyn FnMut(Slot, Count), notify: Notify) -> Result<()>;
    /// A descriptor that becomes ready when [`Self::look_for_changes`] should be called.
    fn watcher(&self) -> Option<std::sync::Arc<std::os::fd::OwnedFd>> {
        None
    }
    fn look_for_changes(&mut self, _notify: Notify) {}
    /// Opens new counters on a CPU that has come online. If it is new to the run, it becomes the last place.
    fn open_on_cpu(&mut self, cpu: u32, catalog: &oxperf_events::Catalog) -> Result<()>;
}
