use crate::{Error, Result};
use oxperf_base::Machine;
use oxperf_capture::count::{self, Source};
use oxperf_capture::target::Target;
use oxperf_events::Catalog;
use oxperf_format::stat;
use std::time::Duration;

/// Open counters, which count only while they are enabled. Threads and processes that start later are counted too.
pub struct Counters {
    counters: count::Counters,
    names: Vec<String>,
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
        Self::open(events, Target::CallingThread).map_err(Error)
    }

    /// Counters for all threads of a process.
    pub fn for_process(pid: u32, events: &str) -> Result<Self> {
        Self::open(events, Target::Processes(vec![pid])).map_err(Error)
    }

    fn open(events: &str, target: Target) -> oxperf_base::Result<Self> {
        let catalog = Catalog::new(Machine::running());
        let mut config = count::Config::new(catalog.parse(events)?, target);
        config.schedule.starts_disabled = true;
        let specs = || config.groups.iter().flat_map(|group| &group.members);
        if let Some(spec) = specs().find(|spec| spec.tool().is_some() || spec.probe.is_some()) {
            return Err(
                oxperf_base::Error::new(format!("the library cannot count `{}`", spec.name)).help("`oxperf stat` can")
            );
        }
        let mut refusal = None;
        let counters = count::Counters::open(&config, &catalog, None, &mut |notice| {
            if let oxperf_capture::Notice::Unsupported(reason) = notice {
                refusal = Some(oxperf_base::Error::new(reason).help("`oxperf list` shows the events of this machine"));
            }
        })?;
        refusal.map_or(Ok(Self { counters, names: specs().map(|spec| spec.name.clone()).collect() }), Err)
    }

    /// Starts counting. The kernel can miss a thread that is born during this call or [`Self::disable`]; calling
    /// again mends that.
    pub fn enable(&mut self) -> Result<()> {
        self.counters.switch(true, None).map(drop).map_err(Error)
    }

    /// Stops counting.
    pub fn disable(&mut self) -> Result<()> {
        self.counters.switch(false, None).map(drop).map_err(Error)
    }

    /// What each event has counted since the last read, in the order in which they were given.
    pub fn read(&mut self) -> Result<Vec<Count>> {
        let mut counts: Vec<Count> =
            self.names.iter().map(|name| Count { event: name.clone(), count: stat::Count::default() }).collect();
        let mut add = |slot: stat::Slot, count: stat::Count| {
            counts[slot.event].count = counts[slot.event].count.plus(stat::Count { value: count.scaled(), ..count })
        };
        let mut failure = None;
        let mut notify = |notice| {
            if let oxperf_capture::Notice::Warning(text) = notice {
                failure = Some(Error(oxperf_base::Error::new(text)));
            }
        };
        self.counters.read(&mut add, &mut notify).map_err(Error)?;
        failure.map_or(Ok(counts), Err)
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
