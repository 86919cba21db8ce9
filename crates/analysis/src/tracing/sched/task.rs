//! What is known of one task's scheduling, and of one step in it.

use super::callers::Caller;
use super::decoder::NamedTask;
use crate::tracing::durations::Durations;
use oxperf_base::{Cpu, Nanos, Pid, Tid};
use std::sync::Arc;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum State {
    #[default]
    Unknown,
    Running,
    Sleeping,
    Runnable {
        since: Nanos,
    },
}

/// The totals of one thread.
#[derive(Clone, Default)]
pub struct ScheduledTask {
    /// All idle tasks are one.
    pub tid: Tid,
    /// Known once it has been seen running.
    pub pid: Option<Pid>,
    /// The last that it had.
    pub name: Arc<str>,
    /// As the scheduler has accounted it.
    pub runtime: Nanos,
    /// From each switch in to the switch out.
    pub runs: Durations,
    /// From becoming runnable to running.
    pub delays: Durations,
    /// When the longest of those ended.
    pub longest_delay_end: Nanos,
    /// How often it moved to another CPU.
    pub migrations: u64,
    /// What `name` was made from.
    pub(super) padded_name: Option<[u8; 16]>,
    pub(super) state: State,
    pub(super) last_delay: Nanos,
    pub(super) left_at: Option<Nanos>,
}

impl ScheduledTask {
    /// What a line about it shows.
    pub fn identity(&self) -> Identity<'_> {
        Identity { tid: self.tid, pid: self.pid, name: &self.name }
    }
}

/// Who a task is.
#[derive(Clone, Copy)]
pub struct Identity<'a> {
    /// The thread.
    pub tid: Tid,
    /// Its process, if that is known yet.
    pub pid: Option<Pid>,
    /// Safe to print.
    pub name: &'a str,
}

/// One line of a schedule's history.
pub struct SchedulerStep<'a> {
    /// When it was taken.
    pub time: Nanos,
    /// Where it was taken.
    pub cpu: Cpu,
    /// The task that was running there.
    pub task: Identity<'a>,
    /// What that task did.
    pub action: Action<'a>,
}

/// What a running task did.
pub enum Action<'a> {
    /// It left its CPU.
    Left {
        /// How long it had been off any CPU before this run.
        wait: Nanos,
        /// The part of that in which it was runnable.
        delay: Nanos,
        /// How long it ran.
        run: Nanos,
        /// The state that it left in, as `ps` shows it.
        state: char,
        /// The task that took its place.
        next: &'a NamedTask,
        /// The functions that it left in, the innermost first, if those were recorded and asked for.
        callers: &'a [Caller],
    },
    /// It woke another.
    Woke(Identity<'a>),
    /// It moved a task to another CPU.
    Migrated {
        /// The one that was moved.
        task: Identity<'a>,
        /// Where that was.
        from: Cpu,
        /// Where it is now.
        to: Cpu,
    },
}
