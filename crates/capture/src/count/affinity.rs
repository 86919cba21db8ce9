//! Moves the calling thread from CPU to CPU. An event on another CPU is reached by interrupting that CPU, once for each
//! call; for many events it is cheaper to go there.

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
    pub fn new(calls_for_each_cpu: usize) -> Self {
        Self { original: if calls_for_each_cpu >= WORTH_MOVING { sched_getaffinity(None).ok() } else { None } }
    }

    /// Staying where we are is slower, but no less right, so failure is no error.
    pub fn move_to(&self, place: &Place) {
        if let Place::Cpu(cpu) = place
            && self.original.is_some()
            && cpu.index() < CpuSet::MAX_CPU
        {
            let mut only = CpuSet::new();
            only.set(cpu.index());
            _ = sched_setaffinity(None, &only);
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
