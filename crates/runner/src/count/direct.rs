//! Counters that their owner switches and reads, for a program that measures itself or another.

use oxperf_analysis::counts::CountTable;
use oxperf_base::machine::CpuPlace;
use oxperf_base::{Error, Result};
use oxperf_capture::count::{CountConfig, CounterSet, Counters};
use oxperf_capture::target::Target;
use oxperf_capture::{Host, Notice};
use oxperf_format::stat::{Aggregation, Count};

/// What one event has counted, over all places.
#[derive(Clone, Debug)]
pub struct EventCount {
    /// As it was given.
    pub name: String,
    /// Scaled as `stat` scales it.
    pub count: Count,
}

/// The counters and the sums of `stat`, without its loop. They take no signals and change no limits.
pub struct DirectCounters {
    counters: Counters,
    names: Vec<String>,
}

impl DirectCounters {
    /// They start out disabled. Nobody is there to be told of an event that cannot be counted, so that is an error.
    pub fn open(events: &str, target: Target, host: &Host) -> Result<Self> {
        let mut config = CountConfig::new(host.catalog.with_slots(host.catalog.parse(events)?)?, target);
        config.schedule.starts_disabled = true;
        if let Some(spec) = config.specs().find(|spec| spec.tool().is_some() || spec.probe.is_some()) {
            return Err(Error::new(format!("the library cannot count `{}`", spec.name)).help("`oxperf stat` can"));
        }
        let mut refusal = None;
        let counters = Counters::open(&config, host, None, &mut |notice| {
            if let Notice::Unsupported(reason) = notice {
                refusal = Some(reason);
            }
        })?;
        if let Some(reason) = refusal {
            return Err(Error::new(reason.to_string()).help("`oxperf list` shows the events of this machine"));
        }
        Ok(Self { counters, names: config.specs().map(|spec| spec.name.clone()).collect() })
    }

    /// Turns all of them on or off.
    pub fn switch(&mut self, on: bool) -> Result<()> {
        self.counters.switch(on, None)?;
        Ok(())
    }

    /// What each event has counted since the last read.
    pub fn read(&mut self) -> Result<Vec<EventCount>> {
        let places = &self.counters.layout().places;
        let mut table = CountTable::new(places, self.names.len(), Aggregation::Global, true, |_| CpuPlace::default());
        let mut failure = None;
        let mut notify = |notice| {
            if let Notice::Warning(warning) = notice {
                failure = Some(warning);
            }
        };
        self.counters.read(&mut |slot, count| table.add(slot, count), &mut notify)?;
        if let Some(failure) = failure {
            return Err(failure.into());
        }
        let names = self.names.iter().cloned().enumerate();
        Ok(names.map(|(event, name)| EventCount { name, count: table.of_whole_run(event) }).collect())
    }
}
