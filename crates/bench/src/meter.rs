//! What the memory benchmarks measure with.

use oxperf_base::{Error, Machine, Result};
use oxperf_capture::Notice;
use oxperf_capture::count::{Config, Counters, Source};
use oxperf_capture::target::Target;
use oxperf_events::Catalog;
use std::time::Instant;

/// Measures the calling thread.
pub enum Meter {
    Clock,
    Cycles(Box<Counters>),
}

impl Meter {
    pub fn new(counts_cycles: bool) -> Result<Self> {
        if !counts_cycles {
            return Ok(Self::Clock);
        }
        let (catalog, mut refusal) = (Catalog::new(Machine::running()), None);
        let config = Config { inherits: false, ..Config::new(catalog.parse("cycles")?, Target::CallingThread) };
        let mut counters = Counters::open(&config, &catalog, None, &mut |notice| {
            if let Notice::Unsupported(reason) = notice {
                refusal = Some(Error::new(format!("cannot count cycles: {reason}")).help("leave out `-c`"));
            }
        })?;
        counters.start()?;
        refusal.map_or(Ok(Self::Cycles(Box::new(counters))), Err)
    }

    /// Gives the nanoseconds or the cycles that `work` takes, and what it gives.
    pub fn measure<T>(&mut self, work: impl FnOnce() -> T) -> Result<(u64, T)> {
        let Self::Cycles(counters) = self else {
            let start = Instant::now();
            let outcome = work();
            return Ok((start.elapsed().as_nanos() as u64, outcome));
        };
        counters.read(&mut |_, _| {}, &mut |_| {})?;
        let (outcome, mut cycles) = (work(), 0);
        // A hybrid processor has a counter for each kind of core, which is not to be scaled up.
        counters.read(&mut |_, count| cycles += count.value, &mut |_| {})?;
        Ok((cycles, outcome))
    }
}
