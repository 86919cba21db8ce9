//! The flags that choose and lay out the rows of `lock contention` and `lock hold`.

use crate::terminal::Output;
use clap::Args;
use oxperf_analysis::tracing::Durations;
use oxperf_analysis::tracing::locks::{self, By, ChosenLock, KernelNames, Query, Wait};
use oxperf_base::Result;
use oxperf_bpf::locks::kinds::{Types, type_name};
use oxperf_bpf::locks::{Mode, OneLock};
use oxperf_format::histogram::Buckets;
use oxperf_views::tracing::locks::{Column, Gaps, LockActivity, LockTable};
use std::io::Write;
use std::path::PathBuf;

/// How many frames of a stack are shown, unless `--max-stack` says otherwise.
pub const USUAL_FRAMES: usize = 8;

fn column(name: &str) -> Result<Column, String> {
    let found = Column::NAMES.iter().find(|(names, _)| names.contains(&name));
    found
        .map(|(_, column)| *column)
        .ok_or_else(|| format!("use {}", Column::NAMES.map(|([name, _], _)| name).join(", ")))
}

#[derive(Args)]
pub struct TableFlags {
    /// Show each thread
    #[arg(short, long, conflicts_with_all = ["lock_addr", "lock_cgroup"])]
    threads: bool,
    /// Show each lock
    #[arg(short, long, conflicts_with = "lock_cgroup")]
    lock_addr: bool,
    /// Show each cgroup
    #[arg(long)]
    pub lock_cgroup: bool,
    /// Only these types, such as mutex, spinlock or rwsem:W
    #[arg(short = 'Y', long, value_name = "TYPE,...", value_delimiter = ',')]
    type_filter: Vec<String>,
    /// Only these locks, by name or address; `:R` or `:W` after one chooses a mode
    #[arg(short = 'L', long, value_name = "LOCK,...", value_delimiter = ',')]
    lock_filter: Vec<String>,
    /// Only under a function whose name contains one of these
    #[arg(short = 'S', long, value_name = "TEXT,...", value_delimiter = ',')]
    callstack_filter: Vec<String>,
    /// Only the tasks in these cgroups, and in those below them
    #[arg(short = 'G', long, value_name = "CGROUP,...", value_delimiter = ',')]
    pub cgroup_filter: Vec<String>,
    /// Order by contended, wait_total, wait_max, wait_min or avg_wait
    #[arg(short, long, value_name = "KEY", default_value = "wait_total", value_parser = column)]
    key: Column,
    /// Print these of the same figures [default: all but wait_min]
    #[arg(short = 'F', long, value_name = "KEY,...", value_delimiter = ',', value_parser = column)]
    field: Vec<Column>,
    /// Print this many rows
    #[arg(short = 'E', long, value_name = "N")]
    entries: Option<usize>,
    /// Look for the caller only after this many frames; a stack from BPF starts with about 4 of the tracing itself
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true, value_parser = clap::value_parser!(u8).range(..=64))]
    stack_skip: u8,
    /// Room in the kernel for this many different sums
    #[arg(short = 'M', long, value_name = "N", default_value_t = 16384, value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    pub map_nr_entries: u32,
    /// Set columns apart by this, with times in nanoseconds
    #[arg(short = 'x', long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    field_separator: Option<String>,
    /// Write here instead of to standard error
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Print no headings
    #[arg(short, long)]
    pub quiet: bool,
    /// Print a stack under each caller
    #[arg(short, long)]
    verbose: bool,
}

/// What a run or a recording has given.
pub struct Found {
    pub waits: Vec<(Wait, Durations)>,
    pub names: KernelNames,
    pub gaps: Gaps,
    pub exit_code: u8,
}

/// What the two commands' tables differ in.
pub struct Look {
    pub subject: LockActivity,
    pub is_owner: bool,
    pub frames: usize,
    pub buckets: Option<Buckets>,
}

impl TableFlags {
    pub fn types(&self) -> Result<Types> {
        Types::parse(&self.type_filter)
    }

    pub fn locks(&self) -> Result<Vec<OneLock>> {
        self.lock_filter.iter().map(|text| OneLock::parse(text)).collect()
    }

    pub fn query(&self) -> Result<Query> {
        let by = match self {
            Self { lock_addr: true, .. } => By::Lock,
            Self { threads: true, .. } => By::Thread,
            Self { lock_cgroup: true, .. } => By::Cgroup,
            _ => By::Caller,
        };
        let chosen = |lock: OneLock| ChosenLock {
            name: lock.name,
            is_shared: (lock.mode != Mode::Either).then_some(lock.mode == Mode::Shared),
        };
        Ok(Query {
            by,
            flags: self.types()?.flags(),
            locks: self.locks()?.into_iter().map(chosen).collect(),
            callers: self.callstack_filter.clone(),
            skipped_frames: self.stack_skip.into(),
            lock_functions: Vec::new(),
            distinct_frames: 0,
        })
    }

    /// Gives the exit status.
    pub fn print(&self, found: Found, query: &Query, look: &Look, mut out: Output) -> Result<u8> {
        let mut rows = locks::summarize(found.waits, &found.names, query);
        rows.sort_by_key(|row| std::cmp::Reverse(self.key.of(&row.durations)));
        rows.truncate(self.entries.unwrap_or(usize::MAX));
        let mut columns = if self.field.is_empty() { Column::USUAL.to_vec() } else { self.field.clone() };
        // As in perf, what the rows are ordered by is shown. Programs can count on the usual columns, though.
        let are_columns_fixed = self.field.is_empty() && self.field_separator.is_some();
        if !are_columns_fixed && !columns.contains(&self.key) {
            columns.push(self.key);
        }
        let table = LockTable {
            subject: look.subject,
            by: query.by,
            columns: &columns,
            is_owner: look.is_owner,
            separator: self.field_separator.as_deref(),
            is_quiet: self.quiet,
            frames: if self.verbose && query.by == By::Caller { look.frames } else { 0 },
            buckets: look.buckets,
            type_name,
        };
        table.print(&rows, &mut out)?;
        found.gaps.print(look.subject, &mut out)?;
        out.flush()?;
        Ok(found.exit_code)
    }
}
