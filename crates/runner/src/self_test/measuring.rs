//! Counts or samples a piece of work on the calling thread, in the way that commands do.

use crate::count::DirectCounters;
use oxperf_base::{Error, Result};
use oxperf_capture::Host;
use oxperf_capture::sample::{SampleConfig, Sampler};
use oxperf_capture::target::Target;
use oxperf_events::Rate;
use oxperf_format::record::{Record, kind};
use oxperf_format::sample::Sample;
use oxperf_format::stat::Count;
use rustix::time::{ClockId, clock_gettime};

/// In nanoseconds.
pub(super) fn cpu_time_of(work: impl FnOnce()) -> u64 {
    let now = || {
        let time = clock_gettime(ClockId::ThreadCPUTime);
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    };
    let start = now();
    work();
    now() - start
}

/// One count for each of the events.
pub(super) fn count(events: &str, host: &Host, work: impl FnOnce()) -> Result<Vec<Count>> {
    let mut counters = DirectCounters::open(events, Target::CallingThread, host)?;
    counters.switch(true)?;
    work();
    counters.switch(false)?;
    Ok(counters.read()?.into_iter().map(|event| event.count).collect())
}

/// The address of each sample.
pub(super) fn sample(event: &str, period: u64, host: &Host, work: impl FnOnce()) -> Result<Vec<u64>> {
    let usual = SampleConfig::new(host.catalog.parse(event)?, Target::CallingThread);
    let config = SampleConfig { rate: Some(Rate::Period(period)), inherits: false, ..usual };
    let mut sampler = Sampler::open(&config, host, None, &mut |_| {})?;
    let mut records = Vec::new();
    sampler.start(true, None, &mut records);
    work();
    sampler.stop();
    sampler.drain(false, &|_| 0, &mut records);
    let attr = sampler.events().first().ok_or_else(|| Error::new("no event was opened"))?.attr;
    let samples = Record::split(&records).filter(|record| record.kind == kind::SAMPLE);
    Ok(samples.filter_map(|record| Some(Sample::parse(&attr, record.body())?.ip.0)).collect())
}
