//! How the events that are counted make up the lines and the metrics that are shown.

use crate::metric::PlannedMetric;
use crate::spec::EventSpec;

/// A line of counts. Several counters make one where an event exists on several uncore PMUs.
#[derive(Clone, Debug, Default)]
pub struct ShownEvent {
    /// What the line is called.
    pub name: String,
    /// Of a count once it is scaled, or empty.
    pub unit: String,
    /// What a count is multiplied by.
    pub scale: f64,
    /// The events that are summed in it, counting through all groups of the run.
    pub events: Vec<usize>,
    /// Whether this machine can count any of them.
    pub is_supported: bool,
    /// Measured once for the whole run, not at each place.
    pub is_tool: bool,
    /// Counted only for the sake of a metric.
    pub is_hidden: bool,
    /// That of `-G`.
    pub cgroup: Option<String>,
    /// Indices of the metrics that are shown beside it.
    pub metrics: Vec<usize>,
}

impl ShownEvent {
    /// The line of one event, which has that index in its run.
    pub fn of(event: usize, spec: &EventSpec) -> Self {
        Self {
            name: spec.name.clone(),
            unit: spec.unit.clone(),
            scale: spec.scale,
            events: vec![event],
            is_supported: true,
            is_tool: spec.tool().is_some(),
            is_hidden: false,
            cgroup: spec.cgroup.clone(),
            metrics: Vec::new(),
        }
    }

    /// What metrics and Prometheus multiply its count by: they take clocks in nanoseconds, but other events in their
    /// unit.
    pub fn scale_for_programs(&self) -> f64 {
        if self.unit == "msec" { 1.0 } else { self.scale }
    }

    /// How many digits its count has after the point, for people.
    pub fn decimals(&self) -> usize {
        if self.scale.fract() == 0.0 { 0 } else { 2 }
    }
}

/// A metric, with the counts that it is worked out from.
#[derive(Clone, Debug)]
pub struct ShownMetric {
    /// Its formula, and all else about it.
    pub planned: PlannedMetric,
    /// One for each input of its formula. They need not be lines of their own.
    pub inputs: Vec<ShownEvent>,
}

/// All the lines of a run, with its metrics.
#[derive(Clone, Debug, Default)]
pub struct ShownEvents {
    /// In the order in which they are shown.
    pub entries: Vec<ShownEvent>,
    /// In the order in which they were asked for, with those that only thresholds and trees need.
    pub metrics: Vec<ShownMetric>,
}
