//! System calls, as they happen.

use super::run::{NoForeground, Pace, Reading, run_live};
use crate::Launch;
use crate::sample::SamplingPlan;
use crate::sample::drain::{OpenEvents, SamplingRun};
use crate::selection::specs_mut;
use oxperf_analysis::Analysis;
use oxperf_analysis::tracing::syscalls::{Call, Calls};
use oxperf_base::{Ledger, Pid, Result};
use oxperf_capture::sample::{CopiedPaths, SampleConfig};
use oxperf_capture::target::Target;
use oxperf_capture::{Host, Notice, Notify};
use oxperf_events::syscalls::{self, Syscall};
use oxperf_events::{Catalog, Rate};
use oxperf_format::attr::SampleType;
use oxperf_symbols::cache::Cache;
use std::ops::ControlFlow;
use std::time::Duration;

const TICK: Duration = Duration::from_millis(25);

/// Which calls to follow, and whose.
pub struct TraceRequest {
    /// Such as `open*,close`; `None` for all.
    pub calls: Option<String>,
    /// Who makes them.
    pub target: Target,
    /// Whether the target's children are followed.
    pub inherits: bool,
    /// Whether paths are copied out of the callers' memory, where BPF allows it.
    pub copies_paths: bool,
    /// `None` lets the rings be as large as is useful and allowed.
    pub ring_pages: Option<usize>,
}

/// Where the calls go. It is called on a thread of its own.
pub trait CallListener: Send {
    /// Takes the calls that have ended since the last time. Says whether it wants more.
    fn add_calls(&mut self, calls: &[Call]) -> Result<ControlFlow<()>>;

    /// There are no more calls. `losses` tells of those that were missed.
    fn finish(&mut self, losses: &Ledger) -> Result<()>;
}

impl TraceRequest {
    fn config_without_paths(&self, syscalls: &[Syscall], catalog: &Catalog) -> Result<SampleConfig> {
        let mut groups = catalog.parse("raw_syscalls:sys_enter,raw_syscalls:sys_exit")?;
        for spec in specs_mut(&mut groups) {
            if self.calls.is_some() {
                spec.filters.push(syscalls::filter_for(syscalls));
            }
            // Any register will do: with it comes the task's word size.
            spec.attr.sample_type = SampleType::REGS_USER;
            spec.attr.sample_regs_user = 1;
        }
        Ok(SampleConfig {
            rate: Some(Rate::Period(1)),
            fields: SampleType::RAW,
            inherits: self.inherits,
            ring_pages: self.ring_pages,
            ..SampleConfig::new(groups, self.target.clone())
        })
    }
}

/// `None` if none of the calls takes a path.
fn with_paths(plain: &SampleConfig, syscalls: &[Syscall], catalog: &Catalog) -> Result<Option<SampleConfig>> {
    let mut config = plain.clone();
    for call in syscalls {
        if let arguments @ 1.. = call.paths() {
            config.copied_paths.push(CopiedPaths { syscall: call.number, arguments });
        }
    }
    if config.copied_paths.is_empty() {
        return Ok(None);
    }
    config.groups.extend(catalog.parse("bpf-output")?);
    Ok(Some(config))
}

/// A trace whose events are open.
pub struct TraceRun {
    /// The calls that it follows.
    pub syscalls: Vec<Syscall>,
    run: SamplingRun,
}

impl TraceRun {
    /// Opens the events, but starts nothing. Where paths cannot be copied, it does without, and says why.
    pub fn open(request: &TraceRequest, host: &Host, launch: Launch, notify: Notify) -> Result<Self> {
        let catalog = &host.catalog;
        let chosen = syscalls::select(request.calls.as_deref().unwrap_or("*"))?;
        let syscalls: Vec<Syscall> = chosen.into_iter().map(|call| Syscall::describe(call, catalog)).collect();
        let plain = request.config_without_paths(&syscalls, catalog)?;
        let preferred = if request.copies_paths { with_paths(&plain, &syscalls, catalog)? } else { None };

        let mut driver = launch.prepare()?;
        let events = match preferred.map(|config| OpenEvents::open(&config, host, &mut driver, notify)) {
            Some(Ok(events)) => events,
            Some(Err(refusal)) => {
                let events = OpenEvents::open(&plain, host, &mut driver, notify)?;
                notify(Notice::Note(refusal.prefixed("paths are shown as addresses:").diagnostic().clone()));
                events
            }
            None => OpenEvents::open(&plain, host, &mut driver, notify)?,
        };
        Ok(Self { syscalls, run: SamplingRun::new(SamplingPlan::of(plain), driver, events) })
    }

    /// Runs to the end, and gives the command's exit code.
    pub fn follow(self, listener: &mut dyn CallListener, cache: Option<Cache>, notify: Notify) -> Result<u8> {
        let pace = Pace { tick: TICK, refresh: None };
        let outcome = run_live(
            self.run,
            pace,
            Reading::with(cache),
            |analysis, _| pass_on(analysis, listener),
            &mut NoForeground,
            notify,
        )?;
        Ok(outcome.exit_code)
    }
}

/// Our own writing would cause calls without end.
fn of_others(mut calls: Vec<Call>) -> Vec<Call> {
    let ours = Pid::current();
    calls.retain(|call| call.pid != ours);
    calls
}

fn pass_on(analysis: &Analysis, listener: &mut dyn CallListener) -> Result<()> {
    let mut calls = Calls::new(analysis)?;
    while let Some(batch) = analysis.next_batch()? {
        if listener.add_calls(&of_others(calls.add_batch(&batch)))?.is_break() {
            return listener.finish(&analysis.ledger());
        }
    }
    _ = listener.add_calls(&of_others(calls.finish()))?;
    listener.finish(&analysis.ledger())
}
