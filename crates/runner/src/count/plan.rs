//! Works out which events to count: those that the user has named, and those that metrics need.

use super::config::{Level, MetricChoice, StatConfig};
use oxperf_base::{Error, Result};
use oxperf_capture::Host;
use oxperf_capture::count::CountConfig;
use oxperf_events::metric::{Plan, PlannedMetric};
use oxperf_events::{Catalog, EventGroup, EventSpec};
use oxperf_format::attr::{AttrFlags, pmu_type};

const DEFAULT_METRICS: &str = "Default";
/// One group of metrics for each level of detail.
const DETAILED_METRICS: [&str; 3] = ["Default2", "Default3", "Default4"];
/// Of the usual metrics that a machine cannot count, this one stays to show that it was tried.
const ALWAYS_SHOWN: &str = "cycles_frequency";

/// A configuration, with all the events that it comes to on one machine.
pub struct StatPlan {
    pub(super) config: StatConfig,
    pub(super) metrics: Vec<PlannedMetric>,
    /// The events behind each name that metrics use, counting through all groups.
    pub(super) metric_inputs: Vec<Vec<usize>>,
    /// The events before this one were named by the user.
    pub(super) named_events: usize,
}

impl StatPlan {
    /// Opens nothing but trial events on the calling thread.
    pub fn new(mut config: StatConfig, host: &Host) -> Result<Self> {
        check_filters(&config.counters)?;
        let named_events = config.counters.specs().count();
        let metrics = plan_metrics(&config.metrics, config.counters.target.is_cpus(), host)?;
        let inputs = metrics.events.iter().map(|name| MetricInput::new(name, &host.catalog));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;

        // Each metric is shown beside its first event, so those come first.
        for metric in &metrics.metrics {
            add_leading_events(&mut config, metric, &inputs, &host.catalog);
        }
        for metric in &metrics.metrics {
            for input in &metric.events {
                inputs[*input].add_to(&mut config.counters);
            }
        }
        // Before the levels are set, which would make the events differ from those that were wanted.
        let metric_inputs = inputs.iter().map(|input| input.positions_in(&config.counters)).collect();
        if let Some(level) = config.level {
            confine_to(level, &mut config.counters.groups);
        }
        Ok(Self { config, metrics: metrics.metrics, metric_inputs, named_events })
    }

    /// What was asked for, with the metrics' events among its counters.
    pub fn config(&self) -> &StatConfig {
        &self.config
    }

    /// Whether any metric is computed.
    pub fn has_metrics(&self) -> bool {
        !self.metrics.is_empty()
    }
}

fn check_filters(counters: &CountConfig) -> Result<()> {
    match counters.specs().find(|spec| !spec.filters.is_empty() && spec.tracepoint.is_none()) {
        Some(spec) => Err(Error::new(format!("a filter on `{}` acts on samples, and `stat` takes none", spec.name))
            .help("use `record`; in `stat` only tracepoints take filters")),
        None => Ok(()),
    }
}

/// The metrics that were named, then those of the usual ones that can be counted.
fn plan_metrics<'a>(choice: &MetricChoice, is_cpu_target: bool, host: &'a Host) -> Result<Plan<'a>> {
    let mut plan = Plan::new(&host.catalog, is_cpu_target);
    for name in &choice.names {
        plan.add(name)?;
    }
    let mut usual = Plan::new(&host.catalog, is_cpu_target);
    if choice.has_defaults {
        usual.add(DEFAULT_METRICS)?;
    }
    for group in DETAILED_METRICS.iter().take(choice.detail.into()) {
        usual.add(group)?;
    }
    let is_countable: Vec<bool> = usual.events.iter().map(|name| can_count(name, host)).collect();
    for metric in &usual.metrics {
        match metric.events.iter().find(|event| !is_countable[**event]) {
            Some(event) if metric.name != ALWAYS_SHOWN => {
                log::debug!("`{}` is left out, since `{}` cannot be counted", metric.name, usual.events[*event]);
            }
            _ => plan.add(&metric.name)?,
        }
    }
    Ok(plan)
}

/// Whether the kernel takes an event, on any of the PMUs that have it.
pub(crate) fn can_count(name: &str, host: &Host) -> bool {
    let is_taken = |spec: &EventSpec| {
        let needs_no_trial = spec.attr.pmu_type == pmu_type::SOFTWARE || spec.tool().is_some();
        needs_no_trial || host.kernel.try_in_user_code(spec.attr).is_ok()
    };
    host.catalog.parse(name).is_ok_and(|groups| groups.iter().any(|group| is_taken(group.leader())))
}

/// What a name in a metric stands for: an event on each PMU that has it.
struct MetricInput {
    /// Never empty.
    groups: Vec<EventGroup>,
}

impl MetricInput {
    fn new(name: &str, catalog: &Catalog) -> Result<Self> {
        Ok(Self { groups: catalog.parse(name)? })
    }

    fn first(&self) -> &EventSpec {
        self.groups[0].leader()
    }

    fn specs(&self) -> impl Iterator<Item = &EventSpec> {
        self.groups.iter().flat_map(|group| &group.members)
    }

    fn is_hardware(&self) -> bool {
        matches!(self.first().attr.pmu_type, pmu_type::HARDWARE | pmu_type::HW_CACHE | pmu_type::RAW)
    }

    fn is_counted_by(&self, counters: &CountConfig) -> bool {
        position_of(self.first(), counters).is_some()
    }

    /// Does nothing if it is there already.
    fn add_to(&self, counters: &mut CountConfig) {
        if !self.is_counted_by(counters) {
            counters.groups.extend_from_slice(&self.groups);
        }
    }

    fn positions_in(&self, counters: &CountConfig) -> Vec<usize> {
        self.specs().filter_map(|spec| position_of(spec, counters)).collect()
    }
}

/// The first event that counts the same, whatever it is called.
fn position_of(wanted: &EventSpec, counters: &CountConfig) -> Option<usize> {
    let is_same =
        |spec: &EventSpec| spec.attr == wanted.attr && spec.cgroup == wanted.cgroup && spec.filters == wanted.filters;
    counters.specs().position(is_same)
}

/// Adds a metric's first event, and its hardware events as one group, so that they count over the same time.
fn add_leading_events(config: &mut StatConfig, metric: &PlannedMetric, inputs: &[MetricInput], catalog: &Catalog) {
    let mut together = Vec::new();
    for (position, input) in metric.events.iter().enumerate() {
        let input = &inputs[*input];
        if input.is_counted_by(&config.counters) {
            continue;
        }
        if input.is_hardware() && !config.metrics.avoids_groups {
            together.push(input.specs().cloned().collect());
        } else if position == 0 {
            input.add_to(&mut config.counters);
        }
    }
    for group in catalog.weak_groups(together) {
        let names: Vec<&str> = group.members.iter().map(|spec| spec.name.as_str()).collect();
        log::debug!("`{}` gets a weak group of {}", metric.name, names.join(", "));
        config.counters.groups.push(group);
    }
}

fn confine_to(level: Level, groups: &mut [EventGroup]) {
    let exclusion = match level {
        Level::User => AttrFlags::EXCLUDE_KERNEL,
        Level::Kernel => AttrFlags::EXCLUDE_USER,
    };
    for spec in groups.iter_mut().flat_map(|group| &mut group.members) {
        if !spec.has_levels {
            spec.attr.set(exclusion, true);
            spec.has_levels = true;
        }
    }
}
