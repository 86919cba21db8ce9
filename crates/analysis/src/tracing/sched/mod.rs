//! When each task ran, slept and waited for a CPU.

mod callers;
mod decoder;
mod task;
mod worker;

pub use callers::Caller;
pub use decoder::NamedTask;
pub use task::{Action, Identity, ScheduledTask, SchedulerStep};

use crate::engine::Analysis;
use crate::feed::Batch;
use crate::selection::Selection;
use decoder::{Change, Decoded, Decoder};
use foldhash::HashMap;
use oxperf_base::text::printable_bytes;
use oxperf_base::{Cpu, Nanos, Result, Tid};
use std::collections::BTreeMap;
use std::io;
use task::State;
use worker::Worker;

/// The totals of one CPU.
#[derive(Default)]
pub struct CpuUsage {
    /// How long its idle task ran.
    pub idle_time: Nanos,
    last_switch: Option<Nanos>,
    idle_until: Option<Nanos>,
}

/// The totals of a recording of the scheduler.
#[derive(Default)]
pub struct Schedule {
    /// Every task that was named.
    pub tasks: HashMap<Tid, ScheduledTask>,
    /// The selected CPUs that switched tasks.
    pub cpus: HashMap<Cpu, CpuUsage>,
    /// How many switches were selected.
    pub switches: u64,
    /// The thread that started each thread, where that was seen.
    pub parents: HashMap<Tid, Tid>,
    /// Whether switches were recorded with call graphs.
    pub has_stacks: bool,
    first_switch: Nanos,
    last_switch: Nanos,
}

/// One or more threads that waited for a CPU, taken together.
#[derive(Default)]
pub struct Delayed {
    /// Their totals, with the highest of their ids.
    pub task: ScheduledTask,
    /// How many they are.
    pub threads: usize,
}

/// Is told of each step as it is found.
pub type Listener<'a> = &'a mut (dyn FnMut(&SchedulerStep) -> io::Result<()> + Send);

impl Schedule {
    /// Reads the whole recording. Only what happens at the selected times and on the selected CPUs is counted and told.
    pub fn read(analysis: &Analysis, selection: &Selection, listener: Listener) -> Result<Self> {
        Self::read_with_callers(analysis, selection, 0, listener)
    }

    /// The same, and each switch of a selected task has up to `depth` of the functions that it left in.
    pub fn read_with_callers(
        analysis: &Analysis,
        selection: &Selection,
        depth: usize,
        listener: Listener,
    ) -> Result<Self> {
        let decoder = Decoder::new(analysis)?;
        let mut schedule = Self { has_stacks: decoder.has_stacks(&analysis.metadata()), ..Self::default() };
        let depth = if schedule.has_stacks { depth } else { 0 };
        analysis.keep_all_records();
        let workers = analysis.run_in_order(
            || Worker::new(&decoder, selection, depth),
            Worker::decode,
            |worker, batch| {
                for event in &worker.events {
                    schedule.follow(event, &worker.callers.all, batch, listener)?;
                }
                Ok(())
            },
        )?;
        for worker in workers {
            analysis.count_frames(&worker.callers.counts);
        }
        schedule.cpus.retain(|cpu, _| selection.cpus.is_empty() || selection.cpus.contains(cpu));
        Ok(schedule)
    }

    /// From the first switch to the last.
    pub fn span(&self) -> Nanos {
        self.last_switch - self.first_switch
    }

    /// The tasks that ever waited for a CPU, by name and id. With `merges`, those of one name are one.
    pub fn delayed(&self, merges: bool) -> Vec<Delayed> {
        let mut groups = BTreeMap::<(&str, Option<Tid>), Delayed>::new();
        for task in self.tasks.values().filter(|task| task.delays.count > 0) {
            let Delayed { task: sum, threads } = groups.entry((&task.name, (!merges).then_some(task.tid))).or_default();
            if (task.delays.longest, task.longest_delay_end) >= (sum.delays.longest, sum.longest_delay_end) {
                sum.longest_delay_end = task.longest_delay_end;
            }
            sum.name = task.name.clone();
            sum.tid = sum.tid.max(task.tid);
            sum.runtime += task.runtime;
            sum.delays.merge(&task.delays);
            *threads += 1;
        }
        groups.into_values().collect()
    }

    #[inline]
    fn task(&mut self, named: &NamedTask) -> &mut ScheduledTask {
        let tid = named.tid;
        let new = || ScheduledTask { tid, name: "swapper".into(), ..ScheduledTask::default() };
        let task = self.tasks.entry(tid).or_insert_with(new);
        if task.padded_name != Some(named.padded_name) {
            task.padded_name = Some(named.padded_name);
            if tid != Tid::IDLE && task.name.as_bytes() != named.name() {
                task.name = printable_bytes(named.name()).into();
            }
        }
        task
    }

    fn switch_out(
        &mut self,
        event: &Decoded,
        running: Identity,
        state: u64,
        next: &NamedTask,
        callers: &[Caller],
        listener: Listener,
    ) -> io::Result<()> {
        let Decoded { time, cpu, is_selected, ref subject, .. } = *event;
        let usage = self.cpus.entry(cpu).or_default();
        let started = usage.last_switch.replace(time);
        let run = started.map_or(Nanos::ZERO, |started| time - started);
        // The idle tasks are one task, so when each of them last left is kept with its CPU.
        let is_idle = subject.tid == Tid::IDLE;
        let idle_left_at = if is_idle { usage.idle_until.replace(time) } else { None };
        if is_idle && is_selected {
            usage.idle_time += run;
        }
        let task = self.task(subject);
        let left_at = if is_idle { idle_left_at } else { task.left_at.replace(time) };
        let wait = left_at.zip(started).map_or(Nanos::ZERO, |(left, started)| started - left);
        if running.tid == task.tid {
            task.pid = running.pid.or(task.pid);
        }
        // The bit above these marks a preemption.
        let state = state & 0xff;
        task.state = if state == 0 { State::Runnable { since: time } } else { State::Sleeping };
        let delay = std::mem::take(&mut task.last_delay);
        if is_selected {
            task.runs.add(run);
            let state = b"SDTtXZPI".get(state.trailing_zeros() as usize).map_or('R', |letter| char::from(*letter));
            let action = Action::Left { wait, delay, run, state, next, callers };
            listener(&SchedulerStep { time, cpu, task: task.identity(), action })?;
            if self.switches == 0 {
                self.first_switch = time;
            }
            self.last_switch = time;
            self.switches += 1;
        }
        Ok(())
    }

    fn switch_in(&mut self, event: &Decoded, next: &NamedTask) {
        let next = self.task(next);
        let runnable_since = match std::mem::replace(&mut next.state, State::Running) {
            State::Runnable { since } => since,
            State::Unknown => event.time,
            State::Running | State::Sleeping => {
                // Its wakeup or its switch out is missing. An earlier run's delay must not pass for this one's.
                next.last_delay = Nanos::ZERO;
                return;
            }
        };
        if next.tid == Tid::IDLE {
            return;
        }
        next.last_delay = event.time - runnable_since;
        if event.is_selected {
            if next.last_delay > next.delays.longest {
                next.longest_delay_end = event.time;
            }
            next.delays.add(next.last_delay);
        }
    }

    fn follow(&mut self, event: &Decoded, all_callers: &[Caller], batch: &Batch, listener: Listener) -> io::Result<()> {
        let Decoded { time, cpu, is_selected, ref subject, .. } = *event;
        let running = &batch.tasks[event.running.index()];
        let running = Identity { tid: running.tid, pid: Some(running.pid), name: &running.comm };
        match event.change {
            Change::Switch { state, ref next, ref callers } => {
                self.switch_out(event, running, state, next, &all_callers[callers.clone()], listener)?;
                self.switch_in(event, next);
            }
            Change::Runtime(runtime) if is_selected => {
                let task = self.task(subject);
                task.runtime += runtime;
                if task.state == State::Unknown {
                    task.state = State::Running;
                }
            }
            Change::Wakeup => {
                let task = self.task(subject);
                if matches!(task.state, State::Sleeping | State::Unknown) {
                    task.state = State::Runnable { since: time };
                }
                if is_selected {
                    listener(&SchedulerStep { time, cpu, task: running, action: Action::Woke(task.identity()) })?;
                }
            }
            Change::Migration { from, to } if is_selected => {
                let task = self.task(subject);
                task.migrations += 1;
                let action = Action::Migrated { task: task.identity(), from, to };
                listener(&SchedulerStep { time, cpu, task: running, action })?;
            }
            Change::Fork => {
                let task = self.task(subject);
                task.state = State::Unknown;
                task.left_at = None;
            }
            Change::Parent(parent) => {
                self.parents.insert(subject.tid, parent);
            }
            Change::Runtime(_) | Change::Migration { .. } => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
