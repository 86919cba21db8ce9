//! `trace`

use crate::command::{Invocation, Run};
use crate::output::Output;
use crate::shared::target::TargetFlags;
use crate::shared::values;
use crate::terminal;
use clap::Parser;
use oxperf_analysis::tracing::syscalls::Call;
use oxperf_base::{Ledger, Nanos, Result};
use oxperf_capture::Host;
use oxperf_runner::Launch;
use oxperf_runner::sample::live::trace::{CallListener, TraceRequest, TraceRun};
use oxperf_views::tracing::print_losses;
use oxperf_views::tracing::syscalls::Trace;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;

/// Show system calls as they happen
#[derive(Parser)]
pub struct Flags {
    #[command(flatten)]
    target: TargetFlags,
    /// Only these calls, such as `open*,close`; or all but these, after a `!`
    #[arg(short, long, value_name = "CALL,...", alias = "expr")]
    event: Vec<String>,
    /// Only calls that took this long
    #[arg(long, value_name = "MS", default_value_t = 0.0, value_parser = |text: &str| text.parse().ok().filter(|length: &f64| *length >= 0.0).ok_or("give milliseconds"))]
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
    max_events: Option<u64>,
    /// Do not follow children
    #[arg(long, conflicts_with = "descendants")]
    no_inherit: bool,
    /// The size of each CPU's ring, in pages or with a unit such as 8M
    #[arg(short, long, value_name = "SIZE")]
    mmap_pages: Option<String>,
    /// Write here instead of to standard error
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Show the attributes, the rings and how filters work
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
}

struct CallPrinter {
    view: Trace,
    out: Output,
    /// How many more calls are wanted.
    left: u64,
}

impl CallListener for CallPrinter {
    fn add_calls(&mut self, calls: &[Call]) -> Result<ControlFlow<()>> {
        for call in calls {
            if self.left > 0 && self.view.add(call, &mut self.out)? {
                self.left -= 1;
            }
        }
        self.out.flush()?;
        Ok(if self.left > 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    }

    fn finish(&mut self, losses: &Ledger) -> Result<()> {
        if self.view.shows_summary {
            self.view.print_summary(&mut self.out)?;
        }
        print_losses(losses, &mut self.out)?;
        Ok(self.out.flush()?)
    }
}

impl Run for Flags {
    const REFUSED: &'static str = "D|delay f|force F|pf G|cgroup i|input u|uid bpf-summary call-graph comm errno-summary filter filter-pids force-btf \
        kernel-syscall-graph libtraceevent_print max-stack max-summary min-stack print-sample proc-map-timeout sched show-cpu show-on-off-events sort-events \
        summary-mode switch-off switch-on syscalls tool_stats";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let host = Host::running();
        let request = TraceRequest {
            calls: (!self.event.is_empty()).then(|| self.event.join(",")),
            target: self.target.target(host.machine())?,
            inherits: !self.no_inherit && self.target.tid.is_empty(),
            copies_paths: !self.summary,
            ring_pages: self.mmap_pages.as_deref().map(values::ring_pages).transpose()?,
        };
        let run = TraceRun::open(&request, &host, Launch::new(self.target.command()), &mut terminal::print_notice)?;
        let view = Trace {
            syscalls: run.syscalls.iter().map(|call| (call.number, call.clone())).collect(),
            shows_calls: !self.summary,
            shows_summary: self.summary || self.with_summary,
            only_failures: self.failure,
            least_duration: Nanos((self.duration * 1e6) as u64),
            time_base: self.time.then_some(Nanos::ZERO),
            ..Trace::default()
        };
        let mut out = Output::file_or_standard_error(self.output.as_deref(), &invocation.inputs)?
            .beside_command(self.target.has_command());
        out.publish()?;
        let mut printer = CallPrinter { view, out, left: self.max_events.unwrap_or(u64::MAX) };
        run.follow(&mut printer, invocation.cache.clone(), &mut terminal::print_notice)
    }
}
