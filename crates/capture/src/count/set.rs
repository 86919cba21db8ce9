//! What plain and shared counters have in common.

use super::layout::CounterLayout;
use crate::{Host, Notify};
use oxperf_base::{Cpu, Result};
use oxperf_format::stat::{Count, Slot};
use std::os::fd::OwnedFd;
use std::sync::Arc;

/// Something that counts.
pub trait CounterSet {
    /// What its slots stand for.
    fn layout(&self) -> &CounterLayout;
    /// Enables what the start of the workload will not.
    fn start(&mut self) -> Result<()>;
    /// Turns on or off the group that an event leads, or all groups. Says whether there is such an event.
    fn switch(&mut self, on: bool, event: Option<&str>) -> Result<bool>;
    /// Tells inherited events again what they were last told.
    fn repeat_switches(&mut self) {}
    /// Passes on what each counter has counted since the last call.
    fn read(&mut self, each: &mut dyn FnMut(Slot, Count), notify: Notify) -> Result<()>;
    /// A descriptor that becomes ready when [`Self::look_for_cgroups`] should be called.
    fn cgroup_watcher(&self) -> Option<Arc<OwnedFd>> {
        None
    }
    /// Starts to count for the cgroups that have appeared.
    fn look_for_cgroups(&mut self, _notify: Notify) {}
    /// Opens new counters on a CPU that has come online. If it is new to the run, it becomes the last place.
    fn open_on_cpu(&mut self, host: &Host, cpu: Cpu) -> Result<()>;
}
