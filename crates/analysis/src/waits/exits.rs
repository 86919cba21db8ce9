//! The waits that an exit has ended. A thread's events are gone before it wakes anybody, so no sample tells of those.

use foldhash::HashMap;
use oxperf_base::{Nanos, Pid, Tid};
use oxperf_format::sideband::Lineage;
use std::ops::Range;

#[derive(Clone, Copy)]
pub(super) struct Exit {
    pub time: Nanos,
    pub tid: Tid,
}

/// Each list is in the order of time.
#[derive(Default)]
pub(super) struct Exits {
    of_threads: HashMap<Pid, Vec<Exit>>,
    of_children: HashMap<Pid, Vec<Exit>>,
}

fn last_within(exits: Option<&Vec<Exit>>, time: &Range<Nanos>) -> Option<Exit> {
    let exits = exits?;
    exits[..exits.partition_point(|exit| exit.time <= time.end)].last().copied().filter(|exit| exit.time > time.start)
}

impl Exits {
    pub fn add(&mut self, Lineage { pid, parent_pid, tid, .. }: Lineage, time: Nanos) {
        let (lists, owner) =
            if tid == pid.main_thread() { (&mut self.of_children, parent_pid) } else { (&mut self.of_threads, pid) };
        lists.entry(owner).or_default().push(Exit { time, tid });
    }

    /// The last of a process's threads to exit in some time.
    pub fn of_thread(&self, pid: Pid, time: &Range<Nanos>) -> Option<Exit> {
        last_within(self.of_threads.get(&pid), time)
    }

    /// The same for its children.
    pub fn of_child(&self, pid: Pid, time: &Range<Nanos>) -> Option<Exit> {
        last_within(self.of_children.get(&pid), time)
    }
}
