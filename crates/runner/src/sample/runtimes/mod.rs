//! The runtimes of the recorded processes.

mod memory;

use memory::ThreadMemory;
use oxperf_base::{LanguageGap, Machine, Pid};
use oxperf_format::sample::Origin;
use oxperf_rewrite::{InterpreterSample, Runtimes};
use oxperf_runtimes::Memory;

pub struct LiveRuntimes(pub Machine);

impl Runtimes for LiveRuntimes {
    fn memory_of(&self, pid: Pid) -> Result<Box<dyn Memory>, LanguageGap> {
        Ok(Box::new(ThreadMemory::open(pid.main_thread(), &self.0)?))
    }

    fn take_reading(&self, _origin: Origin) -> Option<InterpreterSample> {
        None
    }
}
