//! When each task ran, slept and waited for a CPU.

use std::sync::Arc;

use foldhash::HashMap;
use oxperf_format::Result;
use oxperf_format::sideband::{Lineage, Sideband};
use oxperf_format::text::printable_bytes;
use oxperf_format::tracepoint::Field;

use super::{Durations, Tracepoints};
use crate::Analysis;
use crate::feed::Observation;
use crate::selection::Selection;

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Unknown,
    Running,
    Sleeping,
    /// Since when.
    Runnable(u64),
}

#[derive(Clone, Default)]
pub struct Task {
    pub tid: u32,
    /// Known once it has been seen running.
    pub pid: Option<u32>,

    pub name: Arc<str>,
    /// As the scheduler has accounted it.
    pub runtime: u64,
    /// From each switch in to the switch out.
    pub runs: Durations,
    /// From becoming runnable to running.
    pub delays: Durations,
    pub longest_delay_end: u64,
    pub migrations: u64,
    state: State,
    last_delay: u64,
    left_at: Option<u64>,
}

pub enum Happening<'a> {
    /// A task has left its CPU, after being off one for `wait`, of which `delay` was spent runnable.
    Ran {
        wait: u64,
        delay: u64,
        run: u64,
        state: char,
        next: (&'a [u8], u32),
    },
    Woke(&'a Task),
    Migrated {
        task: &'a Task,
        from: u64,
        to: u64,
    },
}

#[derive(Default)]
pub struct Cpu {
    last_switch: Option<u64>,
    idle_until: Option<u64>,
    pub idle_time: u64,
}

#[derive(Default)]
pub struct Schedule {
    /// By thread id. All idle tasks are thread 0.
    pub tasks: HashMap<u32, Task>,
    pub cpus: HashMap<u32, Cpu>,
    /// From the first switch to the last.
    pub span: Option<(u64, u64)>,
    pub switches: u64,
    /// By thread.
    pub parents: HashMap<u32, u32>,
}

/// Is given the time, the CPU, the task that was running, and what happened.
pub type Listener<'a> = &'a mut dyn FnMut(u64, u32, &Task, Happening) -> std::io::Result<()>;

/// The fields that name a task: its id and its name.
type Naming<'a> = (&'a Field, &'a Field);

impl Schedule {
    fn task(&mut self, raw: &[u8], (tid, name): Naming) -> &mut Task {
        let (tid, name) = (tid.number(raw) as u32, name.text(raw));
        let task = self.tasks.entry(tid).or_insert_with(|| Task { tid, name: "swapper".into(), ..Task::default() });
        if task.name.as_bytes() != name && tid != 0 {
            task.name = printable_bytes(name).into();
        }
        task
    }

    fn switch(
        &mut self,
        observation: &Observation,
        fields: &[Field; 5],
        counts: bool,
        listener: Listener,
    ) -> std::io::Result<()> {
        let ([prev_pid, prev_comm, prev_state, next_pid, next_comm], raw, origin) =
            (fields, observation.sample.raw, observation.sample.origin);
        let (time, cpu) = (origin.time, self.cpus.entry(origin.cpu).or_default());
        let start = cpu.last_switch.replace(time);
        let run = start.map_or(0, |start| time.saturating_sub(start));
        let idle_until = (prev_pid.number(raw) == 0).then(|| {
            cpu.idle_time += if counts { run } else { 0 };
            cpu.idle_until.replace(time)
        });
        // The bit above these marks a preemption.
        let state = prev_state.number(raw) & 0xff;
        let task = self.task(raw, (prev_pid, prev_comm));
        let wait = idle_until
            .unwrap_or(task.left_at.replace(time))
            .zip(start)
            .map_or(0, |(left, start)| start.saturating_sub(left));
        task.pid = Some(origin.pid).filter(|_| origin.tid == task.tid).or(task.pid);
        task.state = if state == 0 { State::Runnable(time) } else { State::Sleeping };
        let delay = std::mem::take(&mut task.last_delay);
        if counts {
            task.runs.add(run);
            let state = "SDTtXZPI".chars().nth(state.trailing_zeros() as usize).unwrap_or('R');
            listener(
                time,
                origin.cpu,
                task,
                Happening::Ran { wait, delay, run, state, next: (next_comm.text(raw), next_pid.number(raw) as u32) },
            )?;
            self.switches += 1;
            self.span.get_or_insert((time, 0)).1 = time;
        }
        let next = self.task(raw, (next_pid, next_comm));
        let runnable_since = match std::mem::replace(&mut next.state, State::Running) {
            State::Runnable(since) => Some(since),
            State::Unknown => Some(time),
            State::Running | State::Sleeping => None,
        };
        if let Some(delay) = runnable_since.filter(|_| next.tid != 0).map(|since| time.saturating_sub(since)) {
            next.last_delay = delay;
            next.longest_delay_end = if delay > next.delays.longest && counts { time } else { next.longest_delay_end };
            counts.then(|| next.delays.add(delay));
        }
        Ok(())
    }

    /// Only what happens at the selected times and on the selected CPUs is counted and told.
    pub fn read(analysis: &Analysis, selection: &Selection, listener: Listener) -> Result<Self> {
        let (tracepoints, mut schedule) = (Tracepoints::of(analysis), Self::default());
        let switch = tracepoints.require(
            "sched:sched_switch",
            ["prev_pid", "prev_comm", "prev_state", "next_pid", "next_comm"],
            "sched record",
        )?;
        let find = |name| tracepoints.find(name, ["pid", "comm"]);
        let wakeups: Vec<_> = find("sched:sched_waking")
            .or_else(|| find("sched:sched_wakeup"))
            .into_iter()
            .chain(find("sched:sched_wakeup_new"))
            .collect();
        let runtime = tracepoints.find("sched:sched_stat_runtime", ["pid", "comm", "runtime"]);
        let migration = tracepoints.find("sched:sched_migrate_task", ["pid", "comm", "orig_cpu", "dest_cpu"]);
        let fork = tracepoints.find("sched:sched_process_fork", ["child_pid", "child_comm"]);
        analysis.keep_all_records();
        analysis.run_sequentially(|_, batch| {
            for item in &batch.items {
                let Some(observation) = batch.observe(item) else {
                    if let Some(Sideband::Fork(Lineage { tid, parent_tid, .. })) = Sideband::parse(batch.record(item)) {
                        schedule.parents.insert(tid, parent_tid);
                    }
                    continue;
                };
                let (event, raw, origin) = (observation.item.event, observation.sample.raw, observation.sample.origin);
                let counts = selection.covers(&origin);

                let running = || Task {
                    tid: origin.tid,
                    pid: Some(origin.pid),
                    name: observation.task.comm.clone(),
                    ..Task::default()
                };
                if event == switch.0 {
                    schedule.switch(&observation, &switch.1, counts, listener)?;
                } else if let Some((_, [pid, comm, runtime])) =
                    runtime.as_ref().filter(|(own, _)| *own == event && counts)
                {
                    let task = schedule.task(raw, (pid, comm));
                    task.runtime = task.runtime.saturating_add(runtime.number(raw));
                    task.state = if task.state == State::Unknown { State::Running } else { task.state };
                } else if let Some((_, [pid, comm])) = wakeups.iter().find(|(own, _)| *own == event) {
                    let task = schedule.task(raw, (pid, comm));
                    task.state = if matches!(task.state, State::Sleeping | State::Unknown) {
                        State::Runnable(origin.time)
                    } else {
                        task.state
                    };
                    counts.then(|| listener(origin.time, origin.cpu, &running(), Happening::Woke(task))).transpose()?;
                } else if let Some((_, [pid, comm, from, to])) =
                    migration.as_ref().filter(|(own, _)| *own == event && counts)
                {
                    let task = schedule.task(raw, (pid, comm));
                    task.migrations += 1;
                    listener(
                        origin.time,
                        origin.cpu,
                        &running(),
                        Happening::Migrated { task, from: from.number(raw), to: to.number(raw) },
                    )?;
                } else if let Some((_, [pid, comm])) = fork.as_ref().filter(|(own, _)| *own == event) {
                    let task = schedule.task(raw, (pid, comm));
                    (task.state, task.left_at) = (State::Unknown, None);
                }
            }
            Ok(())
        })?;
        schedule.cpus.retain(|cpu, _| selection.cpus.is_empty() || selection.cpus.contains(cpu));
        Ok(schedule)
    }
}
