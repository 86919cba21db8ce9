//! Puts the frames of languages into the stacks that are being unwound.
//!
//! Those of HotSpot and V8 are on the machine's stack, and are named during the walk (`machine`). Those of CPython and
//! Ruby were read when the sample was taken, and are placed after it (`weave`).

mod machine;
mod marks;
#[cfg(test)]
mod tests;
mod weave;

pub(crate) use machine::MachineRuntimes;
pub(crate) use marks::Marks;
pub(crate) use weave::{Link, Weaver, is_generated};

use oxperf_base::{LanguageGap, Pid};
use oxperf_format::sample::Origin;
use oxperf_runtimes::{Memory, Reading};
use std::sync::Arc;

/// What was read of an interpreter for one sample.
pub struct InterpreterSample {
    /// With its version, as in `Python 3.12`.
    pub runtime: Arc<str>,
    /// Its frames, or why there are none. `Ok(None)` if the thread was not in the interpreter.
    pub reading: Result<Option<Reading>, LanguageGap>,
}

/// The runtimes of processes that are running now.
pub trait Runtimes: Send + Sync {
    /// The memory of a process, or why it may not be read.
    fn memory_of(&self, pid: Pid) -> Result<Box<dyn Memory>, LanguageGap>;

    /// What was read for a sample, if anything.
    fn take_reading(&self, origin: Origin) -> Option<InterpreterSample>;
}
