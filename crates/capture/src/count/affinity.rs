//! Moves the calling thread from CPU to CPU. An event on another CPU is reached by interrupting that CPU, once for each
//! call; for many events it is cheaper to go there.

use oxperf_base::Cpu;
use oxperf_format::stat::Place;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Below this many calls for each CPU, moving costs more than it saves.
const WORTH_MOVING: usize = 8;

/// Puts our affinity back when it is dropped.
pub struct Affinity {
    /// `None` if we stay where we are.
    original: Option<CpuSet>,
}

impl Affinity {
    /// One that always moves.
    pub fn remembered() -> Self {
        Self { original: sched_getaffinity(None).ok() }
    }

    pub(super) fn new(calls_for_each_cpu: usize) -> Self {
        if calls_for_each_cpu >= WORTH_MOVING { Self::remembered() } else { Self { original: None } }
    }

    /// Says whether the thread is now confined to that CPU.
    pub fn move_to_cpu(&self, cpu: Cpu) -> bool {
        if self.original.is_none() || cpu.index() >= CpuSet::MAX_CPU {
            return false;
        }
        let mut only = CpuSet::new();
        only.set(cpu.index());
        sched_setaffinity(None, &only).is_ok()
    }

    /// Lets the thread run wherever it could but on one CPU, if there is another.
    pub fn move_off_cpu(&self, cpu: Cpu) {
        if let Some(mut others) = self.original.filter(|_| cpu.index() < CpuSet::MAX_CPU) {
            others.unset(cpu.index());
            _ = sched_setaffinity(None, &others);
        }
    }

    /// Staying where we are is slower, but no less right, so failure is no error.
    pub(super) fn move_to(&self, place: &Place) {
        if let Place::Cpu(cpu) = place {
            self.move_to_cpu(*cpu);
        }
    }
}

impl Drop for Affinity {
    fn drop(&mut self) {
        if let Some(original) = &self.original {
            _ = sched_setaffinity(None, original);
        }
    }
}
