//! Pairs the entries and exits of system calls.

use super::Tracepoints;
use crate::Analysis;
use crate::feed::Batch;
use foldhash::HashMap;
use oxperf_base::Result;
use oxperf_format::attr::software;
use oxperf_format::bytes::{u64_at, until_nul};
use oxperf_format::record::kind;
use oxperf_format::tracepoint::Field;
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Call {
    pub pid: u32,
    pub tid: u32,
    pub comm: Arc<str>,
    pub number: u64,
    /// Such a task numbers its calls in another way.
    pub is_32_bit: bool,
    /// `None` for one that began before we looked, or in the parent.
    pub arguments: Option<[u64; 6]>,
    /// What the arguments that are paths pointed to.
    pub paths: [Option<Vec<u8>>; 6],
    pub start: u64,
    /// Its time and its result; `None` for one that never returned.
    pub end: Option<(u64, i64)>,
}

pub struct Calls {
    enter: (u16, [Field; 2]),
    exit: (u16, [Field; 2]),
    /// By thread.
    unfinished: HashMap<u32, Call>,
    /// A call's paths come just before its entry, and again before its exit if they were not in memory yet.
    paths: HashMap<u32, [Option<Vec<u8>>; 6]>,
}

impl Calls {
    pub fn new(analysis: &Analysis) -> Result<Self> {
        let tracepoints = Tracepoints::of(analysis);
        let enter = tracepoints.require("raw_syscalls:sys_enter", ["id", "args"], "trace")?;
        let exit = tracepoints.require("raw_syscalls:sys_exit", ["id", "ret"], "trace")?;
        Ok(Self { enter, exit, unfinished: HashMap::default(), paths: HashMap::default() })
    }

    /// Gives the calls that end in this batch.
    pub fn add_batch(&mut self, batch: &Batch) -> Vec<Call> {
        const ABI_32: u64 = 1;
        let mut finished = Vec::new();
        for item in &batch.items {
            let task = &batch.tasks[item.task as usize];
            let Some(observation) = batch.observe(item) else {
                if batch.record(item).kind == kind::EXIT {
                    self.paths.remove(&task.tid);
                    finished.extend(self.unfinished.remove(&task.tid));
                }
                continue;
            };
            let (raw, time, is_32_bit) = (
                observation.sample.raw,
                observation.sample.origin.time.0,
                observation.sample.user_registers.abi == ABI_32,
            );
            let call = |id: &Field| Call {
                pid: task.pid,
                tid: task.tid,
                comm: task.comm.clone(),
                number: id.number(raw),
                is_32_bit,
                start: time,
                ..Call::default()
            };
            if observation.event.attr.is_software(software::BPF_OUTPUT) {
                let path = u64_at(raw, 0)
                    .and_then(|argument| self.paths.entry(task.tid).or_default().get_mut(argument as usize));
                path.into_iter().for_each(|path| *path = Some(until_nul(&raw[8..]).to_vec()));
            } else if item.event == self.enter.0 {
                let ([id, arguments], paths) = (&self.enter.1, self.paths.remove(&task.tid).unwrap_or_default());
                let arguments = Some(std::array::from_fn(|index| arguments.element(raw, index as u64)));
                finished.extend(self.unfinished.insert(task.tid, Call { arguments, paths, ..call(id) }));
            } else if item.event == self.exit.0 {
                let [id, result] = &self.exit.1;
                // After lost events the entry may be another call's. A return from a signal has no number.
                let (entry, number) = (self.unfinished.remove(&task.tid), id.number(raw));
                let is_own =
                    |entry: &Call| entry.number == number || number == u64::MAX || entry.is_32_bit != is_32_bit;
                finished.extend(entry.as_ref().filter(|entry| !is_own(entry)).cloned());
                let mut call = entry.filter(is_own).unwrap_or_else(|| call(id));
                call.paths
                    .iter_mut()
                    .zip(self.paths.remove(&task.tid).unwrap_or_default())
                    .for_each(|(path, later)| *path = path.take().or(later));
                finished.push(Call { end: Some((time, result.number(raw) as i64)), ..call });
            }
        }
        finished
    }

    /// Those that are still going on, the oldest first.
    pub fn finish(self) -> Vec<Call> {
        let mut calls: Vec<Call> = self.unfinished.into_values().collect();
        calls.sort_by_key(|call| call.start);
        calls
    }
}
