//! Makes rows of waits: by their caller, their thread, their lock or their cgroup.

use super::kernel_names::{KernelNames, KernelPlace};
use super::wait::Wait;
use crate::tracing::durations::Durations;
use foldhash::HashMap;
use oxperf_base::Address;
use std::collections::BTreeMap;
use std::ops::Range;

/// What a row is of.
#[derive(Clone, Copy, PartialEq)]
pub enum By {
    /// The function that wanted the lock.
    Caller,
    /// The thread that waited, or that held it.
    Thread,
    /// The lock itself.
    Lock,
    /// The cgroup of that thread.
    Cgroup,
}

/// A lock that the user has named.
pub struct ChosenLock {
    /// Or its address.
    pub name: String,
    /// `None` for both modes.
    pub is_shared: Option<bool>,
}

/// Which waits to show, and how to group them. Every list that is empty selects all.
pub struct Query {
    /// What a row is of.
    pub by: By,
    /// The types and modes of locks.
    pub flags: Vec<u64>,
    /// Single locks.
    pub locks: Vec<ChosenLock>,
    /// Parts of the names of functions on the stack.
    pub callers: Vec<String>,
    /// The caller is none of a stack's first so many frames.
    pub skipped_frames: usize,
    /// Nor is it one of these functions.
    pub lock_functions: Vec<&'static str>,
    /// By caller, stacks that differ in this many frames from the caller on have rows of their own.
    pub distinct_frames: usize,
}

/// The waits, or holds, of one caller, thread, lock or cgroup.
#[derive(Default)]
pub struct LockRow {
    /// The caller, or the name of the thread, the lock or the cgroup.
    pub name: String,
    /// The thread's id, or the lock's address.
    pub number: Option<u64>,
    /// The kernel's bits for the type and mode of its first lock.
    pub flags: u64,
    /// How long they took.
    pub durations: Durations,
    /// How many are in each bucket that has any.
    pub histogram: BTreeMap<usize, u64>,
    /// One of its stacks, from the caller outwards.
    pub stack: Vec<(Address, String)>,
}

/// The functions between a lock's slow path and its tracepoint's program, and the slow paths that have no section.
const PLUMBING: [&str; 20] = [
    "perf_trace_",
    "do_perf_trace_",
    "__traceiter_",
    "trace_contention",
    "__bpf_trace_",
    "bpf_trace_run",
    "bpf_get_stack",
    "synchronize_rcu",
    "synchronize_srcu",
    "__synchronize_srcu",
    "native_queued_spin_lock_slowpath",
    "__pv_queued_spin_lock_slowpath",
    "queued_read_lock_slowpath",
    "queued_write_lock_slowpath",
    "rwsem_down_",
    "__rt_mutex_slowlock",
    "rt_mutex_slowlock",
    "rtlock_slowlock",
    "percpu_down_write",
    "__percpu_down_read",
];

const READ: u64 = 2;
const MUTEX: u64 = 32;

struct KernelFrame {
    address: Address,
    function: Option<KernelPlace>,
}

impl KernelFrame {
    fn describe(&self) -> (Address, String) {
        match &self.function {
            Some(KernelPlace { name, bytes }) => (self.address, format!("{name}+{bytes:#x}")),
            None => (self.address, "[unknown]".to_owned()),
        }
    }
}

impl Query {
    fn selects(&self, wait: &Wait, frames: &[KernelFrame]) -> bool {
        let is_lock = |lock: &ChosenLock| {
            let is_named = wait.lock_name.as_ref() == Some(&lock.name)
                || u64::from_str_radix(lock.name.trim_start_matches("0x"), 16) == Ok(wait.lock.0);
            is_named && lock.is_shared.is_none_or(|is_shared| is_shared == (wait.flags & READ != 0))
        };
        let is_called = |part: &String| {
            frames.iter().flat_map(|frame| &frame.function).any(|function| function.name.contains(part))
        };
        (self.flags.is_empty() || self.flags.contains(&wait.flags))
            && (self.locks.is_empty() || self.locks.iter().any(is_lock))
            && (self.callers.is_empty() || self.callers.iter().any(is_called))
    }
}

/// Finds the function that wanted a lock.
struct CallerFinder<'a> {
    query: &'a Query,
    /// Where the scheduler's and the locks' own functions are.
    sections: Vec<Range<Address>>,
    image: Range<Address>,
}

impl CallerFinder<'_> {
    fn is_inside_lock(&self, frame: &KernelFrame) -> bool {
        let is_plumbing = |KernelPlace { name, .. }: &KernelPlace| {
            PLUMBING.iter().any(|start| name.starts_with(start)) || self.query.lock_functions.contains(&&**name)
        };
        self.sections.iter().any(|section| section.contains(&frame.address))
            || frame.function.as_ref().is_none_or(is_plumbing)
    }

    /// The frames from the caller outwards.
    fn skip_to_caller<'a>(&self, frames: &'a [KernelFrame]) -> &'a [KernelFrame] {
        // Our own programs come first, and are gone by now.
        let in_programs = frames.iter().take_while(|frame| !self.image.contains(&frame.address)).count();
        let rest = frames.get(in_programs.max(self.query.skipped_frames)..).unwrap_or_default();
        &rest[rest.iter().take_while(|frame| self.is_inside_lock(frame)).count()..]
    }
}

/// What tells rows apart. One caller may wait in two ways, but a thread or a lock stays one row, whatever it is called
/// along the way.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum LockKey {
    Caller { name: String, kind: u64, stack: Vec<Address> },
    Cgroup(String),
    Number(Option<u64>),
}

/// The rows of the waits that the query selects, in an order that is the same in every run.
pub fn summarize(mut waits: Vec<(Wait, Durations)>, names: &KernelNames, query: &Query) -> Vec<LockRow> {
    waits.sort_by(|(a, _), (b, _)| a.cmp(b));
    let sections = [
        names.between("__sched_text_start", "__sched_text_end"),
        names.between("__lock_text_start", "__lock_text_end"),
    ];
    let finder = CallerFinder {
        query,
        sections: sections.into_iter().flatten().collect(),
        image: names.between("_stext", "_etext").unwrap_or(Address(1)..Address(u64::MAX)),
    };
    let mut rows = BTreeMap::<LockKey, LockRow>::new();
    let mut known = HashMap::default();
    for (wait, durations) in waits {
        let frame = |address| KernelFrame {
            address,
            function: known.entry(address).or_insert_with(|| names.find(address)).clone(),
        };
        let frames: Vec<KernelFrame> = wait.stack.iter().copied().map(frame).collect();
        if !query.selects(&wait, &frames) {
            continue;
        }
        let stack: Vec<_> = finder.skip_to_caller(&frames).iter().map(KernelFrame::describe).collect();
        let (number, name) = match (query.by, &wait.thread) {
            (By::Caller, _) => (None, stack.first().map_or("Unknown".to_owned(), |(_, caller)| caller.clone())),
            (By::Thread, Some((tid, name))) => (Some(tid.0.into()), name.to_string()),
            (By::Thread, None) => (None, "Unknown".to_owned()),
            (By::Lock, _) => (Some(wait.lock.0), wait.lock_name.unwrap_or_default()),
            (By::Cgroup, _) => (None, wait.cgroup.unwrap_or_default()),
        };
        let key = match query.by {
            By::Caller => LockKey::Caller {
                name: name.clone(),
                kind: kind_of(wait.flags),
                stack: stack.iter().take(query.distinct_frames).map(|(address, _)| *address).collect(),
            },
            By::Cgroup => LockKey::Cgroup(name.clone()),
            By::Thread | By::Lock => LockKey::Number(number),
        };
        let row = rows.entry(key).or_insert(LockRow { number, flags: wait.flags, stack, ..LockRow::default() });
        if name > row.name {
            row.name = name;
        }
        row.durations.merge(&durations);
        *row.histogram.entry(wait.bucket).or_default() += durations.count;
    }
    rows.into_values().collect()
}

/// A mutex is one kind of lock, whether or not its waiter spins.
fn kind_of(flags: u64) -> u64 {
    if flags & MUTEX != 0 { MUTEX } else { flags }
}

#[cfg(test)]
mod tests;
