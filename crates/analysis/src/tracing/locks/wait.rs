//! Pairs the beginnings and the ends of waits in a recording.

use crate::code::{Module, ModuleKind};
use crate::engine::Analysis;
use crate::feed::Observation;
use crate::tracing::durations::Durations;
use crate::tracing::tracepoints::Tracepoints;
use foldhash::HashMap;
use oxperf_base::{Address, Cpu, Nanos, Result, Tid};
use oxperf_format::sample::Origin;
use std::sync::Arc;

/// Waits, or holds, that agree in everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Wait {
    /// Where the lock is.
    pub lock: Address,
    /// What it is called, if that is known.
    pub lock_name: Option<String>,
    /// The kernel's bits for the lock's type and mode.
    pub flags: u64,
    /// In the kernel, the innermost first.
    pub stack: Vec<Address>,
    /// The thread and its name, where threads are told apart.
    pub thread: Option<(Tid, Arc<str>)>,
    /// The path of its cgroup, where those are told apart.
    pub cgroup: Option<String>,
    /// Of a histogram of their lengths.
    pub bucket: usize,
}

/// What a recording tells of locks.
pub struct Recorded {
    /// In no order.
    pub waits: Vec<(Wait, Durations)>,
    /// The kernel that their addresses are of.
    pub kernel: Option<Arc<Module>>,
}

#[derive(PartialEq, Eq, Hash)]
struct Waiter {
    tid: Tid,
    /// Every CPU has an idle task, and all of them have one id.
    idle_cpu: Option<Cpu>,
    lock: Address,
}

impl Waiter {
    fn new(Origin { tid, cpu, .. }: Origin, lock: Address) -> Self {
        Self { tid, idle_cpu: (tid == Tid::IDLE).then_some(cpu), lock }
    }
}

struct Begun {
    time: Nanos,
    wait: Wait,
}

impl Begun {
    fn new(Observation { sample, task, .. }: &Observation, lock: Address, flags: u64) -> Self {
        let stack =
            sample.callchain.iter().map(Address).filter(|address| task.kernel.find(*address).is_some()).collect();
        let thread = Some((sample.origin.tid, task.comm.clone()));
        Self { time: sample.origin.time, wait: Wait { lock, flags, stack, thread, ..Wait::default() } }
    }
}

/// Reads the whole recording.
pub fn read(analysis: &Analysis) -> Result<Recorded> {
    let tracepoints = Tracepoints::of(analysis);
    let begin = tracepoints.require("lock:contention_begin", ["lock_addr", "flags"], "lock record")?;
    let end = tracepoints.require("lock:contention_end", ["lock_addr"], "lock record")?;
    let mut waiting = HashMap::<Waiter, Begun>::default();
    let mut waits = HashMap::<Wait, Durations>::default();
    analysis.run_sequentially(|_, batch| {
        for observation in batch.observations() {
            let sample = &observation.sample;
            if let Some([lock, flags]) = begin.fields_for(observation.item.event) {
                let lock = Address(lock.number(sample.raw));
                // A mutex tells of its wait again when it stops spinning.
                let entry = waiting.entry(Waiter::new(sample.origin, lock));
                entry.or_insert_with(|| Begun::new(&observation, lock, flags.number(sample.raw)));
            } else if let Some([lock]) = end.fields_for(observation.item.event)
                && let Some(begun) = waiting.remove(&Waiter::new(sample.origin, Address(lock.number(sample.raw))))
            {
                waits.entry(begun.wait).or_default().add(sample.origin.time - begun.time);
            }
        }
        Ok(())
    })?;
    Ok(Recorded {
        waits: waits.into_iter().collect(),
        kernel: analysis.modules().into_iter().find(|module| matches!(module.kind, ModuleKind::Kernel { .. })),
    })
}
