//! What a user asks to have sampled.

use crate::sample::waits::WaitOptions;
use crate::selection::EventSelection;
use oxperf_base::Machine;
use oxperf_base::proc::Region;
use oxperf_capture::sample::RecordDetails;
use oxperf_capture::target::Target;
use oxperf_capture::wait::Schedule;
use oxperf_events::{CallGraph, Rate};
use oxperf_format::attr::{AttrFlags, BranchType, SampleType};
use oxperf_format::heap::SamplingInterval;
use oxperf_runtimes::is_named_like_runtime;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// What a command samples when its user does not say.
#[derive(Clone, Copy, Debug)]
pub struct SamplingDefaults<'a> {
    /// As `-e` takes them. `None` for cycles, as precise as suits the call graph.
    pub event: Option<&'a str>,
    /// Whether `-e` adds to that event, rather than replacing it.
    pub keeps_event: bool,
    /// How stacks are taken.
    pub call_graph: CallGraph,
    /// `None` for one that suits the call graph.
    pub frequency: Option<u64>,
}

impl Default for SamplingDefaults<'_> {
    fn default() -> Self {
        Self { event: None, keeps_event: false, call_graph: CallGraph::None, frequency: None }
    }
}

/// Whether the time is sampled that threads spend off their CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waits {
    /// It is not.
    Ignored,
    /// Beside the time on it: `--wall`.
    BesideRunning,
    /// With only the events that the user names: `--off-cpu`.
    Alone,
}

/// How far a run that unwinds goes for the frames of languages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuntimeHelp {
    /// Stacks have only native frames, and those that a runtime names by itself.
    None,
    /// The memory of runtimes is read.
    Reads,
    /// Those that cannot be read are also asked to name their code.
    ReadsAndAsks,
}

/// What a recording holds besides samples' addresses and stacks.
#[derive(Clone, Copy, Debug, Default)]
pub struct SampleContents {
    /// What samples carry besides what they must.
    pub fields: SampleType,
    /// Flags to add to every event.
    pub flags: AttrFlags,
    /// Flags to add to the event that tracks processes.
    pub tracking_flags: AttrFlags,
    /// The branches that samples carry.
    pub branch_filter: BranchType,
    /// The id of the clock for their times; `None` for the kernel's own for perf.
    pub clock: Option<i32>,
    /// What else records have or lack.
    pub details: RecordDetails,
}

/// What a user asks to have sampled.
#[derive(Clone, Debug)]
pub struct SamplingRequest<'a> {
    /// The events, with their filters and cgroups.
    pub events: EventSelection,
    /// Where they sample.
    pub target: Target,
    /// Keeps only the samples of the user with this id, and observes every CPU unless some are chosen.
    pub user: Option<u32>,
    /// For whatever is left open here.
    pub defaults: SamplingDefaults<'a>,
    /// How stacks are taken.
    pub call_graph: Option<CallGraph>,
    /// For events that have no rate of their own.
    pub rate: Option<Rate>,
    /// Whether a frequency above the kernel's limit is an error, rather than lowered.
    pub is_rate_strict: bool,
    /// `None` lets the rings be as large as is useful and allowed.
    pub ring_pages: Option<usize>,
    /// Whether the target's children are followed.
    pub inherits: bool,
    /// Whether waiting is sampled.
    pub waits: Waits,
    /// How, if it is.
    pub wait_options: WaitOptions,
    /// With this, the command's heap is sampled, and nothing else is.
    pub heap: Option<SamplingInterval>,
    /// What else is recorded.
    pub contents: SampleContents,
    /// When events sample.
    pub schedule: Schedule,
    /// Whether the rings keep only the latest samples, until they are dumped.
    pub overwrites: bool,
    /// It counts only where stacks are unwound while recording.
    pub runtime_help: RuntimeHelp,
}

impl SamplingRequest<'_> {
    /// As `perf record` samples a target with no flags.
    pub fn new(target: Target) -> Self {
        Self {
            events: EventSelection::default(),
            target,
            user: None,
            defaults: SamplingDefaults::default(),
            call_graph: None,
            rate: None,
            is_rate_strict: false,
            ring_pages: None,
            inherits: true,
            waits: Waits::Ignored,
            wait_options: WaitOptions::default(),
            heap: None,
            contents: SampleContents::default(),
            schedule: Schedule::default(),
            overwrites: false,
            runtime_help: RuntimeHelp::None,
        }
    }

    /// Has a request for no stacks take them all the same, if its target looks like a runtime, whose functions are
    /// nowhere else. `program` is the command's. Says whether it did.
    pub fn take_stacks_of_runtime(&mut self, program: Option<&Path>, machine: &Machine) -> bool {
        let maps_one = |pid| {
            let maps = std::fs::read(machine.proc.join(format!("{pid}/maps"))).unwrap_or_default();
            Region::parse_all(&maps).any(|region| is_named_like_runtime(Path::new(OsStr::from_bytes(region.path))))
        };
        let has_one = match &self.target {
            Target::Workload => program.is_some_and(is_named_like_runtime),
            target => target.named_processes(machine).into_iter().any(maps_one),
        };
        let takes_them = has_one && self.call_graph.is_none() && self.runtime_help != RuntimeHelp::None;
        if takes_them {
            self.call_graph = Some(CallGraph::AUTO);
        }
        takes_them
    }
}
