//! Reads the runtimes of the recorded processes while they run.
//!
//! A `scout` hears of each file that is mapped. Once one holds an interpreter, a lookout on each CPU has the
//! `interpreters` read the frames of each sampled thread, which wait here until their sample is unwound.

mod interpreters;
mod memory;
mod posting;
mod scout;

use interpreters::Interpreters;
use memory::ThreadMemory;
use oxperf_analysis::parallel::lock;
use oxperf_base::{LanguageGap, Machine, Nanos, Pid, Tid};
use oxperf_format::sample::{Origin, Sample};
use oxperf_rewrite::{InterpreterSample, Runtimes};
use oxperf_runtimes::Memory;
use posting::{Posting, functions_of};
pub(super) use scout::Scout;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

/// Bounds the memory while unwinding is behind. The oldest go first.
const MOST_READINGS: usize = 64 << 10;

/// What the threads that read and the one that unwinds share.
pub(super) struct LiveRuntimes {
    machine: Machine,
    interpreters: Interpreters,
    readings: Mutex<BTreeMap<(Nanos, Tid), InterpreterSample>>,
    is_read_while_unwinding: AtomicBool,
}

impl LiveRuntimes {
    fn new(machine: &Machine) -> Self {
        Self {
            machine: machine.clone(),
            interpreters: Interpreters::new(machine),
            readings: Mutex::default(),
            is_read_while_unwinding: AtomicBool::new(false),
        }
    }

    /// For a sample that has just been taken.
    fn look(&self, sample: &Sample, posting: &mut Posting) {
        let Some(reading) = self.interpreters.read(sample) else { return };
        if let Ok(Some(reading)) = &reading.reading {
            posting.note(functions_of(reading));
        }
        let mut readings = lock(&self.readings);
        readings.insert((sample.origin.time, sample.origin.tid), reading);
        if readings.len() > MOST_READINGS {
            readings.pop_first();
        }
    }

    /// Whether names depend on how soon a sample is unwound, since they are read from its process only then.
    pub fn wants_haste(&self) -> bool {
        self.is_read_while_unwinding.load(Ordering::Relaxed)
    }
}

impl Runtimes for LiveRuntimes {
    fn memory_of(&self, pid: Pid) -> Result<Box<dyn Memory>, LanguageGap> {
        let memory = ThreadMemory::open(pid.main_thread(), &self.machine)?;
        self.is_read_while_unwinding.store(true, Ordering::Relaxed);
        Ok(Box::new(memory))
    }

    fn take_reading(&self, origin: Origin) -> Option<InterpreterSample> {
        lock(&self.readings).remove(&(origin.time, origin.tid))
    }
}
