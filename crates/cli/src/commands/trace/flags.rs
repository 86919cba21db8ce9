//! The flags of `trace`, and what they ask of the run and of the view.

use crate::command::Invocation;
use crate::shared::switching::SwitchFlags;
use crate::shared::target::TargetFlags;
use crate::shared::values;
use clap::Parser;
use oxperf_base::{Machine, Nanos, Result};
use oxperf_capture::wait::Schedule;
use oxperf_events::CallGraph;
use oxperf_events::syscalls::Syscall;
use oxperf_runner::sample::live::trace::TraceRequest;
use oxperf_runner::selection::{EventSelection, SelectionStep};
use oxperf_views::tracing::syscall_summary::{Summary, SummaryMode};
use oxperf_views::tracing::syscalls::Trace;
use std::path::PathBuf;

/// Show system calls as they happen
#[derive(Parser)]
pub struct Flags {
    #[command(flatten)]
    pub(super) target: TargetFlags,
    /// Only these calls, such as `open*,close`, or all but these, after a `!`; and other events, such as
    /// sched:sched_switch
    #[arg(short, long, value_name = "CALL,...", alias = "expr")]
    event: Vec<String>,
    /// Keep only what passes this filter, for the tracepoints of the last -e
    #[arg(long, value_name = "FILTER")]
    filter: Vec<String>,
    /// Confine the events so far to a cgroup; before any, all of them
    #[arg(short = 'G', long, value_name = "NAME")]
    cgroup: Vec<String>,
    /// Show the calls of a recording that `trace record` has made
    #[arg(
        short,
        long,
        value_name = "FILE",
        conflicts_with_all = ["command", "all_cpus", "cpu", "pid", "tid", "uid", "cgroup", "filter", "delay"]
    )]
    pub(super) input: Option<PathBuf>,
    /// Read a file that belongs to another user, as root
    #[arg(short, long)]
    pub(super) force: bool,
    /// Show page faults too [default: maj]
    #[arg(
        short = 'F',
        long,
        value_name = "KIND",
        num_args = 0..=1,
        default_missing_value = "maj",
        value_parser = ["all", "maj", "min"]
    )]
    pf: Option<String>,
    /// Show system calls, even beside other events
    #[arg(long, overrides_with = "no_syscalls")]
    syscalls: bool,
    /// Show none
    #[arg(long)]
    no_syscalls: bool,
    /// Observe every CPU, but show only this user
    #[arg(short, long, value_name = "USER", conflicts_with_all = ["pid", "tid"])]
    uid: Option<String>,
    /// Leave out these processes and threads
    #[arg(long, value_name = "PID,...", value_delimiter = ',')]
    filter_pids: Vec<u32>,
    /// Start after this many milliseconds
    #[arg(short = 'D', long, value_name = "MS")]
    delay: Option<String>,
    #[command(flatten)]
    pub(super) switching: SwitchFlags,
    /// Print a stack after each line, taken by fp, dwarf[,SIZE] or lbr
    #[arg(long, value_name = "METHOD")]
    call_graph: Option<String>,
    /// Print at most this many frames; by itself it takes them by dwarf
    #[arg(long, value_name = "N")]
    pub(super) max_stack: Option<usize>,
    /// Leave out what has fewer frames; by itself it takes them by dwarf
    #[arg(long, value_name = "N")]
    min_stack: Option<usize>,
    /// Keep the kernel's frames in the stacks of calls
    #[arg(long)]
    kernel_syscall_graph: bool,
    /// Print tracepoints as the kernel does, rather than field by field
    #[arg(long = "libtraceevent_print")]
    pub(super) prints_as_kernel: bool,
    /// Print threads without their names
    #[arg(long)]
    no_comm: bool,
    /// Print the CPU of each line
    #[arg(long)]
    show_cpu: bool,
    /// List each call's errors in the totals; by itself it prints only the totals
    #[arg(long)]
    errno_summary: bool,
    /// What each table of totals is of
    #[arg(long, value_name = "MODE", value_parser = ["thread", "total", "cgroup"])]
    summary_mode: Option<String>,
    /// Keep at most this many rows of each
    #[arg(long, value_name = "N")]
    max_summary: Option<usize>,
    /// Only calls that took this long
    #[arg(
        long,
        value_name = "MS",
        default_value_t = 0.0,
        value_parser = |text: &str| text.parse().ok().filter(|length: &f64| *length >= 0.0).ok_or("give milliseconds")
    )]
    duration: f64,
    /// Only calls that failed
    #[arg(long)]
    failure: bool,
    /// Print only the totals of each thread
    #[arg(short, long)]
    summary: bool,
    /// Print the totals after the calls
    #[arg(short = 'S', long)]
    with_summary: bool,
    /// Print the clock's time, rather than the time from the first call
    #[arg(short = 'T', long)]
    time: bool,
    /// Stop after this many calls
    #[arg(long, value_name = "N")]
    pub(super) max_events: Option<u64>,
    /// Do not follow children
    #[arg(long, conflicts_with = "descendants")]
    no_inherit: bool,
    /// The size of each CPU's ring, in pages or with a unit such as 8M
    #[arg(short, long, value_name = "SIZE")]
    mmap_pages: Option<String>,
    /// Write here instead of to standard error
    #[arg(short, long, value_name = "FILE")]
    pub(super) output: Option<PathBuf>,
    /// Show the attributes, the rings and how filters work
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
}

/// The system calls of a list for `-e`, and its other events. The commas in an event's terms or group are its own.
fn split_list(list: &str) -> (Vec<&str>, Vec<&str>) {
    let (mut is_in_terms, mut is_in_group) = (false, false);
    let words = list.split(move |letter| {
        is_in_terms ^= letter == '/';
        is_in_group = letter == '{' || is_in_group && letter != '}';
        letter == ',' && !is_in_terms && !is_in_group
    });
    words.partition(|word| !word.contains([':', '/', '{']))
}

impl Flags {
    /// The list of system calls to trace, if any are.
    pub(super) fn calls(&self) -> Option<String> {
        let named: Vec<&str> = self.event.iter().flat_map(|list| split_list(list).0).collect();
        let wants_all = self.syscalls || self.event.is_empty();
        match &named[..] {
            _ if self.no_syscalls => None,
            [] => wants_all.then(|| "*".to_owned()),
            _ => Some(named.join(",")),
        }
    }

    /// The other events in the order of their flags, and the cgroup that is named before any.
    fn other_events(&self, invocation: &Invocation) -> (EventSelection, Option<String>) {
        let mut steps = Vec::new();
        let mut cgroup = None;
        for step in crate::shared::events::selection(invocation).steps {
            match step {
                SelectionStep::Events(list) => {
                    let (_, events) = split_list(&list);
                    steps.extend((!events.is_empty()).then(|| SelectionStep::Events(events.join(","))));
                }
                SelectionStep::Cgroups(name) if steps.is_empty() => cgroup = Some(name),
                other => steps.push(other),
            }
        }
        let faults = self.pf.as_deref().map(|kind| match kind {
            "maj" => "major-faults",
            "min" => "minor-faults",
            _ => "major-faults,minor-faults",
        });
        steps.extend(faults.map(|events| SelectionStep::Events(events.to_owned())));
        (EventSelection { steps }, cgroup)
    }

    fn call_graph(&self) -> Result<CallGraph> {
        let wants_stacks = self.max_stack.is_some() || self.min_stack.is_some();
        Ok(match CallGraph::parse(self.call_graph.as_deref().unwrap_or(if wants_stacks { "dwarf" } else { "none" }))? {
            // Each is unwound at once anyway.
            CallGraph::Auto(size) => CallGraph::Dwarf(size),
            method => method,
        })
    }

    fn is_only_summary(&self) -> bool {
        self.summary || (self.errno_summary && !self.with_summary)
    }

    fn summary_mode(&self) -> SummaryMode {
        match self.summary_mode.as_deref() {
            Some("total") => SummaryMode::Total,
            Some("cgroup") => SummaryMode::Cgroup,
            _ => SummaryMode::Thread,
        }
    }

    pub(super) fn request(&self, machine: &Machine, invocation: &Invocation) -> Result<TraceRequest> {
        let (events, cgroup) = self.other_events(invocation);
        let user = values::user(self.uid.as_deref())?;
        Ok(TraceRequest {
            calls: self.calls(),
            events,
            cgroup,
            target: self.target.target(machine)?,
            user,
            inherits: !self.no_inherit && self.target.tid.is_empty(),
            schedule: self.delay.as_deref().map_or(Ok(Schedule::default()), Schedule::parse)?,
            call_graph: self.call_graph()?,
            has_kernel_frames: self.kernel_syscall_graph,
            samples_cgroups: self.summary_mode() == SummaryMode::Cgroup,
            copies_paths: !self.is_only_summary(),
            ring_pages: self.mmap_pages.as_deref().map(values::ring_pages).transpose()?,
        })
    }

    pub(super) fn view(&self, syscalls: &[Syscall]) -> Trace {
        Trace {
            syscalls: syscalls.iter().map(|call| (call.number, call.clone())).collect(),
            shows_calls: !self.is_only_summary(),
            shows_summary: self.is_only_summary() || self.with_summary,
            only_failures: self.failure,
            least_duration: Nanos((self.duration * 1e6) as u64),
            time_base: self.time.then_some(Nanos::ZERO),
            only_described: self.input.is_some() && self.calls().is_none_or(|list| list != "*"),
            least_stack: self.min_stack.unwrap_or(0),
            hidden_tasks: self.filter_pids.clone(),
            has_calls: !syscalls.is_empty(),
            shows_cpu: self.show_cpu,
            hides_names: self.no_comm,
            summary: Summary::new(self.summary_mode(), self.errno_summary, self.max_summary),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_has_calls_and_events_whose_commas_are_their_own() {
        let (calls, events) = split_list("open*,sched:*switch/max-stack=2,nr=3/,!close,{a:b,c:d}");
        assert_eq!((calls, events), (vec!["open*", "!close"], vec!["sched:*switch/max-stack=2,nr=3/", "{a:b,c:d}"]));
    }
}
