//! When each task ran, slept and waited for a CPU.

use super::Durations;
use super::sched_events::{Change, Decoder, Event, Named};
use crate::Analysis;
use crate::feed::Batch;
use crate::selection::Selection;
use foldhash::HashMap;
use oxperf_base::Result;
use oxperf_base::text::printable_bytes;
use std::sync::Arc;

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
    /// What `name` was made from.
    raw_name: Option<[u8; 16]>,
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

#[derive(Clone, Copy)]
pub struct Identity<'a> {
    pub tid: u32,
    pub pid: Option<u32>,
    pub name: &'a str,
}

impl Task {
    pub fn identity(&self) -> Identity<'_> {
        Identity { tid: self.tid, pid: self.pid, name: &self.name }
    }
}

pub enum Happening<'a> {
    /// A task has left its CPU, after being off one for `wait`, of which `delay` was spent runnable.
    Ran {
        wait: u64,
        delay: u64,
        run: u64,
        state: char,
        next: &'a Named,
    },
    Woke(Identity<'a>),
    Migrated {
        task: Identity<'a>,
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
pub type Listener<'a> = &'a mut (dyn FnMut(u64, u32, Identity, Happening) -> std::io::Result<()> + Send);

impl Schedule {
    #[inline]
    fn task(&mut self, named: &Named) -> &mut Task {
        let tid = named.tid;
        let task = self.tasks.entry(tid).or_insert_with(|| Task { tid, name: "swapper".into(), ..Task::default() });
        if task.raw_name.replace(named.name) != Some(named.name) && tid != 0 && task.name.as_bytes() != named.name() {
            task.name = printable_bytes(named.name()).into();
        }
        task
    }

    fn switch_out(
        &mut self,
        event: &Event,
        running: Identity,
        state: u64,
        next: &Named,
        listener: Listener,
    ) -> std::io::Result<()> {
        let (time, counts, cpu) = (event.time, event.is_selected, self.cpus.entry(event.cpu).or_default());
        let start = cpu.last_switch.replace(time);
        let run = start.map_or(0, |start| time.saturating_sub(start));
        let idle_until = (event.subject.tid == 0).then(|| {
            cpu.idle_time += if counts { run } else { 0 };
            cpu.idle_until.replace(time)
        });
        // The bit above these marks a preemption.
        let state = state & 0xff;
        let task = self.task(&event.subject);
        let wait = idle_until
            .unwrap_or(task.left_at.replace(time))
            .zip(start)
            .map_or(0, |(left, start)| start.saturating_sub(left));
        task.pid = running.pid.filter(|_| running.tid == task.tid).or(task.pid);
        task.state = if state == 0 { State::Runnable(time) } else { State::Sleeping };
        let delay = std::mem::take(&mut task.last_delay);
        if counts {
            task.runs.add(run);
            let state = b"SDTtXZPI".get(state.trailing_zeros() as usize).map_or('R', |letter| char::from(*letter));
            listener(time, event.cpu, task.identity(), Happening::Ran { wait, delay, run, state, next })?;
            self.switches += 1;
            self.span.get_or_insert((time, 0)).1 = time;
        }
        Ok(())
    }

    fn switch_in(&mut self, Event { time, is_selected, .. }: &Event, next: &Named) {
        let next = self.task(next);
        let runnable_since = match std::mem::replace(&mut next.state, State::Running) {
            State::Runnable(since) => since,
            State::Unknown => *time,
            State::Running | State::Sleeping => return,
        };
        if next.tid == 0 {
            return;
        }
        next.last_delay = time.saturating_sub(runnable_since);
        if *is_selected {
            if next.last_delay > next.delays.longest {
                next.longest_delay_end = *time;
            }
            next.delays.add(next.last_delay);
        }
    }

    fn follow(&mut self, event: &Event, batch: &Batch, listener: Listener) -> std::io::Result<()> {
        let (Event { time, cpu, subject, .. }, running) = (event, &batch.tasks[event.running as usize]);
        let running = Identity { tid: running.tid, pid: Some(running.pid), name: &running.comm };
        match event.change {
            Change::Switch { state, ref next } => {
                self.switch_out(event, running, state, next, listener)?;
                self.switch_in(event, next);
            }
            Change::Runtime(runtime) if event.is_selected => {
                let task = self.task(subject);
                task.runtime = task.runtime.saturating_add(runtime);
                if task.state == State::Unknown {
                    task.state = State::Running;
                }
            }
            Change::Wakeup => {
                let task = self.task(subject);
                if matches!(task.state, State::Sleeping | State::Unknown) {
                    task.state = State::Runnable(*time);
                }
                if event.is_selected {
                    listener(*time, *cpu, running, Happening::Woke(task.identity()))?;
                }
            }
            Change::Migration { from, to } if event.is_selected => {
                let task = self.task(subject);
                task.migrations += 1;
                listener(*time, *cpu, running, Happening::Migrated { task: task.identity(), from, to })?;
            }
            Change::Fork => {
                let task = self.task(subject);
                (task.state, task.left_at) = (State::Unknown, None);
            }
            Change::Parent(parent) => _ = self.parents.insert(subject.tid, parent),
            Change::Runtime(_) | Change::Migration { .. } => {}
        }
        Ok(())
    }

    /// Only what happens at the selected times and on the selected CPUs is counted and told.
    pub fn read(analysis: &Analysis, selection: &Selection, listener: Listener) -> Result<Self> {
        let (decoder, mut schedule) = (Decoder::new(analysis)?, Self::default());
        analysis.keep_all_records();
        analysis.run_in_order(
            Vec::new,
            |events, _, batch| {
                events.extend(batch.items.iter().filter_map(|item| decoder.decode(batch, item, selection)))
            },
            |events, batch| Ok(events.drain(..).try_for_each(|event| schedule.follow(&event, batch, listener))?),
        )?;
        schedule.cpus.retain(|cpu, _| selection.cpus.is_empty() || selection.cpus.contains(cpu));
        Ok(schedule)
    }
}
