//! `stat`, `stat record` and `stat report`

mod plan;
mod replay;
mod session;

pub use replay::ReportFlags;

use super::{Invocation, Run};
use crate::shared::events::EventFlags;
use crate::shared::target::{ControlFlags, TargetFlags};
use clap::{Args, Parser};
use oxperf_base::Result;
use oxperf_format::stat::Aggregation;
use oxperf_views::stat::{Stat, Style};
use std::path::PathBuf;

/// How counts are summed and written.
#[derive(Args, Debug)]
struct FormFlags {
    /// Write fields set apart by this, for programs
    #[arg(short = 'x', long, value_name = "TEXT", conflicts_with = "json_output", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    field_separator: Option<String>,
    /// Write one JSON object on each line
    #[arg(short, long)]
    json_output: bool,
    /// Show each CPU
    #[arg(short = 'A', long, group = "aggregation")]
    no_aggr: bool,
    /// Show each thread
    #[arg(long, group = "aggregation")]
    per_thread: bool,
    /// Show each core
    #[arg(long, group = "aggregation")]
    per_core: bool,
    /// Show each die
    #[arg(long, group = "aggregation")]
    per_die: bool,
    /// Show each socket
    #[arg(long, group = "aggregation")]
    per_socket: bool,
    /// Show each NUMA node
    #[arg(long, group = "aggregation")]
    per_node: bool,
    /// Set thousands apart as the locale does, which is the default
    #[arg(short = 'B', long, overrides_with = "no_big_num")]
    big_num: bool,
    /// Do not set thousands apart
    #[arg(long)]
    no_big_num: bool,
}

impl FormFlags {
    fn aggregation(&self) -> Option<Aggregation> {
        use Aggregation::{Core, Cpu, Die, Node, Socket, Thread};
        let choices = [
            (self.no_aggr, Cpu),
            (self.per_thread, Thread),
            (self.per_core, Core),
            (self.per_die, Die),
            (self.per_socket, Socket),
            (self.per_node, Node),
        ];
        choices.into_iter().find(|(is_chosen, _)| *is_chosen).map(|(_, aggregation)| aggregation)
    }

    fn view(&self) -> Stat {
        let style = match &self.field_separator {
            Some(separator) => Style::Csv(separator.replace("\\t", "\t")),
            None if self.json_output => Style::Json,
            None => Style::Human,
        };
        Stat {
            style,
            thousands: if self.no_big_num { String::new() } else { oxperf_capture::thousands_separator() },
            ..Stat::default()
        }
    }
}

/// Count events for a command, a process, CPUs or cgroups
#[derive(Parser, Debug)]
pub struct Flags {
    #[command(flatten)]
    events: EventFlags,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    control: ControlFlags,
    #[command(flatten)]
    form: FormFlags,
    /// Compute these metrics or groups of metrics; `oxperf list metric` shows them
    #[arg(short = 'M', long, value_name = "METRIC,...", value_delimiter = ',')]
    metrics: Vec<String>,
    /// Show only metrics
    #[arg(long)]
    metric_only: bool,
    /// Do not put a metric's events into one group
    #[arg(long)]
    metric_no_group: bool,
    /// Add cache events; up to three times for more
    #[arg(short, long, action = clap::ArgAction::Count)]
    detailed: u8,
    /// Count nothing, and only time the command
    #[arg(short, long, conflicts_with_all = ["event", "metrics", "detailed"])]
    null: bool,
    /// Run the command this many times, and show the mean and its spread; 0 goes on until interrupted
    #[arg(short, long, value_name = "N", default_value_t = 1, conflicts_with_all = ["interval_print", "prometheus"])]
    repeat: u32,
    /// Print the counts every this many milliseconds
    #[arg(short = 'I', long, value_name = "MS", value_parser = clap::value_parser!(u32).range(1..))]
    interval_print: Option<u32>,
    /// Stop after this many intervals
    #[arg(long, value_name = "N", requires = "interval_print", value_parser = clap::value_parser!(u32).range(1..))]
    interval_count: Option<u32>,
    /// Clear the screen before each interval
    #[arg(long, requires = "interval_print")]
    interval_clear: bool,
    /// Print the totals after the intervals
    #[arg(long)]
    summary: bool,
    /// Do not start CSV's lines of totals with `summary`
    #[arg(long)]
    no_csv_summary: bool,
    /// Stop after this many milliseconds
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// Do not follow children
    #[arg(short = 'i', long)]
    no_inherit: bool,
    /// Do not scale counts up for the time that an event had no counter
    #[arg(long)]
    no_scale: bool,
    /// Leave out the kernel, for every event
    #[arg(long, conflicts_with = "all_kernel")]
    all_user: bool,
    /// Leave out user code, for every event
    #[arg(long)]
    all_kernel: bool,
    /// Add up the halves of each event of a hybrid CPU
    #[arg(long)]
    hybrid_merge: bool,
    /// Count every event for each of these cgroups, given by name or by pattern
    #[arg(long, value_name = "LIST", conflicts_with = "cgroup")]
    for_each_cgroup: Option<String>,
    /// Let the cgroups share one set of counters, whose counts a BPF program divides
    #[arg(long, requires = "for_each_cgroup")]
    bpf_counters: bool,
    /// Show the cgroups as a hierarchy, with their total and their own counts
    #[arg(long, requires = "for_each_cgroup", conflicts_with_all = ["field_separator", "json_output", "metric_only"])]
    tree: bool,
    /// Print what counting would cost the kernel, and count nothing
    #[arg(long)]
    dry_run: bool,
    /// Serve the counters at /metrics; a bare port is on the loopback address
    #[arg(long, value_name = "[HOST:]PORT")]
    prometheus: Option<String>,
    /// Run this shell command before each run
    #[arg(long, value_name = "COMMAND")]
    pre: Option<String>,
    /// Run this shell command after each run
    #[arg(long, value_name = "COMMAND")]
    post: Option<String>,
    /// Write the results here instead of to standard error; for `stat record`, the recording
    #[arg(short, long, value_name = "FILE", conflicts_with = "log_fd")]
    output: Option<PathBuf>,
    /// Add to that file instead of replacing it
    #[arg(long)]
    append: bool,
    /// Write the results to this descriptor
    #[arg(long, value_name = "FD")]
    log_fd: Option<i32>,
    /// Print no results
    #[arg(long)]
    quiet: bool,
    /// Say how events are grouped and counted
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
}

impl Run for Flags {
    const REFUSED: &'static str = "b|bpf-prog S|sync T|transaction affinity bpf-attr-map cputype iostat metric-no-merge metric-no-threshold no-merge \
        per-cache per-cluster percore-show-thread pmu-filter record-tpebs smi-cost table td-level topdown tpebs-mode";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        session::run(&self, None, invocation)
    }
}

/// Count events, and keep the counts in perf.data
#[derive(Parser, Debug)]
pub struct RecordFlags {
    #[command(flatten)]
    flags: Flags,
}

impl Run for RecordFlags {
    const REFUSED: &'static str = Flags::REFUSED;

    fn run(mut self, invocation: &Invocation) -> Result<u8> {
        let path = self.flags.output.take().unwrap_or_else(|| "perf.data".into());
        session::run(&self.flags, Some(&path), invocation)
    }
}
