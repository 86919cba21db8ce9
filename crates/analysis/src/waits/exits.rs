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

/// The one exit just before the end of a wait. With none, something else has ended it, and with several, any may have.
fn at_end_of(wait: &Range<Nanos>, exits: &[Exit]) -> Option<Exit> {
    // After its record a task frees its memory, and then the waiter needs a CPU.
    let just_before = Nanos((wait.end - wait.start).0 / 20).clamp(Nanos::from_millis(5), Nanos::from_millis(50));
    let up_to = |time| exits.partition_point(|exit| exit.time <= time);
    match exits.get(up_to(wait.start.max(wait.end - just_before))..up_to(wait.end))? {
        // With `--all-wakers` each has two records.
        [first, others @ ..] if others.iter().all(|other| other.tid == first.tid) => Some(*first),
        _ => None,
    }
}

impl Exits {
    pub fn add(&mut self, Lineage { pid, parent_pid, tid, .. }: Lineage, time: Nanos) {
        let (lists, owner) =
            if tid == pid.main_thread() { (&mut self.of_children, parent_pid) } else { (&mut self.of_threads, pid) };
        lists.entry(owner).or_default().push(Exit { time, tid });
    }

    /// That of a process's threads which has ended a wait.
    pub fn of_thread(&self, pid: Pid, wait: &Range<Nanos>) -> Option<Exit> {
        at_end_of(wait, self.of_threads.get(&pid)?)
    }

    /// The same for its children.
    pub fn of_child(&self, pid: Pid, wait: &Range<Nanos>) -> Option<Exit> {
        at_end_of(wait, self.of_children.get(&pid)?)
    }
}
