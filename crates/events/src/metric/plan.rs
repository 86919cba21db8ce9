//! The metrics of one run, each with its events, its threshold and its place in a top-down tree.

use super::choice::{self, Chosen};
use super::expansion::{Expansion, MetricInput, Names, Surroundings};
use super::expression::{Expression, Operand};
use crate::catalog::{Catalog, Source};
use crate::definitions::topdown_level;
use oxperf_base::{Diagnostic, Error, Result};
use std::sync::Arc;

/// Of the usual metrics that a machine cannot count, this one stays to show that it was tried.
const ALWAYS_SHOWN: &str = "cycles_frequency";
/// Of the metrics that are left out, a note names this many.
const MOST_NAMED: usize = 3;

/// Tells a value that deserves attention.
#[derive(Clone, Debug)]
pub struct Threshold {
    /// Holds for such a value.
    pub condition: Expression,
    /// The metrics that it is about, as indices into the plan's. It takes them before their scale.
    pub operands: Vec<usize>,
}

/// A metric's place in a top-down tree.
#[derive(Clone, Debug)]
pub struct Node {
    /// From 1.
    pub level: u8,
    /// The index of the metric that it is a part of.
    pub whole: Option<usize>,
    /// The event whose samples show where it comes from, as `-e` takes it.
    pub sample_event: Option<String>,
}

/// A metric that needs only counts to be evaluated.
#[derive(Clone, Debug)]
pub struct PlannedMetric {
    /// As its table has it.
    pub name: String,
    /// The PMU of the kind of core that it is confined to, where there are several.
    pub cores: Option<String>,
    /// Of the scaled value.
    pub unit: String,
    /// What the expression's value is multiplied by.
    pub scale: f64,
    /// Without names: other metrics are expanded, and events are numbers.
    pub expression: Expression,
    /// In the order of their use.
    pub inputs: Vec<MetricInput>,
    /// `false` for one that is there only for the threshold or the tree of another.
    pub is_shown: bool,
    /// Whether its events must not be grouped.
    pub avoids_groups: bool,
    /// If its table gives one, and its events can be had.
    pub threshold: Option<Threshold>,
    /// If it is in a tree.
    pub node: Option<Node>,
    /// Says that its table is for another processor.
    pub caveat: Option<Arc<str>>,
}

/// The metrics of one run.
pub struct Plan<'a> {
    names: Names<'a>,
    /// Whether metrics get their thresholds, which may take further events.
    pub has_thresholds: bool,
    /// Whether a level of a top-down tree was asked for.
    pub has_tree: bool,
    /// In the order in which they were added.
    pub metrics: Vec<PlannedMetric>,
    /// About the metrics of a group that were left out.
    pub notes: Vec<Diagnostic>,
    /// By metric.
    chosen: Vec<Chosen<'a>>,
}

impl<'a> Plan<'a> {
    /// With no metrics yet.
    pub fn new(catalog: &'a Catalog, surroundings: Surroundings<'a>) -> Self {
        let names = Names::new(catalog, surroundings);
        Self {
            names,
            has_thresholds: true,
            has_tree: false,
            metrics: Vec::new(),
            notes: Vec::new(),
            chosen: Vec::new(),
        }
    }

    /// Adds a metric, or every metric of a group that can be had.
    pub fn add(&mut self, name: &str) -> Result<()> {
        self.has_tree |= topdown_level(name).is_some();
        self.add_all(choice::by_name(self.names.catalog, name)?)
    }

    /// Adds the top-down tree of each kind of core, down to a level, or with `None` as deep as it goes.
    pub fn add_topdown(&mut self, level: Option<u8>) -> Result<()> {
        self.has_tree = true;
        self.add_all(choice::topdown(self.names.catalog, level)?)
    }

    /// Adds those of a group that this machine can count, and says nothing of the others.
    pub fn add_usual(&mut self, group: &str) -> Result<()> {
        for chosen in choice::by_name(self.names.catalog, group)? {
            match self.plan(chosen, chosen.metric.name != ALWAYS_SHOWN) {
                Ok(index) => self.metrics[index].is_shown = true,
                Err(error) => log::debug!("left out: {}", error.diagnostic().cause),
            }
        }
        Ok(())
    }

    fn add_all(&mut self, chosen: Vec<Chosen<'a>>) -> Result<()> {
        let mut shown = Vec::new();
        let mut failures = Vec::new();
        for chosen in chosen {
            match self.plan(chosen, false) {
                Ok(index) => shown.push(index),
                Err(error) => failures.push((&*chosen.metric.name, error)),
            }
        }
        match failures.first() {
            Some((_, error)) if shown.is_empty() => return Err(error.clone()),
            Some((_, error)) => self.notes.push(left_out(&failures, error)),
            None => {}
        }
        for index in shown {
            self.metrics[index].is_shown = true;
            self.complete(index);
        }
        Ok(())
    }

    /// Gives the metric's index. With `needs_counters`, it fails if the machine cannot count one of its events.
    fn plan(&mut self, chosen: Chosen<'a>, needs_counters: bool) -> Result<usize> {
        let metric = chosen.metric;
        let kind = |chosen: &Chosen| chosen.cores.map(|pmu| pmu.pmu_type);
        let is_same = |known: &Chosen| std::ptr::eq(known.metric, metric) && kind(known) == kind(&chosen);
        if let Some(index) = self.chosen.iter().position(is_same) {
            return Ok(index);
        }
        let in_metric = |error: Error| error.prefixed(format_args!("in the metric `{}`:", metric.name));
        let (expression, mut inputs) = Expansion::of(chosen, &self.names).map_err(in_metric)?;
        let confined = self.confine(&mut inputs, needs_counters).map_err(in_metric)?;
        self.chosen.push(chosen);
        self.metrics.push(PlannedMetric {
            name: metric.name.clone(),
            cores: chosen.cores.map(|pmu| pmu.name.clone()).or(confined),
            unit: metric.unit.clone(),
            scale: metric.scale,
            expression,
            inputs,
            is_shown: false,
            avoids_groups: metric.avoids_groups,
            threshold: None,
            node: None,
            caveat: metric.caveat.clone(),
        });
        Ok(self.metrics.len() - 1)
    }

    /// A ratio of sums over different cores would be wrong, so a metric keeps only the kinds of core that have all its
    /// events. Gives their names, if that leaves any out.
    fn confine(&self, inputs: &mut [MetricInput], needs_counters: bool) -> Result<Option<String>> {
        let cannot_count =
            |name: &str| Error::new(format!("`{name}` cannot be counted")).help("`-v` shows what the kernel answers");
        let all: Vec<_> = self.names.catalog.core_pmus().collect();
        let mut kept = all.clone();
        for input in inputs.iter() {
            let mut counted = Vec::new();
            for spec in &input.specs {
                counted.extend((self.names.surroundings.can_count)(spec)?.then_some(spec.core_kind));
            }
            if counted.is_empty() && needs_counters {
                return Err(cannot_count(&input.name));
            }
            if input.specs.len() > 1 && input.specs[0].core_kind.is_some() && !counted.is_empty() {
                kept.retain(|pmu| counted.contains(&Some(pmu.pmu_type)));
            }
        }
        if kept.len() == all.len() {
            return Ok(None);
        }
        for input in inputs {
            // A clock has no share for each kind.
            input
                .specs
                .retain(|spec| spec.tool().is_some() || kept.iter().any(|pmu| spec.core_kind == Some(pmu.pmu_type)));
            if input.specs.is_empty() {
                return Err(cannot_count(&input.name).prefixed("on just the cores that have its other events,"));
            }
        }
        Ok(Some(kept.iter().map(|pmu| &*pmu.name).collect::<Vec<_>>().join(", ")))
    }

    /// Gives a metric its threshold and its place, for which the metrics above it are planned too.
    fn complete(&mut self, index: usize) {
        let chosen = self.chosen[index];
        if self.metrics[index].node.is_some() {
            return;
        }
        if let Some(text) = chosen.metric.threshold.as_ref().filter(|_| self.has_thresholds) {
            let mut operands = Vec::new();
            match Expression::parse(text).and_then(|condition| self.bind(condition, chosen, &mut operands)) {
                Ok(condition) => self.metrics[index].threshold = Some(Threshold { condition, operands }),
                Err(error) => log::debug!("`{}` has no threshold: {}", chosen.metric.name, error.diagnostic().cause),
            }
        }
        let Some(level) = chosen.metric.level() else { return };
        let whole = chosen.whole().and_then(|whole| self.plan(whole, false).ok());
        self.metrics[index].node = Some(Node { level, whole, sample_event: self.sample_event(chosen) });
        if let Some(whole) = whole {
            self.complete(whole);
        }
    }

    /// Plans the metrics that a threshold names.
    fn bind(&mut self, condition: Expression, chosen: Chosen<'a>, operands: &mut Vec<usize>) -> Result<Expression> {
        Ok(match condition {
            Expression::Number(_) => condition,
            Expression::Name(name) => {
                let other = chosen
                    .named(&name, self.names.catalog)
                    .ok_or_else(|| Error::new(format!("`{name}` is no metric")))?;
                operands.push(self.plan(other, false)?);
                Expression::Counted(Operand::Value(operands.len() - 1))
            }
            Expression::Binary(operator, pair) => {
                let [a, b] = *pair;
                Expression::Binary(
                    operator,
                    Box::new([self.bind(a, chosen, operands)?, self.bind(b, chosen, operands)?]),
                )
            }
            _ => return Err(Error::new("it is more than comparisons of metrics")),
        })
    }

    /// The first of a metric's that this machine has, as precise as its table says that it can be.
    fn sample_event(&self, chosen: Chosen) -> Option<String> {
        chosen.metric.sample_events.iter().find_map(|name| {
            let mut spec = self.names.events(name, chosen.cores).ok()?.into_iter().next()?;
            let is_precise =
                self.names.catalog.vendor_events(name, Source::Fetched).any(|event| event.alias.is_precise);
            if is_precise {
                spec.add_to_name("P");
            }
            (self.names.surroundings.can_count)(&spec).ok()?.then_some(spec.name)
        })
    }
}

fn left_out(failures: &[(&str, Error)], first: &Error) -> Diagnostic {
    for (_, error) in failures {
        log::debug!("left out: {}", error.diagnostic().cause);
    }
    let names: Vec<&str> = failures.iter().take(MOST_NAMED).map(|(name, _)| *name).collect();
    let more = match failures.len() - names.len() {
        0 => String::new(),
        more => format!(" and {more} more, which `-v` lists"),
    };
    let Diagnostic { cause, cures } = first.diagnostic().clone();
    Diagnostic { cause: format!("left out `{}`{more}; {cause}", names.join("`, `")), cures }
}
