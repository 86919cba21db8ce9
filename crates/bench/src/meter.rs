//! What the memory benchmarks measure with.

use oxperf_base::{Error, Result};
use oxperf_capture::count::{CountConfig, CounterSet, Counters};
use oxperf_capture::target::Target;
use oxperf_capture::{Host, Notice};
use std::time::Instant;

/// Measures the calling thread.
pub enum Meter {
    Clock,
    Cycles(Box<Counters>),
}

impl Meter {
    /// Fails if cycles are asked for, and cannot be counted.
    pub fn new(counts_cycles: bool) -> Result<Self> {
        if !counts_cycles {
            return Ok(Self::Clock);
        }
        let host = Host::running();
        let mut refusal = None;
        let config =
            CountConfig { inherits: false, ..CountConfig::new(host.catalog.parse("cycles")?, Target::CallingThread) };
        let mut counters = Counters::open(&config, &host, None, &mut |notice| {
            if let Notice::Unsupported(reason) = notice {
                refusal = Some(Error::new(format!("cannot count cycles: {reason}")).help("leave out `-c`"));
            }
        })?;
        counters.start()?;
        match refusal {
            Some(error) => Err(error),
            None => Ok(Self::Cycles(Box::new(counters))),
        }
    }

    /// Gives the nanoseconds or the cycles that `work` takes, and what it gives.
    pub fn measure<T>(&mut self, work: impl FnOnce() -> T) -> Result<(u64, T)> {
        let Self::Cycles(counters) = self else {
            let start = Instant::now();
            let outcome = work();
            return Ok((start.elapsed().as_nanos() as u64, outcome));
        };
        counters.read(&mut |_, _| {}, &mut |_| {})?;
        let outcome = work();
        let mut cycles = 0;
        // A hybrid processor has a counter for each kind of core, which is not to be scaled up.
        counters.read(&mut |_, count| cycles += count.value, &mut |_| {})?;
        Ok((cycles, outcome))
    }
}
