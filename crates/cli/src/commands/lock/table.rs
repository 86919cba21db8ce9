//! The flags that choose and lay out the rows of `lock contention` and `lock hold`.

use crate::output::{Output, unless_reader_left};
use crate::shared::target::TargetFlags;
use clap::Args;
use oxperf_analysis::tracing::locks::{By, LockFigure, Ranking};
use oxperf_base::{Machine, Result};
use oxperf_bpf::locks::kinds::{Types, type_name};
use oxperf_bpf::locks::{OneLock, sums};
use oxperf_runner::summing::SummingScope;
use oxperf_runner::summing::locks::{LockConfig, LockReport};
use oxperf_views::tracing::locks::{Gaps, LockActivity, LockTable};
use std::path::PathBuf;

/// How many frames of a stack are shown, unless `--max-stack` says otherwise.
pub const USUAL_FRAMES: usize = 8;
const USUAL_COLUMNS: [LockFigure; 4] = [LockFigure::Count, LockFigure::Total, LockFigure::Longest, LockFigure::Mean];

/// By perf's name for it, or by another that suits holds.
fn figure(name: &str) -> Result<LockFigure, &'static str> {
    match name {
        "contended" | "held" => Ok(LockFigure::Count),
        "wait_total" | "hold_total" => Ok(LockFigure::Total),
        "wait_max" | "hold_max" => Ok(LockFigure::Longest),
        "wait_min" | "hold_min" => Ok(LockFigure::Shortest),
        "avg_wait" | "avg_hold" => Ok(LockFigure::Mean),
        _ => Err("use contended, wait_total, wait_max, wait_min, avg_wait"),
    }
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
    /// Order by contended, wait_total, wait_max, wait_min or avg_wait; or for holds by held, hold_total and so on
    #[arg(short, long, value_name = "KEY", default_value = "wait_total", value_parser = figure)]
    key: LockFigure,
    /// Print these of the same figures [default: all but wait_min]
    #[arg(short = 'F', long, value_name = "KEY,...", value_delimiter = ',', value_parser = figure)]
    field: Vec<LockFigure>,
    /// Print this many rows
    #[arg(short = 'E', long, value_name = "N")]
    entries: Option<usize>,
    /// Look for the caller only after this many frames; a stack from BPF starts with about 4 of the tracing itself
    #[arg(
        long,
        value_name = "N",
        default_value_t = 0,
        hide_default_value = true,
        value_parser = clap::value_parser!(u8).range(..=64)
    )]
    stack_skip: u8,
    /// Room in the kernel for this many different sums
    #[arg(
        short = 'M',
        long,
        value_name = "N",
        default_value_t = 16384,
        value_parser = clap::value_parser!(u32).range(1..=1 << 20)
    )]
    map_nr_entries: u32,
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

impl TableFlags {
    /// For stacks of so many frames from the caller outwards.
    pub fn config(&self, frames: usize) -> Result<LockConfig> {
        let by = match self {
            Self { lock_addr: true, .. } => By::Lock,
            Self { threads: true, .. } => By::Thread,
            Self { lock_cgroup: true, .. } => By::Cgroup,
            _ => By::Caller,
        };
        Ok(LockConfig {
            by,
            is_by_owner: false,
            types: Types::parse(&self.type_filter)?,
            locks: self.lock_filter.iter().map(|text| OneLock::parse(text)).collect::<Result<_>>()?,
            callers: self.callstack_filter.clone(),
            skipped_frames: self.stack_skip.into(),
            frames,
            has_histograms: false,
            most_sums: self.map_nr_entries as usize,
            ranking: Ranking { key: self.key, most_rows: self.entries },
        })
    }

    /// What a live run observes.
    pub fn scope(&self, target: &TargetFlags, machine: &Machine) -> Result<SummingScope> {
        Ok(SummingScope { target: target.target(machine)?, cgroups: self.cgroup_filter.clone() })
    }

    fn columns(&self) -> Vec<LockFigure> {
        let mut columns = if self.field.is_empty() { USUAL_COLUMNS.to_vec() } else { self.field.clone() };
        // As in perf, what the rows are ordered by is shown. Programs can count on the usual columns, though.
        let are_columns_fixed = self.field.is_empty() && self.field_separator.is_some();
        if !are_columns_fixed && !columns.contains(&self.key) {
            columns.push(self.key);
        }
        columns
    }

    /// The rows, then what is missing from them.
    pub fn print(&self, report: &LockReport, config: &LockConfig, subject: LockActivity, out: Output) -> Result<()> {
        let table = LockTable {
            subject,
            by: config.by,
            columns: &self.columns(),
            is_owner: config.is_by_owner,
            separator: self.field_separator.as_deref(),
            is_quiet: self.quiet,
            frames: if self.verbose && config.by == By::Caller { config.frames } else { 0 },
            buckets: config.has_histograms.then_some(sums::BUCKETS),
            type_name,
        };
        unless_reader_left(out.complete(|out| {
            table.print(&report.rows, out)?;
            Ok(Gaps::of(&report.ledger).print(subject, out)?)
        }))
    }
}
