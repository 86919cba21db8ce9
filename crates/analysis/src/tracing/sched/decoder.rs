//! The scheduler's tracepoints, decoded. Workers do this side by side, and only following them goes in order.

use crate::engine::Analysis;
use crate::feed::{Batch, Item, TaskIndex};
use crate::selection::Selection;
use crate::tracing::tracepoints::{Tracepoint, Tracepoints};
use oxperf_base::{Cpu, Nanos, Result, Tid};
use oxperf_format::attr::SampleType;
use oxperf_format::metadata::{Event, EventIndex, Metadata};
use oxperf_format::sideband::Sideband;
use oxperf_format::tracepoint::Field;
use std::ops::Range;

/// A task as a tracepoint names it.
#[derive(Clone, Copy)]
pub struct NamedTask {
    /// Its id.
    pub tid: Tid,
    /// Padded with anything after its NUL.
    pub(super) padded_name: [u8; 16],
}

impl NamedTask {
    #[inline(always)]
    fn read(raw: &[u8], tid: &Field, name: &Field) -> Self {
        let bytes = name.bytes(raw);
        let mut padded_name = [0; 16];
        match bytes.first_chunk() {
            Some(whole) => padded_name = *whole,
            None => padded_name[..bytes.len()].copy_from_slice(bytes),
        }
        Self { tid: Tid(tid.number(raw) as u32), padded_name }
    }

    /// As the kernel has it, which need not be safe to print.
    pub fn name(&self) -> &[u8] {
        oxperf_format::bytes::until_nul(&self.padded_name)
    }
}

pub(super) enum Change {
    Switch {
        state: u64,
        next: NamedTask,
        /// Where the stack is among its worker's callers.
        callers: Range<usize>,
    },
    Runtime(Nanos),
    Wakeup,
    Migration {
        from: Cpu,
        to: Cpu,
    },
    Fork,
    /// From a side-band record, which has no name.
    Parent(Tid),
}

/// A change to one task.
pub(super) struct Decoded {
    pub time: Nanos,
    pub cpu: Cpu,
    /// The task that was running.
    pub running: TaskIndex,
    pub is_selected: bool,
    pub subject: NamedTask,
    pub change: Change,
}

pub(super) struct Decoder {
    switch: Tracepoint<5>,
    wakeups: Vec<Tracepoint<2>>,
    runtime: Option<Tracepoint<3>>,
    migration: Option<Tracepoint<4>>,
    fork: Option<Tracepoint<2>>,
}

impl Decoder {
    pub fn new(analysis: &Analysis) -> Result<Self> {
        let tracepoints = Tracepoints::of(analysis);
        let wakeup = |name| tracepoints.find(name, ["pid", "comm"]);
        let wakeups =
            [wakeup("sched:sched_waking").or_else(|| wakeup("sched:sched_wakeup")), wakeup("sched:sched_wakeup_new")];
        let switch_fields = ["prev_pid", "prev_comm", "prev_state", "next_pid", "next_comm"];
        Ok(Self {
            switch: tracepoints.require("sched:sched_switch", switch_fields, "sched record")?,
            wakeups: wakeups.into_iter().flatten().collect(),
            runtime: tracepoints.find("sched:sched_stat_runtime", ["pid", "comm", "runtime"]),
            migration: tracepoints.find("sched:sched_migrate_task", ["pid", "comm", "orig_cpu", "dest_cpu"]),
            fork: tracepoints.find("sched:sched_process_fork", ["child_pid", "child_comm"]),
        })
    }

    /// Whether switches were recorded with call graphs.
    pub fn has_stacks(&self, metadata: &Metadata) -> bool {
        let has_stack =
            |event: &Event| event.attr.sample_type.intersects(SampleType::CALLCHAIN | SampleType::STACK_USER);
        let mut events = metadata.events().iter().enumerate();
        events.any(|(index, event)| self.switch.fields_for(EventIndex::at(index)).is_some() && has_stack(event))
    }

    #[inline]
    pub fn decode(&self, batch: &Batch, item: &Item, selection: &Selection) -> Option<Decoded> {
        let running = item.task;
        let Some(observation) = batch.observe(item) else {
            let Sideband::Fork(lineage) = Sideband::parse(batch.record(item))? else { return None };
            let subject = NamedTask { tid: lineage.tid, padded_name: [0; _] };
            let change = Change::Parent(lineage.parent_tid);
            return Some(Decoded { time: Nanos::ZERO, cpu: Cpu::UNKNOWN, running, is_selected: true, subject, change });
        };
        let origin = observation.sample.origin;
        let (subject, change) = self.change(item.event, observation.sample.raw)?;
        Some(Decoded {
            time: origin.time,
            cpu: origin.cpu,
            running,
            is_selected: selection.covers(&origin),
            subject,
            change,
        })
    }

    #[inline]
    fn change(&self, event: EventIndex, raw: &[u8]) -> Option<(NamedTask, Change)> {
        let named = |tid, name| NamedTask::read(raw, tid, name);
        let cpu = |field: &Field| Cpu(field.number(raw) as u32);
        if let Some([tid, name, state, next_tid, next_name]) = self.switch.fields_for(event) {
            let next = named(next_tid, next_name);
            Some((named(tid, name), Change::Switch { state: state.number(raw), next, callers: 0..0 }))
        } else if let Some([tid, name, runtime]) = self.runtime.as_ref().and_then(|point| point.fields_for(event)) {
            Some((named(tid, name), Change::Runtime(Nanos(runtime.number(raw)))))
        } else if let Some([tid, name]) = self.wakeups.iter().find_map(|point| point.fields_for(event)) {
            Some((named(tid, name), Change::Wakeup))
        } else if let Some([tid, name, from, to]) = self.migration.as_ref().and_then(|point| point.fields_for(event)) {
            Some((named(tid, name), Change::Migration { from: cpu(from), to: cpu(to) }))
        } else {
            let [tid, name] = self.fork.as_ref()?.fields_for(event)?;
            Some((named(tid, name), Change::Fork))
        }
    }
}
