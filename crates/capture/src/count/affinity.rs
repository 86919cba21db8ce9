//! Visits CPUs. An event on another CPU is reached by interrupting that CPU, once for each call; for many events
//! it is cheaper to go there.

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Below this many calls for each CPU, moving costs more than it saves.
const WORTH_MOVING: usize = 8;

/// Puts our affinity back when it is dropped.
pub struct Tour(Option<CpuSet>);

impl Tour {
    pub fn new(calls_for_each_cpu: usize) -> Self {
        Self((calls_for_each_cpu >= WORTH_MOVING).then(|| sched_getaffinity(None).ok()).flatten())
    }

    /// Staying where we are is slower, but no less right, so failure is no error.
    pub fn visit(&self, cpu: u32) {
        if self.0.is_some() && (cpu as usize) < CpuSet::MAX_CPU {
            let mut only = CpuSet::new();
            only.set(cpu as usize);
            _ = sched_setaffinity(None, &only);
        }
    }
}

impl Drop for Tour {
    fn drop(&mut self) {
        self.0.iter().for_each(|original| _ = sched_setaffinity(None, original));
    }
}
