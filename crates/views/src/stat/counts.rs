//! The counts to show, and the figures that follow from them.

use super::layout::Stat;
use oxperf_analysis::counts::{CountTable, mean_and_error};
use oxperf_events::metric::Operand;
use oxperf_events::{ShownEvent, ShownMetric};
use oxperf_format::stat::Count;
use std::ops::Range;
use std::time::Duration;

/// When the counts are from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// From the start to the end.
    Whole,
    /// From the interval that ended so long after the start.
    Interval(Duration),
    /// The whole, after intervals.
    Summary,
}

/// The counts to show: of one run, or of each of several.
#[derive(Clone, Copy)]
pub struct Counts<'a> {
    /// At least one.
    pub runs: &'a [CountTable],
    /// Empty unless every event was counted for each.
    pub cgroups: &'a [String],
    /// Whether an event has a counter at a place.
    pub applies: &'a dyn Fn(usize, usize) -> bool,
    /// When they are from.
    pub moment: Moment,
}

/// One aggregate of CPUs or threads, in one cgroup.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    pub aggregate: usize,
    pub cgroup: usize,
}

/// One entry's count in one scope, as a mean over the runs.
#[derive(Clone, Copy)]
pub(super) struct MeanCount {
    /// In the event's own unit, before its scale.
    pub value: f64,
    /// The standard error, in percent.
    pub spread: Option<f64>,
    pub running: u64,
    pub running_percent: f64,
    pub is_counted: bool,
}

impl Counts<'_> {
    /// The first run, whose aggregates are those of all.
    pub(super) fn table(&self) -> &CountTable {
        &self.runs[0]
    }

    /// Counts that are not by cgroup are all in the first.
    pub(super) fn cgroup_indices(&self) -> Range<usize> {
        0..self.cgroups.len().max(1)
    }

    pub(super) fn cgroup_name<'a>(&'a self, entry: &'a ShownEvent, scope: Scope) -> Option<&'a str> {
        self.cgroups.get(scope.cgroup).or(entry.cgroup.as_ref()).map(String::as_str)
    }

    pub(super) fn mean(&self, entry: &ShownEvent, scope: Scope) -> MeanCount {
        let counts = self.runs.iter().map(|run| count_in_run(run, entry, scope));
        let (value, error) = mean_and_error(counts.clone().map(|count| count.value as f64));
        let Count { enabled, running, .. } = counts.fold(Count::default(), Count::plus);
        let spread = if value > 0.0 { 100.0 * error / value } else { 0.0 };
        MeanCount {
            value,
            spread: (self.runs.len() > 1).then_some(spread),
            running: running / self.runs.len() as u64,
            running_percent: if running == enabled { 100.0 } else { 100.0 * running as f64 / enabled as f64 },
            is_counted: entry.is_supported && (running > 0 || entry.is_tool),
        }
    }

    /// How many of an aggregate's places count an entry.
    pub(super) fn counters(&self, entry: &ShownEvent, aggregate: usize) -> usize {
        if entry.is_tool {
            return usize::from(aggregate == 0);
        }
        let places = &self.table().aggregates[aggregate].places;
        places.iter().filter(|place| entry.events.iter().any(|event| (self.applies)(*event, **place))).count()
    }

    /// `None` where it was not counted, or where a part of its sum waited for a counter throughout.
    fn input(&self, input: &ShownEvent, scope: Scope) -> Option<f64> {
        let has_waited = |event: &usize| {
            let counts = self.runs.iter().map(|run| run.get(scope.aggregate, scope.cgroup, *event));
            matches!(counts.fold(Count::default(), Count::plus), Count { enabled: 1.., running: 0, .. })
        };
        let mean = self.mean(input, scope);
        let is_whole = input.is_tool || !input.events.iter().any(has_waited);
        (mean.is_counted && is_whole).then_some(mean.value * input.scale_for_programs())
    }

    /// Before its scale. Not a number where something that it needs was not counted, or it divides by zero.
    fn unscaled(&self, metric: &ShownMetric, scope: Scope) -> f64 {
        let values: Vec<f64> = metric.inputs.iter().map(|input| self.input(input, scope).unwrap_or(f64::NAN)).collect();
        metric.planned.expression.evaluate(&|operand| match operand {
            Operand::Value(input) => values[input],
            Operand::Cpus(input) => self.counters(&metric.inputs[input], scope.aggregate) as f64,
        })
    }

    /// `None` where it has no value.
    pub(super) fn metric(&self, metric: &ShownMetric, scope: Scope) -> Option<f64> {
        Some(self.unscaled(metric, scope) * metric.planned.scale).filter(|value| value.is_finite())
    }

    /// Whether a metric deserves attention. `None` where it has no threshold, or that cannot be worked out.
    pub(super) fn is_past_threshold(&self, stat: &Stat, metric: &ShownMetric, scope: Scope) -> Option<bool> {
        let threshold = metric.planned.threshold.as_ref()?;
        let value = threshold.condition.evaluate(&|(Operand::Value(operand) | Operand::Cpus(operand))| {
            self.unscaled(&stat.metrics[threshold.operands[operand]], scope)
        });
        (!value.is_nan()).then_some(value != 0.0)
    }
}

pub(super) fn count_in_run(run: &CountTable, entry: &ShownEvent, Scope { aggregate, cgroup }: Scope) -> Count {
    let count =
        |event: &usize| if entry.is_tool { run.of_whole_run(*event) } else { run.get(aggregate, cgroup, *event) };
    entry.events.iter().map(count).fold(Count::default(), Count::plus)
}
