//! From what a user asks for to the events that will be opened.

use super::waits::{WaitOptions, WaitPlan};
use crate::selection::{EventSelection, specs_mut, user_filter};
use oxperf_base::proc::Region;
use oxperf_base::{Error, Machine, Result};
use oxperf_capture::Host;
use oxperf_capture::probes::TemporaryProbe;
use oxperf_capture::sample::{RecordDetails, SampleConfig};
use oxperf_capture::target::Target;
use oxperf_capture::wait::Schedule;
use oxperf_events::{CallGraph, Catalog, EventGroup, Rate};
use oxperf_format::attr::{AttrFlags, BranchType, SampleType};
use oxperf_format::heap::SamplingInterval;
use oxperf_format::waits::BLOCKED_EVENT;
use oxperf_runtimes::is_named_like_runtime;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Each sample is unwound as it comes, so there are fewer than perf takes.
const FREQUENCY_WHILE_UNWINDING: u64 = 999;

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

/// Events that are ready to be sampled.
pub struct SamplingPlan {
    pub(super) config: SampleConfig,
    waits: Waits,
    wait_options: WaitOptions,
    pub(super) heap: Option<SamplingInterval>,
    runtime_help: RuntimeHelp,
    pub(super) probes: Vec<TemporaryProbe>,
}

fn switch_event() -> String {
    format!("context-switches/period=1,name={BLOCKED_EVENT}/")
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

    /// Looks the events up and defines their probes, but opens nothing.
    pub fn plan(mut self, catalog: &Catalog) -> Result<SamplingPlan> {
        if self.user.is_some() && !self.target.is_cpus() {
            self.target = Target::Cpus(catalog.machine.all_cpus());
        }
        if self.heap.is_some() {
            self.only_track_processes();
        }
        let default_event = match self.waits {
            Waits::Ignored => self.defaults.event.unwrap_or(self.usual_event()).to_owned(),
            Waits::BesideRunning => "cpu-clock".to_owned(),
            Waits::Alone => switch_event(),
        };
        let selected = self.events.resolve(catalog, &self.target, Some(&default_event))?;
        let mut groups = selected.groups;
        if self.defaults.keeps_event && self.events.names_events() {
            groups.splice(..0, catalog.parse(&default_event)?);
        }
        if self.contents.fields.contains(SampleType::DATA_SRC) {
            for group in &mut groups {
                catalog.add_helper_of_loads(group)?;
            }
        }
        for spec in specs_mut(&mut groups) {
            spec.filters.extend(self.user_filter());
        }
        if self.waits != Waits::Ignored {
            self.add_switches(&mut groups, catalog)?;
        }
        let Self { waits, wait_options, heap, mut runtime_help, .. } = self;
        // We then hear of every process, and must not ask anything of those that are not ours to record.
        if wait_options.all_wakers && !self.target.is_cpus() && runtime_help == RuntimeHelp::ReadsAndAsks {
            runtime_help = RuntimeHelp::Reads;
        }
        let config = self.into_config(groups);
        if config.details.user_registers != 0 && config.unwinds_while_recording() {
            return Err(Error::new("a sample that is unwound while recording keeps no user registers")
                .help("record with `--call-graph dwarf` or `-g`, or leave out `--user-regs`"));
        }
        Ok(SamplingPlan { config, waits, wait_options, heap, runtime_help, probes: selected.probes })
    }

    /// The library in the program takes the samples of a heap, and reads the clock that it can.
    fn only_track_processes(&mut self) {
        const MONOTONIC: i32 = rustix::time::ClockId::Monotonic as i32;
        self.defaults = SamplingDefaults { event: Some("dummy:u"), ..SamplingDefaults::default() };
        (self.call_graph, self.rate) = (None, Some(Rate::Period(1)));
        self.contents.fields = SampleType::IDENTIFIER;
        self.contents.clock = Some(MONOTONIC);
    }

    /// A precise sample has the address of one moment and the stack of a later one, and those do not unwind together.
    fn usual_event(&self) -> &'static str {
        if self.call_graph.unwrap_or(self.defaults.call_graph).takes_snapshots() { "cycles" } else { "cycles:P" }
    }

    fn user_filter(&self) -> Option<String> {
        self.user.map(user_filter)
    }

    fn add_switches(&mut self, groups: &mut Vec<EventGroup>, catalog: &Catalog) -> Result<()> {
        self.defaults.call_graph = CallGraph::AUTO;
        self.contents.tracking_flags |= AttrFlags::CONTEXT_SWITCH;
        self.contents.fields |= SampleType::IDENTIFIER;
        if self.waits == Waits::Alone && !self.events.names_events() {
            // They are the default event.
            return Ok(());
        }
        // What chooses among the tasks that run chooses among those that wait too.
        let running = groups[0].leader();
        let mut filters = match self.waits {
            Waits::Alone => Vec::from_iter(self.user_filter()),
            _ => running.filters.clone(),
        };
        filters.retain(|text| oxperf_bpf::filter::is_about_task(text));
        let mut switches = catalog.parse(&switch_event())?;
        for spec in specs_mut(&mut switches) {
            spec.cgroup.clone_from(&running.cgroup);
            spec.filters.clone_from(&filters);
        }
        groups.append(&mut switches);
        Ok(())
    }

    fn into_config(self, groups: Vec<EventGroup>) -> SampleConfig {
        let SampleContents { fields, flags, tracking_flags, branch_filter, clock, details } = self.contents;
        let mut config = SampleConfig {
            rate: self.rate,
            is_rate_strict: self.is_rate_strict,
            call_graph: self.call_graph.unwrap_or(self.defaults.call_graph),
            fields,
            flags,
            tracking_flags,
            branch_filter,
            clock,
            details,
            inherits: self.inherits,
            ring_pages: self.ring_pages,
            overwrites: self.overwrites,
            schedule: self.schedule,
            ..SampleConfig::new(groups, self.target)
        };
        if let Some(frequency) = self.defaults.frequency {
            config.default_frequency = frequency;
        } else if config.unwinds_while_recording() {
            config.default_frequency = FREQUENCY_WHILE_UNWINDING;
        }
        config
    }
}

impl SamplingPlan {
    pub(super) fn of(config: SampleConfig) -> Self {
        Self {
            config,
            waits: Waits::Ignored,
            wait_options: WaitOptions::default(),
            heap: None,
            runtime_help: RuntimeHelp::None,
            probes: Vec::new(),
        }
    }

    /// Whether there are snapshots of stacks that become callchains on their way.
    pub(super) fn unwinds(&self) -> bool {
        self.config.unwinds_while_recording() || self.heap.is_some()
    }

    /// Rings that overwrite are read long after their samples, when a runtime has moved on.
    pub(super) fn runtime_help(&self) -> RuntimeHelp {
        if self.unwinds() && !self.config.overwrites { self.runtime_help } else { RuntimeHelp::None }
    }

    /// Adds the events that waits are timed with, if they are.
    pub(super) fn plan_waits(&mut self, host: &Host) -> Result<Option<WaitPlan>> {
        if self.waits == Waits::Ignored {
            return Ok(None);
        }
        WaitPlan::make(&mut self.config, self.wait_options, self.waits == Waits::BesideRunning, host).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selection::SelectionStep;

    fn plan(request: SamplingRequest) -> SampleConfig {
        request.plan(&Catalog::new(Machine::running())).unwrap().config
    }

    fn names(config: &SampleConfig) -> Vec<&str> {
        config.specs().map(|spec| &*spec.name).collect()
    }

    fn of_workload(events: &str) -> SamplingRequest<'static> {
        let events = if events.is_empty() { EventSelection::default() } else { EventSelection::of(events) };
        SamplingRequest { events, ..SamplingRequest::new(Target::Workload) }
    }

    #[test]
    fn named_events_replace_the_default_unless_it_is_kept() {
        let defaults = SamplingDefaults { event: Some("faults"), ..SamplingDefaults::default() };
        assert_eq!(names(&plan(SamplingRequest { defaults, ..of_workload("") })), ["faults"]);
        assert_eq!(names(&plan(SamplingRequest { defaults, ..of_workload("cs") })), ["cs"]);
        let defaults = SamplingDefaults { keeps_event: true, ..defaults };
        assert_eq!(names(&plan(SamplingRequest { defaults, ..of_workload("") })), ["faults"]);
        assert_eq!(names(&plan(SamplingRequest { defaults, ..of_workload("cs") })), ["faults", "cs"]);
    }

    #[test]
    fn the_default_frequency_is_lower_where_samples_are_unwound() {
        assert_eq!(plan(of_workload("cs")).default_frequency, 4000);
        let unwound = SamplingRequest { call_graph: Some(CallGraph::AUTO), ..of_workload("cs") };
        assert_eq!(plan(unwound.clone()).default_frequency, 999);
        let defaults = SamplingDefaults { frequency: Some(19), ..SamplingDefaults::default() };
        assert_eq!(plan(SamplingRequest { defaults, ..unwound }).default_frequency, 19);
    }

    #[test]
    fn waits_are_sampled_once_with_stacks_and_switch_records() {
        let with = |waits, events| plan(SamplingRequest { waits, ..of_workload(events) });
        assert_eq!(names(&with(Waits::BesideRunning, "")), ["cpu-clock", BLOCKED_EVENT]);
        assert_eq!(names(&with(Waits::Alone, "faults")), ["faults", BLOCKED_EVENT]);
        let alone = with(Waits::Alone, "");
        assert_eq!(names(&alone), [BLOCKED_EVENT]);
        assert!(alone.unwinds_while_recording() && alone.tracking_flags.contains(AttrFlags::CONTEXT_SWITCH));
    }

    #[test]
    fn only_filters_about_the_task_choose_among_the_waits() {
        let steps = ["pid == 5", "period > 9"].map(|text| SelectionStep::Filter(text.to_owned()));
        let events = EventSelection { steps: steps.into() };
        let config = plan(SamplingRequest { events, user: Some(1000), waits: Waits::BesideRunning, ..of_workload("") });
        let filters: Vec<_> = config.specs().map(|spec| spec.filters.join("; ")).collect();
        assert_eq!(filters, ["pid == 5; period > 9; task_uid == 1000", "pid == 5; task_uid == 1000"]);
        assert!(config.target.is_cpus());
    }
}
