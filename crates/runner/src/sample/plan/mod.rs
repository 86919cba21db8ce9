//! From what a user asks for to the events that will be opened.

mod request;
#[cfg(test)]
mod tests;

pub use request::{RuntimeHelp, SampleContents, SamplingDefaults, SamplingRequest, Waits};

use super::waits::{WaitOptions, WaitPlan};
use crate::selection::{specs_mut, target_for_user, user_filter};
use oxperf_base::{Error, Result};
use oxperf_capture::Host;
use oxperf_capture::probes::TemporaryProbe;
use oxperf_capture::sample::SampleConfig;
use oxperf_events::{CallGraph, Catalog, EventGroup, Rate};
use oxperf_format::attr::{AttrFlags, SampleType};
use oxperf_format::heap::SamplingInterval;
use oxperf_format::waits::BLOCKED_EVENT;

/// Each sample is unwound as it comes, so there are fewer than perf takes.
const FREQUENCY_WHILE_UNWINDING: u64 = 999;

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
    /// Looks the events up and defines their probes, but opens nothing.
    pub fn plan(mut self, catalog: &Catalog) -> Result<SamplingPlan> {
        self.target = target_for_user(self.target, self.user, &catalog.machine);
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
