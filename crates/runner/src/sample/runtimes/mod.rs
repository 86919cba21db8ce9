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
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// Bounds the memory while unwinding is behind. The oldest go first.
const MOST_READINGS: usize = 64 << 10;

/// What the threads that read and the one that unwinds share.
pub(super) struct LiveRuntimes {
    machine: Machine,
    interpreters: Interpreters,
    readings: Mutex<BTreeMap<(Nanos, Tid), InterpreterSample>>,
    is_read_while_unwinding: AtomicBool,
    interpreters_mapped: AtomicU32,
    rounds_told: AtomicU64,
    rounds_scouted: AtomicU64,
}

impl LiveRuntimes {
    fn new(machine: &Machine) -> Self {
        Self {
            machine: machine.clone(),
            interpreters: Interpreters::new(machine),
            readings: Mutex::default(),
            is_read_while_unwinding: AtomicBool::new(false),
            interpreters_mapped: AtomicU32::new(0),
            rounds_told: AtomicU64::new(0),
            rounds_scouted: AtomicU64::new(0),
        }
    }

    /// For a sample that has just been taken.
    fn look(&self, sample: &Sample, posting: &mut Posting) {
        let Some(reading) = self.read(sample) else { return };
        if let Ok(Some(reading)) = &reading.reading {
            posting.note(functions_of(reading));
        }
        self.keep(sample.origin, reading);
    }

    /// `None` for a sample of a process that has no interpreter.
    pub fn read(&self, sample: &Sample) -> Option<InterpreterSample> {
        self.interpreters.read(sample, false)
    }

    /// Reads and keeps the frames of a thread that stands still for that. Says whether its process has an interpreter.
    pub fn read_still(&self, sample: &Sample) -> bool {
        self.interpreters.read(sample, true).map(|reading| self.keep(sample.origin, reading)).is_some()
    }

    /// For a process that has started another program.
    pub fn forget(&self, pid: Pid) {
        self.interpreters.forget(pid);
    }

    /// How often the scout has seen one being mapped. It wraps around.
    pub fn interpreters_mapped(&self) -> u32 {
        self.interpreters_mapped.load(Ordering::Acquire)
    }

    /// Holds a reading until the sample with this origin is unwound.
    pub fn keep(&self, origin: Origin, reading: InterpreterSample) {
        let mut readings = lock(&self.readings);
        readings.insert((origin.time, origin.tid), reading);
        if readings.len() > MOST_READINGS {
            readings.pop_first();
        }
    }

    /// Gives the scout a moment to look into the files that it has been told of.
    pub fn wait_for_scout(&self) {
        const PATIENCE: Duration = Duration::from_millis(500);
        let told = self.rounds_told.load(Ordering::Acquire);
        let started = Instant::now();
        while self.rounds_scouted.load(Ordering::Acquire) < told && started.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_micros(200));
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
