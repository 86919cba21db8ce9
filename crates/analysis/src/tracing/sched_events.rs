//! The scheduler's tracepoints, decoded. Workers do this side by side, and only following them goes in order.

use super::Tracepoints;
use crate::Analysis;
use crate::feed::{Batch, Item};
use oxperf_base::{Result, Tid};
use oxperf_format::sideband::{Lineage, Sideband};
use oxperf_format::tracepoint::Field;

/// A task as a tracepoint names it.
#[derive(Clone, Copy)]
pub struct Named {
    pub tid: u32,
    /// Padded with anything after its NUL.
    pub name: [u8; 16],
}

impl Named {
    #[inline(always)]
    fn read(raw: &[u8], tid: &Field, name: &Field) -> Self {
        let (bytes, mut name) = (name.bytes(raw), [0; 16]);
        match bytes.first_chunk() {
            Some(whole) => name = *whole,
            None => name[..bytes.len()].copy_from_slice(bytes),
        }
        Self { tid: tid.number(raw) as u32, name }
    }

    pub fn name(&self) -> &[u8] {
        oxperf_format::bytes::until_nul(&self.name)
    }
}

pub(super) enum Change {
    Switch {
        state: u64,
        next: Named,
    },
    Runtime(u64),
    Wakeup,
    Migration {
        from: u64,
        to: u64,
    },
    Fork,
    /// From a side-band record, which has no name.
    Parent(u32),
}

pub(super) struct Event {
    pub time: u64,
    pub cpu: u32,
    /// Among the batch's tasks: the one that was running.
    pub running: u32,
    pub is_selected: bool,
    pub subject: Named,
    pub change: Change,
}

type Source<const N: usize> = (u16, [Field; N]);

pub(super) struct Decoder {
    switch: Source<5>,
    wakeups: Vec<Source<2>>,
    runtime: Option<Source<3>>,
    migration: Option<Source<4>>,
    fork: Option<Source<2>>,
}

impl Decoder {
    pub fn new(analysis: &Analysis) -> Result<Self> {
        let tracepoints = Tracepoints::of(analysis);
        let wakeup = |name| tracepoints.find(name, ["pid", "comm"]);
        let switch_fields = ["prev_pid", "prev_comm", "prev_state", "next_pid", "next_comm"];
        Ok(Self {
            switch: tracepoints.require("sched:sched_switch", switch_fields, "sched record")?,
            wakeups: wakeup("sched:sched_waking")
                .or_else(|| wakeup("sched:sched_wakeup"))
                .into_iter()
                .chain(wakeup("sched:sched_wakeup_new"))
                .collect(),
            runtime: tracepoints.find("sched:sched_stat_runtime", ["pid", "comm", "runtime"]),
            migration: tracepoints.find("sched:sched_migrate_task", ["pid", "comm", "orig_cpu", "dest_cpu"]),
            fork: tracepoints.find("sched:sched_process_fork", ["child_pid", "child_comm"]),
        })
    }

    #[inline]
    pub fn decode(&self, batch: &Batch, item: &Item, selection: &crate::selection::Selection) -> Option<Event> {
        let Some(observation) = batch.observe(item) else {
            let Sideband::Fork(Lineage { tid: Tid(tid), parent_tid: Tid(parent_tid), .. }) =
                Sideband::parse(batch.record(item))?
            else {
                return None;
            };
            let (subject, change) = (Named { tid, name: [0; _] }, Change::Parent(parent_tid));
            return Some(Event { time: 0, cpu: 0, running: item.task, is_selected: true, subject, change });
        };
        let (origin, raw) = (observation.sample.origin, observation.sample.raw);
        let (subject, change) = self.change(item.event, raw)?;
        Some(Event {
            time: origin.time.0,
            cpu: origin.cpu.0,
            running: item.task,
            is_selected: selection.covers(&origin),
            subject,
            change,
        })
    }

    #[inline]
    fn change(&self, event: u16, raw: &[u8]) -> Option<(Named, Change)> {
        let named = |tid, name| Named::read(raw, tid, name);
        if event == self.switch.0 {
            let [tid, name, state, next_tid, next_name] = &self.switch.1;
            Some((named(tid, name), Change::Switch { state: state.number(raw), next: named(next_tid, next_name) }))
        } else if let Some((_, [tid, name, runtime])) = self.runtime.as_ref().filter(|(own, _)| *own == event) {
            Some((named(tid, name), Change::Runtime(runtime.number(raw))))
        } else if let Some((_, [tid, name])) = self.wakeups.iter().find(|(own, _)| *own == event) {
            Some((named(tid, name), Change::Wakeup))
        } else if let Some((_, [tid, name, from, to])) = self.migration.as_ref().filter(|(own, _)| *own == event) {
            Some((named(tid, name), Change::Migration { from: from.number(raw), to: to.number(raw) }))
        } else {
            self.fork.as_ref().filter(|(own, _)| *own == event).map(|(_, [tid, name])| (named(tid, name), Change::Fork))
        }
    }
}
