//! Keeps track of the observed processes, so that a later file of the recording can describe them again.

use crate::tasks;
use foldhash::HashSet;
use oxperf_base::{Machine, Pid};
use oxperf_format::sideband::Sideband;

/// Past this many, those that are gone are forgotten without waiting for the next file.
const MOST_LEADERLESS: usize = 4096;

pub(super) struct ObservedProcesses {
    machine: Machine,
    /// Those whose main thread is alive.
    running: HashSet<Pid>,
    /// Those whose main thread has exited. Nearly all are gone, but after `pthread_exit` the other threads go on.
    leaderless: HashSet<Pid>,
}

impl ObservedProcesses {
    pub fn new(machine: &Machine, pids: Vec<Pid>) -> Self {
        Self { machine: machine.clone(), running: pids.into_iter().collect(), leaderless: HashSet::default() }
    }

    pub fn add(&mut self, pid: Pid) {
        self.running.insert(pid);
        self.leaderless.remove(&pid);
    }

    pub fn follow(&mut self, record: &Sideband) {
        match *record {
            Sideband::Fork(child) if child.tid == child.pid.main_thread() => self.add(child.pid),
            // A thread that starts another program becomes the main thread, which has exited for it.
            Sideband::Comm { pid, is_exec: true, .. } => self.add(pid),
            Sideband::Exit(task) if task.tid == task.pid.main_thread() => {
                self.running.remove(&task.pid);
                self.leaderless.insert(task.pid);
                if self.leaderless.len() > MOST_LEADERLESS {
                    self.forget_those_gone();
                }
            }
            _ => {}
        }
    }

    /// One whose main thread is alive again is a stranger that has been given the same number.
    fn forget_those_gone(&mut self) {
        let machine = &self.machine;
        self.leaderless
            .retain(|pid| tasks::threads_of(machine, *pid).len() > 1 && !tasks::is_alive(machine, pid.main_thread()));
    }

    /// Those that are there now.
    pub fn current(&mut self) -> Vec<Pid> {
        self.forget_those_gone();
        self.running.union(&self.leaderless).copied().collect()
    }
}
