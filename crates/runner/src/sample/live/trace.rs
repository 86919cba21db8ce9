//! System calls and other events, as they happen or from a recording.

use super::run::{NoForeground, Pace, Reading, run_live};
use crate::Launch;
use crate::sample::SamplingPlan;
use crate::sample::drain::{OpenEvents, SamplingRun};
use crate::selection::{EventSelection, require_cpus, specs_mut, target_for_user, user_filter};
use oxperf_analysis::Analysis;
use oxperf_analysis::tracing::trace::{TraceFollower, Traced};
use oxperf_base::{Error, Ledger, Pid, Result};
use oxperf_capture::sample::{CopiedPaths, SampleConfig};
use oxperf_capture::target::Target;
use oxperf_capture::wait::Schedule;
use oxperf_capture::{Host, Notice, Notify};
use oxperf_events::syscalls::{self, Syscall};
use oxperf_events::{CallGraph, Catalog, EventGroup, Rate};
use oxperf_format::attr::{AttrFlags, SampleType, software};
use oxperf_format::features::feature;
use oxperf_format::metadata::Metadata;
use std::ops::ControlFlow;
use std::time::Duration;

/// The tracepoints that tell of every system call.
pub const CALL_EVENTS: &str = "raw_syscalls:sys_enter,raw_syscalls:sys_exit";
const TICK: Duration = Duration::from_millis(25);

/// What to follow, and whose.
pub struct TraceRequest {
    /// Such as `open*,close`; `None` for no system calls at all.
    pub calls: Option<String>,
    /// Other events, with their filters and cgroups.
    pub events: EventSelection,
    /// For the events that have no cgroup of their own.
    pub cgroup: Option<String>,
    /// Who makes them.
    pub target: Target,
    /// Keeps only what the user with this id does, and observes every CPU unless some are chosen.
    pub user: Option<u32>,
    /// Whether the target's children are followed.
    pub inherits: bool,
    /// When they are followed.
    pub schedule: Schedule,
    /// How stacks are taken.
    pub call_graph: CallGraph,
    /// Whether those of calls have the kernel's frames too.
    pub has_kernel_frames: bool,
    /// Whether calls are told by their cgroup.
    pub samples_cgroups: bool,
    /// Whether paths are copied out of the callers' memory, where BPF allows it.
    pub copies_paths: bool,
    /// `None` lets the rings be as large as is useful and allowed.
    pub ring_pages: Option<usize>,
}

/// Where the trace goes. It is called on a thread of its own.
pub trait TraceListener: Send {
    /// Takes what has happened since the last time. Says whether it wants more.
    fn add(&mut self, traced: &[Traced]) -> Result<ControlFlow<()>>;

    /// There is no more. `losses` tells of what was missed.
    fn finish(&mut self, losses: &Ledger) -> Result<()>;
}

/// The system calls that a list such as `open*,close` selects, with their parameters on this machine.
pub fn describe_calls(list: &str, catalog: &Catalog) -> Result<Vec<Syscall>> {
    Ok(syscalls::select(list)?.into_iter().map(|call| Syscall::describe(call, catalog)).collect())
}

/// Refuses a recording whose system calls would get the names of this machine's.
pub fn check_architecture(follower: &TraceFollower, metadata: &Metadata) -> Result<()> {
    match metadata.features.string(feature::ARCH) {
        Some(arch) if follower.has_calls() && arch != std::env::consts::ARCH => {
            Err(Error::new(format!("the calls were recorded on {arch}, which numbers them in its own way"))
                .help("read them on such a machine, or with `oxperf script`"))
        }
        _ => Ok(()),
    }
}

impl TraceRequest {
    fn events_of_calls(&self, syscalls: &[Syscall], catalog: &Catalog) -> Result<Vec<EventGroup>> {
        let Some(list) = &self.calls else { return Ok(Vec::new()) };
        let mut groups = catalog.parse(CALL_EVENTS)?;
        for spec in specs_mut(&mut groups) {
            if list != "*" {
                spec.filters.push(syscalls::filter_for(syscalls));
            }
            // Any register will do: with it comes the task's word size.
            spec.attr.sample_type = SampleType::REGS_USER;
            spec.attr.sample_regs_user = 1;
            spec.attr.set(AttrFlags::EXCLUDE_CALLCHAIN_KERNEL, !self.has_kernel_frames);
        }
        groups[0].members[0].call_graph = Some(CallGraph::None);
        Ok(groups)
    }

    fn plan_without_paths(&self, syscalls: &[Syscall], catalog: &Catalog) -> Result<SamplingPlan> {
        let target = target_for_user(self.target.clone(), self.user, &catalog.machine);
        let mut others = self.events.resolve(catalog, &target, None)?;
        let mut fields = SampleType::RAW | SampleType::CPU;
        for spec in specs_mut(&mut others.groups) {
            // A limit on an event's stacks asks for them.
            if spec.attr.sample_max_stack > 0 && spec.call_graph.unwrap_or(self.call_graph) == CallGraph::None {
                spec.call_graph = Some(CallGraph::FramePointer(0));
            }
            if spec.attr.is_software(software::MINOR_FAULTS) || spec.attr.is_software(software::MAJOR_FAULTS) {
                fields |= SampleType::ADDR;
            }
        }
        let mut groups = [self.events_of_calls(syscalls, catalog)?, others.groups].concat();
        if groups.is_empty() {
            return Err(Error::new("there is nothing to trace").help("name events with `-e`, or add `-F`"));
        }
        if self.cgroup.is_some() {
            require_cpus(&target, "-G")?;
        }
        for spec in specs_mut(&mut groups) {
            spec.cgroup = spec.cgroup.take().or_else(|| self.cgroup.clone());
            spec.filters.extend(self.user.map(user_filter));
        }
        fields.set(SampleType::CGROUP, self.samples_cgroups);
        let config = SampleConfig {
            rate: Some(Rate::Period(1)),
            fields,
            tracking_flags: if self.samples_cgroups { AttrFlags::CGROUP } else { AttrFlags::empty() },
            call_graph: self.call_graph,
            inherits: self.inherits,
            schedule: self.schedule.clone(),
            ring_pages: self.ring_pages,
            ..SampleConfig::new(groups, target)
        };
        let mut plan = SamplingPlan::of(config);
        plan.probes = others.probes;
        Ok(plan)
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
    let mut output = catalog.parse("bpf-output")?;
    output[0].members[0].call_graph = Some(CallGraph::None);
    config.groups.append(&mut output);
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
        let syscalls = request.calls.as_deref().map_or(Ok(Vec::new()), |list| describe_calls(list, catalog))?;
        let plan = request.plan_without_paths(&syscalls, catalog)?;
        let plain = &plan.config;
        let preferred = if request.copies_paths { with_paths(plain, &syscalls, catalog)? } else { None };

        let mut driver = launch.prepare()?;
        let events = match preferred.map(|config| OpenEvents::open(&config, host, &mut driver, notify)) {
            Some(Ok(events)) => events,
            Some(Err(refusal)) => {
                let events = OpenEvents::open(plain, host, &mut driver, notify)?;
                notify(Notice::Note(refusal.prefixed("paths are shown as addresses:").diagnostic().clone()));
                events
            }
            None => OpenEvents::open(plain, host, &mut driver, notify)?,
        };
        Ok(Self { syscalls, run: SamplingRun::new(plan, driver, events) })
    }

    /// What the samples will have.
    pub fn metadata(&self) -> &Metadata {
        &self.run.events.metadata
    }

    /// Runs to the end, and gives the command's exit code. With `prints_as_kernel`, tracepoints have their own format.
    pub fn follow(
        self,
        listener: &mut dyn TraceListener,
        reading: Reading,
        prints_as_kernel: bool,
        notify: Notify,
    ) -> Result<u8> {
        let pace = Pace { tick: TICK, refresh: None };
        let analyse =
            |analysis: &Analysis, _: &_| pass_on(analysis, TraceFollower::new(analysis, prints_as_kernel)?, listener);
        Ok(run_live(self.run, pace, reading, analyse, &mut NoForeground, notify)?.exit_code)
    }
}

/// Hands all of a recording to a listener, or as much as that wants.
pub fn pass_on(analysis: &Analysis, mut follower: TraceFollower, listener: &mut dyn TraceListener) -> Result<()> {
    // Our own writing would cause calls without end.
    let ours = analysis.options.is_live.then(Pid::current);
    let of_others = |mut traced: Vec<Traced>| {
        traced.retain(|traced| Some(traced.task().0) != ours);
        traced
    };
    analysis.keep_all_records();
    while let Some(batch) = analysis.next_batch()? {
        if listener.add(&of_others(follower.add_batch(&batch)))?.is_break() {
            return listener.finish(&analysis.ledger());
        }
    }
    _ = listener.add(&of_others(follower.finish()))?;
    listener.finish(&analysis.ledger())
}
