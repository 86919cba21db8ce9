//! A run whose records are looked at as they come, rather than stored.

use super::{Config, Sampler};
use crate::driver::{Driver, Happening, Timer};
use crate::workload::{self, Exit};
use crate::{Notice, Notify};
use oxperf_base::Result;
use oxperf_events::Catalog;
use std::time::Duration;

pub struct Live {
    pub driver: Driver,
    pub sampler: Sampler,
    buffer: Vec<u8>,
    tick: Timer,
    /// Kept for the end, since the screen is not ours meanwhile.
    notices: Vec<Notice>,
}

pub enum Update<'a> {
    /// Every ring has been drained. There may have been nothing in them.
    Round(&'a mut Vec<u8>),
    Other(Happening),
}

impl Live {
    /// The rings are drained every `tick`, and when they fill up.
    pub fn open(
        config: &Config,
        command: Option<&workload::Command>,
        tick: Duration,
        catalog: &Catalog,
        notify: Notify,
    ) -> Result<Self> {
        let mut driver = Driver::new(command)?;
        workload::raise_descriptor_limit();
        let mut sampler =
            Sampler::open(config, catalog, driver.workload.as_ref().map(|workload| workload.pid), notify)?;
        sampler.watch(&mut driver)?;
        Ok(Self { tick: driver.every(tick)?, driver, sampler, buffer: Vec::new(), notices: Vec::new() })
    }

    /// Gives the records of all that exists already.
    pub fn start(&mut self) -> Result<&[u8]> {
        self.sampler.start(true, self.driver.workload.as_ref().map(|workload| workload.pid), &mut self.buffer);
        if self.sampler.starts_among_forks() {
            self.driver.repeat_switches_soon()?;
        }
        self.driver.start(&Default::default()).map(|()| &self.buffer[..])
    }

    fn drain(&mut self) -> &mut Vec<u8> {
        self.buffer.clear();
        self.sampler.drain(false, &mut self.buffer);
        &mut self.buffer
    }

    /// `None` when the run is over.
    pub fn wait(&mut self) -> Result<Option<Update<'_>>> {
        loop {
            return Ok(Some(match self.driver.wait()? {
                None => return Ok(None),
                Some(Happening::Ring { ring, has_hung_up: true }) => {
                    self.sampler.watch_next(ring, &mut self.driver)?;
                    continue;
                }
                Some(Happening::RepeatSwitches) => {
                    self.sampler.repeat_switches();
                    continue;
                }
                Some(Happening::CpusMayHaveChanged) => {
                    self.drain();
                    self.sampler
                        .follow_cpus(&mut self.driver, &mut self.buffer, &mut |notice| self.notices.push(notice))?;
                    Update::Round(&mut self.buffer)
                }
                Some(Happening::Timer(timer)) if timer != self.tick => Update::Other(Happening::Timer(timer)),
                Some(Happening::Ring { .. } | Happening::Timer(_)) => Update::Round(self.drain()),
                Some(other) => Update::Other(other),
            }));
        }
    }

    /// Gives the last records, and ends the workload if it still runs.
    pub fn finish(&mut self, notify: Notify) -> (&[u8], Option<Exit>) {
        self.sampler.stop();
        self.drain();
        self.sampler.account_for_losses(&mut self.buffer);
        self.sampler.account_for_filters(&mut self.buffer);
        for notice in self.notices.drain(..) {
            notify(notice);
        }
        self.sampler.warn(notify);
        (&self.buffer, self.driver.finish())
    }
}
