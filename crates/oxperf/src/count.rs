//! Counting, with the counters and the sums that `oxperf stat` uses.

use crate::{Error, Result};
use oxperf_base::Pid;
use oxperf_capture::Host;
use oxperf_capture::target::Target;
use oxperf_format::stat;
use oxperf_runner::count::{DirectCounters, EventCount};
use std::time::Duration;

/// Open counters, which count only while they are enabled. Threads and processes that start later are counted too.
pub struct Counters {
    counters: DirectCounters,
}

/// What one event has counted.
#[derive(Clone, Debug)]
pub struct Count {
    event: String,
    count: stat::Count,
}

impl Count {
    /// The event's name, as it was given.
    pub fn event(&self) -> &str {
        &self.event
    }

    /// The count, scaled up for any time that the event had to wait for a hardware counter. Clocks count nanoseconds.
    pub fn value(&self) -> u64 {
        self.count.value
    }

    /// The CPU time for which it was meant to count.
    pub fn time_enabled(&self) -> Duration {
        Duration::from_nanos(self.count.enabled)
    }

    /// The CPU time for which it did. If that is zero, the value says nothing.
    pub fn time_running(&self) -> Duration {
        Duration::from_nanos(self.count.running)
    }
}

impl Counters {
    /// Counters for the calling thread. For a user who may not watch the kernel, they count user code only.
    pub fn for_this_thread(events: &str) -> Result<Self> {
        Self::open(events, Target::CallingThread)
    }

    /// Counters for all threads of a process.
    pub fn for_process(pid: u32, events: &str) -> Result<Self> {
        Self::open(events, Target::Processes(vec![Pid(pid)].into()))
    }

    fn open(events: &str, target: Target) -> Result<Self> {
        let counters = DirectCounters::open(events, target, &Host::running()).map_err(Error)?;
        Ok(Self { counters })
    }

    /// Starts counting. The kernel can miss a thread that is born during this call or [`Self::disable`]; calling
    /// again mends that.
    pub fn enable(&mut self) -> Result<()> {
        self.counters.switch(true).map_err(Error)
    }

    /// Stops counting.
    pub fn disable(&mut self) -> Result<()> {
        self.counters.switch(false).map_err(Error)
    }

    /// What each event has counted since the last read, in the order in which they were given.
    pub fn read(&mut self) -> Result<Vec<Count>> {
        let counts = self.counters.read().map_err(Error)?;
        Ok(counts.into_iter().map(|EventCount { name, count }| Count { event: name, count }).collect())
    }

    /// Counts just while `work` runs.
    pub fn measure<T>(&mut self, work: impl FnOnce() -> T) -> Result<(T, Vec<Count>)> {
        self.read()?;
        self.enable()?;
        let outcome = work();
        self.disable()?;
        Ok((outcome, self.read()?))
    }
}
