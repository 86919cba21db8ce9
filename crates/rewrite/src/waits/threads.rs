//! All the threads whose time is being booked.

use super::thread::{Books, State, Thread};
use crate::languages::Marks;
use foldhash::{HashMap, HashSet};
use oxperf_base::{Nanos, Pid, Tid};
use oxperf_format::sample::Origin;
use std::collections::VecDeque;

/// On whole CPUs a thread still switches for a moment after its exit record, so this many are remembered.
const EXITED_KEPT: usize = 4096;

/// The threads at the end of a file, with their time booked up to there.
#[derive(Default)]
pub struct OpenWaits {
    pub(super) threads: Threads,
    pub(super) is_paused: bool,
    /// Those that the stacks of their waits have.
    pub(super) marks: Option<Marks>,
    pub(super) global_ids: HashMap<u32, Tid>,
}

#[derive(Default)]
pub(super) struct Threads {
    by_id: HashMap<Tid, Thread>,
    /// Those that may have sums to write.
    listed: Vec<Tid>,
    exited: HashSet<Tid>,
    exited_in_order: VecDeque<Tid>,
}

impl Threads {
    pub fn get(&mut self, tid: Tid) -> Option<&mut Thread> {
        self.by_id.get_mut(&tid)
    }

    /// Whether we see its switches.
    pub fn is_recorded(&self, tid: Tid) -> bool {
        self.by_id.get(&tid).is_some_and(|thread| !matches!(thread.state, State::New))
    }

    /// For one that is about to have time booked. `None` if it is not known.
    pub fn list(&mut self, tid: Tid) -> Option<&mut Thread> {
        let thread = self.by_id.get_mut(&tid)?;
        if !std::mem::replace(&mut thread.is_listed, true) {
            self.listed.push(tid);
        }
        Some(thread)
    }

    /// The one that a record is of. One that is not known yet is running. `None` for what is no thread, or none any
    /// more.
    pub fn on_cpu(&mut self, origin: Origin) -> Option<&mut Thread> {
        if !self.by_id.contains_key(&origin.tid) {
            if matches!(origin.tid, Tid::IDLE | Tid::UNKNOWN) || self.exited.contains(&origin.tid) {
                return None;
            }
            self.add(origin, State::Running);
        }
        let thread = self.list(origin.tid)?;
        thread.origin = origin;
        Some(thread)
    }

    /// It takes the place of any other with its id.
    pub fn add(&mut self, origin: Origin, state: State) {
        self.exited.remove(&origin.tid);
        self.by_id.insert(origin.tid, Thread::new(origin, state));
    }

    pub fn exit(&mut self, tid: Tid, now: Nanos, books: &mut Books) {
        if let Some(mut thread) = self.by_id.remove(&tid) {
            thread.run_until(now, books);
            thread.settle(now, books);
        }
        self.exited.insert(tid);
        self.exited_in_order.push_back(tid);
        if self.exited_in_order.len() > EXITED_KEPT
            && let Some(oldest) = self.exited_in_order.pop_front()
        {
            self.exited.remove(&oldest);
        }
    }

    /// A thread that starts a program takes the id of the main thread, which has exited for it. Nothing says that its
    /// own id has gone.
    pub fn exec(&mut self, origin: Origin, books: &mut Books) {
        if self.exited.remove(&origin.tid) {
            for tid in self.ids_where(|pid| pid == origin.pid) {
                self.exit(tid, origin.time, books);
            }
        }
        self.on_cpu(origin);
    }

    /// In order, so that the output is the same in every run.
    fn ids_where(&self, is_of: impl Fn(Pid) -> bool) -> Vec<Tid> {
        let chosen = self.by_id.iter().filter(|(_, thread)| is_of(thread.origin.pid));
        let mut tids: Vec<Tid> = chosen.map(|(tid, _)| *tid).collect();
        tids.sort_unstable();
        tids
    }

    /// Writes the sums of all. Says whether there will be more, even if no further record comes.
    pub fn flush(&mut self, now: Nanos, books: &mut Books) -> bool {
        let by_id = &mut self.by_id;
        self.listed.retain(|tid| {
            let Some(thread) = by_id.get_mut(tid) else { return false };
            thread.flush(now, books);
            thread.is_listed = matches!(thread.state, State::Running) && books.longest_sample.is_some();
            thread.is_listed
        });
        !self.listed.is_empty()
    }

    pub fn save_long_waits(&mut self, now: Nanos, books: &mut Books) {
        for thread in self.by_id.values_mut() {
            thread.save_long_wait(now, books);
        }
    }

    /// Books the time of all up to `now`.
    pub fn settle(&mut self, now: Nanos, books: &mut Books) {
        for tid in self.ids_where(|_| true) {
            if let Some(thread) = self.by_id.get_mut(&tid) {
                thread.settle(now, books);
            }
        }
    }

    /// The entries of the callchains that are kept for later.
    pub fn kept_addresses(&mut self) -> impl Iterator<Item = u64> {
        let waits = self.by_id.values_mut().filter_map(Thread::wait);
        waits.flat_map(|wait| &wait.stack).flat_map(|(stack, _)| stack.callchain.iter().copied())
    }
}
