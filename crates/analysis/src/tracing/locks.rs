//! Waits for the kernel's locks, from a recording or as BPF has summed them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use oxperf_format::Result;

use super::{Durations, Tracepoints};
use crate::Analysis;
use crate::module::{Detail, Kind, Module};

/// Waits that agree in everything.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Wait {
    pub lock: u64,
    pub lock_name: Option<String>,
    pub flags: u64,
    /// Kernel addresses, the innermost first.
    pub stack: Vec<u64>,
    pub thread: Option<(u32, Arc<str>)>,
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
            let waiter = (origin.tid, if origin.tid == 0 { origin.cpu } else { 0 });
            if observation.item.event == begin {
                let (lock, stack) = (
                    begin_lock.number(sample.raw),
                    sample.callchain.iter().filter(|address| observation.task.kernel.find(*address).is_some()),
                );
                let thread = Some((origin.tid, observation.task.comm.clone()));
                // A mutex tells of its wait again when it stops spinning.
                waiting.entry((waiter, lock)).or_insert_with(|| {
                    (
                        origin.time,
                        Wait { lock, lock_name: None, flags: flags.number(sample.raw), stack: stack.collect(), thread },
                    )
                });
            } else if observation.item.event == end
                && let Some((start, wait)) = waiting.remove(&(waiter, end_lock.number(sample.raw)))
            {
                waits.entry(wait).or_default().add(origin.time.saturating_sub(start));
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
            Self::Running(symbols) => symbols.find(address),
            Self::None => None,
        };
        symbol.map(|symbol| (symbol.name, address.wrapping_sub(symbol.start)))
    }

    fn section(&self, [start, end]: [&str; 2]) -> Option<Range<u64>> {
        let address = |name| match self {
            Self::Recorded(kernel) => kernel.kernel_address_of(name),
            Self::Running(symbols) => symbols.address_of(name),
            Self::None => None,
        };
        Some(address(start)?..address(end)?)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum By {
    Caller,
    Thread,
    Lock,
}

/// Every list that is empty selects all.
pub struct Query {
    pub by: By,
    pub flags: Vec<u64>,
    /// Names or addresses.
    pub locks: Vec<String>,
    /// Parts of the names of functions on the stack.
    pub callers: Vec<String>,
}

#[derive(Default)]
pub struct Row {
    /// The caller, the thread's name, or the lock's.
    pub name: String,
    /// The thread's id, or the lock's address.
    pub number: Option<u64>,
    pub flags: u64,
    pub durations: Durations,
    /// One of its stacks, from the caller outwards.
    pub stack: Vec<(u64, String)>,
}

/// The functions between a lock's slow path and its tracepoint's program.
const PLUMBING: [&str; 10] = [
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
];

pub fn summarize(mut waits: Vec<(Wait, Durations)>, names: &KernelNames, query: &Query) -> Vec<Row> {
    waits.sort_by(|a, b| a.0.cmp(&b.0));
    let sections: Vec<Range<u64>> =
        [["__sched_text_start", "__sched_text_end"], ["__lock_text_start", "__lock_text_end"]]
            .into_iter()
            .filter_map(|bounds| names.section(bounds))
            .collect();
    let image = names.section(["_stext", "_etext"]).unwrap_or(0..u64::MAX);
    let (mut rows, mut known) = (BTreeMap::<_, Row>::new(), HashMap::default());
    for (wait, durations) in waits {
        let mut name = |address: &u64| known.entry(*address).or_insert_with(|| names.find(*address)).clone();
        let frames: Vec<(u64, Option<(String, u64)>)> =
            wait.stack.iter().map(|address| (*address, name(address))).collect();
        let is_lock = |text: &String| {
            wait.lock_name.as_ref() == Some(text)
                || u64::from_str_radix(text.trim_start_matches("0x"), 16) == Ok(wait.lock)
        };
        let is_called = |part: &String| {
            frames.iter().any(|(_, symbol)| symbol.as_ref().is_some_and(|(name, _)| name.contains(part)))
        };
        let fails = |list: &[String], test: &dyn Fn(&String) -> bool| !list.is_empty() && !list.iter().any(test);
        if !(query.flags.is_empty() || query.flags.contains(&wait.flags))
            || fails(&query.locks, &is_lock)
            || fails(&query.callers, &is_called)
        {
            continue;
        }
        let is_inside_lock = |(address, symbol): &&(u64, Option<(String, u64)>)| {
            sections.iter().any(|section| section.contains(address))
                || symbol.as_ref().is_none_or(|(name, _)| PLUMBING.iter().any(|prefix| name.starts_with(prefix)))
        };
        let describe = |(address, symbol): &(u64, Option<(String, u64)>)| {
            (*address, symbol.as_ref().map_or("[unknown]".to_owned(), |(name, offset)| format!("{name}+{offset:#x}")))
        };
        // Our own programs come first, and are gone by now.
        let stack: Vec<(u64, String)> = frames
            .iter()
            .skip_while(|(address, _)| !image.contains(address))
            .skip_while(is_inside_lock)
            .map(describe)
            .collect();
        let (number, name) = match (query.by, &wait.thread) {
            (By::Caller, _) => (None, stack.first().map_or("Unknown".to_owned(), |(_, caller)| caller.clone())),
            (By::Thread, Some((tid, name))) => (Some((*tid).into()), name.to_string()),
            (By::Thread, None) => (None, "Unknown".to_owned()),
            (By::Lock, _) => (Some(wait.lock), wait.lock_name.unwrap_or_default()),
        };
        // One caller may wait in two ways. A thread or a lock stays one row, whatever it is called along the way.
        let key =
            if query.by == By::Caller { (None, name.clone(), kind_of(wait.flags)) } else { (number, String::new(), 0) };
        let row = rows.entry(key).or_insert(Row { number, flags: wait.flags, stack, ..Row::default() });
        row.name = std::mem::take(&mut row.name).max(name);
        row.durations.merge(&durations);
    }
    rows.into_values().collect()
}

/// A mutex is one kind of lock, whether or not its waiter spins.
fn kind_of(flags: u64) -> u64 {
    const MUTEX: u64 = 32;
    if flags & MUTEX != 0 { MUTEX } else { flags }
}
