//! `trace`

use super::record::SamplingFlags;
use super::{Invocation, Run};
use crate::shared::live::Analysed;
use crate::shared::target::TargetFlags;
use crate::terminal::{self, Output, Voice};
use clap::Parser;
use oxperf_analysis::Analysis;
use oxperf_analysis::tracing::syscalls::Calls;
use oxperf_base::{Machine, Result};
use oxperf_capture::record::{Config, Live};
use oxperf_events::syscalls::{self, Syscall};
use oxperf_events::{Catalog, Rate};
use oxperf_format::attr::SampleType;
use oxperf_views::tracing::syscalls::Trace;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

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
    #[arg(long)]
    no_inherit: bool,
    /// The size of each CPU's ring, in pages or with a unit such as 8M
    #[arg(short, long, value_name = "SIZE")]
    mmap_pages: Option<String>,
    /// Write here instead of to standard error
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

fn follow(analysis: &Analysis, mut view: Trace, mut out: Output, mut left: u64) -> Result<()> {
    let (mut calls, own) = (Calls::new(analysis)?, std::process::id());
    while left > 0
        && let Some(batch) = analysis.next_batch()?
    {
        // Our own writing would cause calls without end.
        for call in calls.add_batch(&batch).iter().filter(|call| call.pid.0 != own) {
            left -= u64::from(left > 0 && view.add(call, &mut out)?);
        }
        out.flush()?;
    }
    calls
        .finish()
        .iter()
        .filter(|call| call.pid.0 != own && left > 0)
        .try_for_each(|call| view.add(call, &mut out).map(drop))?;
    if view.shows_summary {
        view.print_summary(&mut out)?;
    }
    Ok(oxperf_views::tracing::print_losses(&analysis.ledger(), &mut out).and_then(|()| out.flush())?)
}

impl Flags {
    fn config(&self, calls: &[Syscall], catalog: &Catalog) -> Result<Config> {
        let mut config = Config::new(
            catalog.parse("raw_syscalls:sys_enter,raw_syscalls:sys_exit")?,
            self.target.target(&catalog.machine)?,
        );
        for spec in config.groups.iter_mut().flat_map(|group| &mut group.members) {
            spec.filters.extend((!self.event.is_empty()).then(|| syscalls::filter_for(calls)));
            // Any register will do: with it comes the task's word size.
            (spec.attr.sample_type, spec.attr.sample_regs_user) = (SampleType::REGS_USER, 1);
        }
        config.copied_paths = calls
            .iter()
            .map(|call| (call.number, call.paths()))
            .filter(|(_, paths)| *paths != 0 && !self.summary)
            .collect();
        if !config.copied_paths.is_empty() {
            config.groups.extend(catalog.parse("bpf-output")?);
        }
        (config.rate, config.fields, config.inherits) =
            (Some(Rate::Period(1)), SampleType::RAW, !self.no_inherit && self.target.tid.is_empty());
        config.ring_pages = self.mmap_pages.as_deref().map(SamplingFlags::ring_pages).transpose()?;
        Ok(config)
    }
}

impl Run for Flags {
    const REFUSED: &'static str = "D|delay f|force F|pf G|cgroup i|input u|uid v|verbose bpf-summary call-graph comm errno-summary filter filter-pids force-btf \
        kernel-syscall-graph libtraceevent_print max-stack max-summary min-stack print-sample proc-map-timeout sched show-cpu show-on-off-events sort-events \
        summary-mode switch-off switch-on syscalls tool_stats";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let catalog = Catalog::new(Machine::running());
        let chosen = syscalls::select(&if self.event.is_empty() { "*".to_owned() } else { self.event.join(",") })?;
        let calls: Vec<Syscall> = chosen.into_iter().map(|call| Syscall::describe(call, &catalog)).collect();
        let (mut config, command) = (self.config(&calls, &catalog)?, self.target.command());
        let open = |config: &Config| {
            Live::open(config, command.as_ref(), Duration::from_millis(25), &catalog, &mut |notice| {
                Voice::default().tell(notice)
            })
        };
        let live = open(&config).or_else(|cause| {
            if std::mem::take(&mut config.copied_paths).is_empty() {
                return Err(cause);
            }
            config.groups.pop();
            open(&config).inspect(|_| terminal::say("note", &format!("paths are shown as addresses: {cause}")))
        })?;
        let out = terminal::file_or_standard_error(self.output.as_deref())?;
        let view = Trace {
            syscalls: calls.into_iter().map(|call| (call.number, call)).collect(),
            shows_calls: !self.summary,
            shows_summary: self.summary || self.with_summary,
            only_failures: self.failure,
            least_duration: oxperf_base::Nanos((self.duration * 1e6) as u64),
            time_base: self.time.then_some(oxperf_base::Nanos::ZERO),
            ..Trace::default()
        };
        let most = self.max_events.unwrap_or(u64::MAX);
        let mut run = Analysed::start(live, invocation, move |analysis| follow(analysis, view, out, most))?;
        while run.wait()?.is_some() {}
        run.finish().map(|((), code)| code)
    }
}
