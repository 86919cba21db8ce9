//! How every run starts.

use oxperf_base::Result;
use oxperf_capture::wait::control::Channel;
use oxperf_capture::wait::workload::{self, Command};
use oxperf_capture::wait::{Driver, Signals};
use std::os::fd::OwnedFd;

/// Whose process a run is in.
pub enum Owner {
    /// Ours. The run takes the signals that end it, and raises the limit on descriptors.
    Oxperf,
    /// That of a program which uses the library. Its signals and limits are left alone.
    Caller {
        /// The run ends when this has input or hangs up.
        stop: OwnedFd,
    },
}

/// What a run gets from its caller, besides what to measure.
pub struct Launch {
    /// The run ends when this does.
    pub command: Option<Command>,
    /// Where another program sends `enable` and the like.
    pub control: Option<Channel>,
    /// Whose process this is.
    pub owner: Owner,
}

impl Launch {
    /// For the command line, with no control channel.
    pub fn new(command: Option<Command>) -> Self {
        Self { command, control: None, owner: Owner::Oxperf }
    }

    /// Forks the command, which is held until the driver starts. Call this before starting any thread: one that is
    /// there earlier could take a signal, and end the process without its results.
    pub(crate) fn prepare(self) -> Result<Driver> {
        let mut driver;
        match self.owner {
            Owner::Oxperf => {
                driver = Driver::new(self.command.as_ref(), Signals::Taken)?;
                workload::raise_descriptor_limit();
            }
            Owner::Caller { stop } => {
                driver = Driver::new(self.command.as_ref(), Signals::Left)?;
                driver.stop_on(stop)?;
            }
        }
        if let Some(channel) = self.control {
            driver.listen(channel)?;
        }
        Ok(driver)
    }
}
