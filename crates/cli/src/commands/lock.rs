//! `lock record` and `lock contention`

use std::io::Write;

use std::path::PathBuf;

use clap::Parser;
use oxperf_analysis::tracing::Durations;
use oxperf_analysis::tracing::locks::{self, By, KernelNames, Query, Wait};
use oxperf_bpf::locks::Names;
use oxperf_bpf::locks::contention::{Keys, check_lock_name, flags_of_type, type_name};
use oxperf_events::Machine;
use oxperf_format::{Error, Result};
use oxperf_symbols::kernel::Kallsyms;
use oxperf_views::tracing::locks::Table;

use super::record::{self, Defaults};
use super::{Invocation, Run};
use crate::shared::input::InputFlags;
use crate::shared::target::TargetFlags;
use crate::terminal;

/// Record the waits for the kernel's locks
#[derive(Parser)]
pub struct RecordFlags {
    #[command(flatten)]
    flags: record::Flags,
}

impl Run for RecordFlags {
    const REFUSED: &'static str = record::Flags::REFUSED;

    fn run(self, invocation: &Invocation) -> Result<u8> {
        // perf looks for the caller at both ends of a wait.
        let event = "lock:contention_begin/call-graph=fp/,lock:contention_end/call-graph=fp/";
        self.flags.record(Defaults { event, keeps_event: true, ..Defaults::default() }, invocation)
    }
}

/// Show the waits for the kernel's locks, from a recording or with BPF
#[derive(Parser)]
#[command(mut_arg("tid", |flag| flag.short(None)), mut_arg("vmlinux", |flag| flag.short(None)))]
pub struct ContentionFlags {
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    target: TargetFlags,
    /// Sum the waits in the kernel as they happen, also those for RCU and SRCU
    #[arg(short = 'b', long, conflicts_with_all = ["input", "vmlinux", "kallsyms", "symfs", "strict", "jobs"])]
    use_bpf: bool,
    /// Show each thread
    #[arg(short, long, conflicts_with = "lock_addr")]
    threads: bool,
    /// Show each lock
    #[arg(short, long)]
    lock_addr: bool,
    /// Show the threads that held the locks, where a lock tells
    #[arg(short = 'o', long, requires = "use_bpf", conflicts_with = "lock_addr")]
    lock_owner: bool,
    /// Only these types, such as mutex, spinlock, rwsem:W or rcu
    #[arg(short = 'Y', long, value_name = "TYPE,...", value_delimiter = ',')]
    type_filter: Vec<String>,
    /// Only these locks, by name or address
    #[arg(short = 'L', long, value_name = "LOCK,...", value_delimiter = ',')]
    lock_filter: Vec<String>,
    /// Only waits under a function whose name contains one of these
    #[arg(short = 'S', long, value_name = "TEXT,...", value_delimiter = ',')]
    callstack_filter: Vec<String>,
    /// Order by this
    #[arg(short, long, value_name = "KEY", default_value = "wait_total", value_parser = ["contended", "wait_total", "wait_max", "wait_min", "avg_wait"])]
    key: String,
    /// Print this many rows
    #[arg(short = 'E', long, value_name = "N")]
    entries: Option<usize>,
    /// With -b, room for this many different waits
    #[arg(short = 'M', long, value_name = "N", default_value_t = 16384, requires = "use_bpf", value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    map_nr_entries: u32,
    /// Set columns apart by this, with times in nanoseconds
    #[arg(short = 'x', long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    field_separator: Option<String>,
    /// Write here instead of to standard error
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print no headings
    #[arg(short, long)]
    quiet: bool,
    /// Print a stack under each caller
    #[arg(short, long)]
    verbose: bool,
}

/// The waits, the names of their addresses, how many are missing, and the exit status.
type Found = (Vec<(Wait, Durations)>, KernelNames, u64, u8);

impl ContentionFlags {
    fn measure(&self, query: &Query) -> Result<Found> {
        const FRAMES: usize = 32;
        let machine = Machine::running();
        let (kernel, needs_locks) =
            (oxperf_capture::bpf::kernel(&machine)?, query.by == By::Lock || !query.locks.is_empty());
        query.locks.iter().try_for_each(|name| check_lock_name(name, &kernel))?;
        let stack = if query.by == By::Caller || !query.callers.is_empty() { FRAMES } else { 0 };
        let keys = Keys {
            lock: needs_locks,
            stack,
            thread: query.by == By::Thread,
            is_owner: self.lock_owner,
            most_sums: self.map_nr_entries as usize,
        };
        let (sums, missing, exit) = oxperf_capture::contention::measure(
            &kernel,
            keys,
            &self.target.target(&machine)?,
            self.target.command().as_ref(),
        )?;
        let names = needs_locks.then(|| Names::new(&kernel));
        let waits = sums.into_iter().map(|sum| {
            let lock_name = sum.own_lock.or_else(|| names.as_ref()?.get(sum.lock)).map(str::to_owned);
            let wait = Wait {
                lock: sum.lock,
                lock_name,
                flags: sum.flags,
                stack: sum.stack,
                thread: sum.thread.map(|(tid, name)| (tid, name.into())),
            };
            (
                wait,
                Durations {
                    count: sum.count,
                    total: sum.total,
                    shortest: sum.shortest,
                    longest: sum.longest,
                    sum_of_squares: 0.0,
                },
            )
        });
        Ok((
            waits.collect(),
            Kallsyms::open(&machine.proc.join("kallsyms")).map_or(KernelNames::None, KernelNames::Running),
            missing,
            exit.map_or(0, |exit| exit.code),
        ))
    }

    fn read(&self, query: &Query, invocation: &Invocation) -> Result<Found> {
        if self.target.require("").is_ok()
            || query.locks.iter().any(|name| ["mmap_lock", "siglock", "rcu"].contains(&&**name))
        {
            return Err(Error::new("a target, a task's own locks and RCU are for a live run").help("add `-b`"));
        }
        let opened = self.input.open(invocation)?;
        let locks::Recorded { mut waits, kernel } = locks::read(&opened.analysis)?;
        let is_known = |name: &&String| {
            ["rq_lock", "zone_lock"].contains(&&***name)
                || u64::from_str_radix(name.trim_start_matches("0x"), 16).is_ok()
                || kernel.as_ref().is_some_and(|kernel| kernel.kernel_address_of(name).is_some())
        };
        if let Some(name) = query.locks.iter().find(|name| !is_known(name)) {
            return Err(Error::new(format!("the recorded kernel has no lock `{name}`"))
                .help("`-l` shows the locks that were waited for"));
        }
        let needs_locks = query.by == By::Lock || !query.locks.is_empty();
        // The locks that have no symbol can be found only while their kernel runs.
        let running = kernel
            .as_ref()
            .filter(|kernel| needs_locks && kernel.is_running_kernel())
            .and_then(|_| oxperf_capture::bpf::kernel(&Machine::running()).ok());
        let (names, symbols) =
            (running.as_ref().map(Names::new), kernel.map_or(KernelNames::None, KernelNames::Recorded));
        for (wait, _) in waits.iter_mut().filter(|_| needs_locks) {
            let by_symbol = || symbols.find(wait.lock).filter(|(_, offset)| *offset == 0).map(|(name, _)| name);
            wait.lock_name = names.as_ref().map_or_else(by_symbol, |names| names.get(wait.lock).map(str::to_owned));
        }
        let lost = opened.analysis.tally().lost();
        opened.finish().map(|code| (waits, symbols, lost, code))
    }
}

impl Run for ContentionFlags {
    const REFUSED: &'static str = "D|dump-raw-trace F|field G|cgroup-filter J|inject-delay lock-cgroup stack-skip";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let by = if self.lock_addr {
            By::Lock
        } else if self.threads || self.lock_owner {
            By::Thread
        } else {
            By::Caller
        };
        let flags = self.type_filter.iter().map(|name| flags_of_type(name)).collect::<Result<Vec<_>>>()?.concat();
        let locks = self.lock_filter.iter().map(|name| name.replace("mmap_sem", "mmap_lock")).collect();
        let query = Query { by, flags, locks, callers: self.callstack_filter.clone() };
        let mut out = terminal::file_or_standard_error(self.output.as_deref())?;
        let (waits, names, missing, code) =
            if self.use_bpf { self.measure(&query)? } else { self.read(&query, invocation)? };
        let mut rows = locks::summarize(waits, &names, &query);
        rows.sort_by_key(|locks::Row { durations, .. }| {
            std::cmp::Reverse(match &*self.key {
                "contended" => durations.count,
                "wait_max" => durations.longest,
                "wait_min" => durations.shortest,
                "avg_wait" => durations.mean() as u64,
                _ => durations.total,
            })
        });
        rows.truncate(self.entries.unwrap_or(usize::MAX));
        let frames = if self.verbose && by == By::Caller { self.input.reading.max_stack.unwrap_or(8) } else { 0 };
        Table {
            by,
            is_owner: self.lock_owner,
            separator: self.field_separator.as_deref(),
            is_quiet: self.quiet,
            frames,
            type_name,
        }
        .print(&rows, &mut out)?;
        oxperf_views::tracing::print_losses(missing, &mut out)?;
        Ok(out.flush().map(|()| code)?)
    }
}
