//! Waits for the kernel's locks, from a recording or as BPF has summed them, and the holds that BPF has summed.

use super::{Durations, Tracepoints};
use crate::Analysis;
use crate::module::{Detail, Kind, Module};
use foldhash::HashMap;
use oxperf_base::{Address, Result};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// Waits, or holds, that agree in everything.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Wait {
    pub lock: u64,
    pub lock_name: Option<String>,
    pub flags: u64,
    /// Kernel addresses, the innermost first.
    pub stack: Vec<u64>,
    pub thread: Option<(u32, Arc<str>)>,
    pub cgroup: Option<String>,
    /// Of a histogram of their lengths.
    pub bucket: usize,
}

pub struct Recorded {
    pub waits: Vec<(Wait, Durations)>,
    pub kernel: Option<Arc<Module>>,
}

pub fn read(analysis: &Analysis) -> Result<Recorded> {
    let tracepoints = Tracepoints::of(analysis);
    let (begin, [begin_lock, flags]) =
        tracepoints.require("lock:contention_begin", ["lock_addr", "flags"], "lock record")?;
    let (end, [end_lock]) = tracepoints.require("lock:contention_end", ["lock_addr"], "lock record")?;
    let (mut waiting, mut waits) = (HashMap::default(), HashMap::<Wait, Durations>::default());
    analysis.run_sequentially(|_, batch| {
        for observation in batch.items.iter().filter_map(|item| batch.observe(item)) {
            let (sample, origin) = (&observation.sample, observation.sample.origin);
            // Every CPU has an idle task, and all of them are thread 0.
            let waiter = (origin.tid.0, if origin.tid.0 == 0 { origin.cpu.0 } else { 0 });
            if observation.item.event == begin {
                let (lock, stack) = (
                    begin_lock.number(sample.raw),
                    sample.callchain.iter().filter(|address| observation.task.kernel.find(*address).is_some()),
                );
                let thread = Some((origin.tid.0, observation.task.comm.clone()));
                // A mutex tells of its wait again when it stops spinning.
                waiting.entry((waiter, lock)).or_insert_with(|| {
                    (
                        origin.time.0,
                        Wait {
                            lock,
                            flags: flags.number(sample.raw),
                            stack: stack.collect(),
                            thread,
                            ..Wait::default()
                        },
                    )
                });
            } else if observation.item.event == end
                && let Some((start, wait)) = waiting.remove(&(waiter, end_lock.number(sample.raw)))
            {
                waits.entry(wait).or_default().add(origin.time.0.saturating_sub(start));
            }
        }
        Ok(())
    })?;
    Ok(Recorded {
        waits: waits.into_iter().collect(),
        kernel: analysis.modules().into_iter().find(|module| matches!(module.kind, Kind::Kernel { .. })),
    })
}

/// The names of the kernel's addresses.
pub enum KernelNames {
    Recorded(Arc<Module>),
    Running(oxperf_symbols::kernel::Kallsyms),
    None,
}

impl KernelNames {
    /// The symbol around an address, and how far into it that is.
    pub fn find(&self, address: u64) -> Option<(String, u64)> {
        let symbol = match self {
            Self::Recorded(kernel) => kernel.name_offset(address, Detail::default()).symbol,
            Self::Running(symbols) => symbols.find(Address(address)),
            Self::None => None,
        };
        symbol.map(|symbol| (symbol.name, address.wrapping_sub(symbol.start.0)))
    }

    pub fn address_of(&self, name: &str) -> Option<u64> {
        match self {
            Self::Recorded(kernel) => kernel.kernel_address_of(name),
            Self::Running(symbols) => symbols.address_of(name).map(|address| address.0),
            Self::None => None,
        }
    }

    fn section(&self, [start, end]: [&str; 2]) -> Option<Range<u64>> {
        Some(self.address_of(start)?..self.address_of(end)?)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum By {
    Caller,
    Thread,
    Lock,
    Cgroup,
}

pub struct ChosenLock {
    /// Or its address.
    pub name: String,
    /// `None` for both modes.
    pub is_shared: Option<bool>,
}

/// Every list that is empty selects all.
pub struct Query {
    pub by: By,
    pub flags: Vec<u64>,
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

#[derive(Default)]
pub struct Row {
    /// The caller, or the name of the thread, the lock or the cgroup.
    pub name: String,
    /// The thread's id, or the lock's address.
    pub number: Option<u64>,
    pub flags: u64,
    pub durations: Durations,
    /// How many are in each bucket that has any.
    pub histogram: BTreeMap<usize, u64>,
    /// One of its stacks, from the caller outwards.
    pub stack: Vec<(u64, String)>,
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

struct Frame {
    address: u64,
    /// With the offset into it.
    function: Option<(String, u64)>,
}

impl Frame {
    fn describe(&self) -> (u64, String) {
        match &self.function {
            Some((name, offset)) => (self.address, format!("{name}+{offset:#x}")),
            None => (self.address, "[unknown]".to_owned()),
        }
    }
}

impl Query {
    fn selects(&self, wait: &Wait, frames: &[Frame]) -> bool {
        let is_lock = |lock: &ChosenLock| {
            let is_named = wait.lock_name.as_ref() == Some(&lock.name)
                || u64::from_str_radix(lock.name.trim_start_matches("0x"), 16) == Ok(wait.lock);
            is_named && lock.is_shared.is_none_or(|is_shared| is_shared == (wait.flags & READ != 0))
        };
        let is_called =
            |part: &String| frames.iter().flat_map(|frame| &frame.function).any(|(name, _)| name.contains(part));
        (self.flags.is_empty() || self.flags.contains(&wait.flags))
            && (self.locks.is_empty() || self.locks.iter().any(is_lock))
            && (self.callers.is_empty() || self.callers.iter().any(is_called))
    }
}

/// Finds the function that wanted a lock.
struct CallerFinder<'a> {
    query: &'a Query,
    /// Where the scheduler's and the locks' own functions are.
    sections: Vec<Range<u64>>,
    image: Range<u64>,
}

impl CallerFinder<'_> {
    fn is_inside_lock(&self, frame: &Frame) -> bool {
        let is_plumbing = |(name, _): &(String, u64)| {
            PLUMBING.iter().any(|start| name.starts_with(start)) || self.query.lock_functions.contains(&&**name)
        };
        self.sections.iter().any(|section| section.contains(&frame.address))
            || frame.function.as_ref().is_none_or(is_plumbing)
    }

    /// The frames from the caller outwards.
    fn cut<'a>(&self, frames: &'a [Frame]) -> &'a [Frame] {
        // Our own programs come first, and are gone by now.
        let own = frames.iter().take_while(|frame| !self.image.contains(&frame.address)).count();
        let rest = frames.get(own.max(self.query.skipped_frames)..).unwrap_or_default();
        &rest[rest.iter().take_while(|frame| self.is_inside_lock(frame)).count()..]
    }
}

pub fn summarize(mut waits: Vec<(Wait, Durations)>, names: &KernelNames, query: &Query) -> Vec<Row> {
    waits.sort_by(|a, b| a.0.cmp(&b.0));
    let sections = [["__sched_text_start", "__sched_text_end"], ["__lock_text_start", "__lock_text_end"]];
    let finder = CallerFinder {
        query,
        sections: sections.into_iter().filter_map(|bounds| names.section(bounds)).collect(),
        image: names.section(["_stext", "_etext"]).unwrap_or(1..u64::MAX),
    };
    let (mut rows, mut known) = (BTreeMap::<_, Row>::new(), HashMap::default());
    for (wait, durations) in waits {
        let mut frame = |address: u64| Frame {
            address,
            function: known.entry(address).or_insert_with(|| names.find(address)).clone(),
        };
        let frames: Vec<Frame> = wait.stack.iter().map(|address| frame(*address)).collect();
        if !query.selects(&wait, &frames) {
            continue;
        }
        let stack: Vec<(u64, String)> = finder.cut(&frames).iter().map(Frame::describe).collect();
        let (number, name) = match (query.by, &wait.thread) {
            (By::Caller, _) => (None, stack.first().map_or("Unknown".to_owned(), |(_, caller)| caller.clone())),
            (By::Thread, Some((tid, name))) => (Some((*tid).into()), name.to_string()),
            (By::Thread, None) => (None, "Unknown".to_owned()),
            (By::Lock, _) => (Some(wait.lock), wait.lock_name.unwrap_or_default()),
            (By::Cgroup, _) => (None, wait.cgroup.unwrap_or_default()),
        };
        // One caller may wait in two ways. A thread or a lock stays one row, whatever it is called along the way.
        let key = match query.by {
            By::Caller => {
                let addresses = stack.iter().take(query.distinct_frames).map(|(address, _)| *address);
                (None, name.clone(), kind_of(wait.flags), addresses.collect())
            }
            By::Cgroup => (None, name.clone(), 0, Vec::new()),
            By::Thread | By::Lock => (number, String::new(), 0, Vec::new()),
        };
        let row = rows.entry(key).or_insert(Row { number, flags: wait.flags, stack, ..Row::default() });
        row.name = std::mem::take(&mut row.name).max(name);
        row.durations.merge(&durations);
        *row.histogram.entry(wait.bucket).or_default() += durations.count;
    }
    rows.into_values().collect()
}

/// A mutex is one kind of lock, whether or not its waiter spins.
fn kind_of(flags: u64) -> u64 {
    if flags & MUTEX != 0 { MUTEX } else { flags }
}
