//! Works out which events some metrics need, and leaves expressions that refer to those by number.

use super::expression::{Expression, Operator};
use crate::catalog::Catalog;
use crate::metric_definitions::Metric;
use crate::spec::Tool;
use oxperf_base::{Error, Result};
use std::collections::BTreeSet;

const DEEPEST_REFERENCE: usize = 32;
/// Metrics that use each other can expand without bound.
const MOST_NODES: usize = 20_000;

/// A metric that needs only counts to be evaluated.
#[derive(Clone, Debug)]
pub struct PlannedMetric {
    /// As in its [`Metric`].
    pub name: String,
    /// Of the scaled value.
    pub unit: String,
    /// What the expression's value is multiplied by.
    pub scale: f64,
    /// Without names: other metrics are expanded, and events are numbers.
    pub expression: Expression,
    /// Indices into [`Plan::events`], in the order of their use.
    pub events: Vec<usize>,
}

/// The metrics of one run, and the events that they share.
pub struct Plan<'a> {
    catalog: &'a Catalog,
    /// Whether CPUs are counted rather than tasks.
    is_cpu_target: bool,
    /// As `-e` would name them.
    pub events: Vec<String>,
    /// In the order in which they were added.
    pub metrics: Vec<PlannedMetric>,
    /// The events and the terms of the metric that is being expanded.
    used: Vec<usize>,
    nodes: usize,
}

impl<'a> Plan<'a> {
    /// With no metrics yet.
    pub fn new(catalog: &'a Catalog, is_cpu_target: bool) -> Self {
        Self { catalog, is_cpu_target, events: Vec::new(), metrics: Vec::new(), used: Vec::new(), nodes: 0 }
    }

    /// Adds a metric, or every metric of a group.
    pub fn add(&mut self, name: &str) -> Result<()> {
        let all = &self.catalog.metrics;
        let names = |metric: &'a Metric| [&metric.name].into_iter().chain(&metric.groups).map(String::as_str);
        let selected: Vec<&Metric> =
            all.iter().filter(|metric| names(metric).any(|known| known.eq_ignore_ascii_case(name))).collect();
        if selected.is_empty() {
            let help = "`oxperf list metric` shows them all, and `--events-file FILE` adds more";
            return Err(Error::at("unknown metric", name, 0..name.len()).suggest(
                name,
                all.iter().flat_map(names),
                help,
            ));
        }
        for metric in selected {
            if self.metrics.iter().all(|planned| planned.name != metric.name) {
                self.nodes = 0;
                let expression = self
                    .expand(metric, 0)
                    .map_err(|error| Error::new(format!("in the metric `{}`: {error}", metric.name)))?;
                let Metric { name, unit, scale, .. } = metric.clone();
                self.metrics.push(PlannedMetric {
                    name,
                    unit,
                    scale,
                    expression,
                    events: std::mem::take(&mut self.used),
                });
            }
        }
        Ok(())
    }

    fn expand(&mut self, metric: &Metric, depth: usize) -> Result<Expression> {
        if depth > DEEPEST_REFERENCE {
            return Err(Error::new(format!("`{}` is defined by way of itself", metric.name))
                .help("break the circle of metrics"));
        }
        self.resolve(&Expression::parse(&metric.expression)?, depth)
    }

    fn resolve(&mut self, expression: &Expression, depth: usize) -> Result<Expression> {
        self.nodes += 1;
        if self.nodes > MOST_NODES {
            return Err(Error::new(format!("it expands to more than the limit of {MOST_NODES} terms"))
                .help("simplify the metrics that it uses"));
        }
        Ok(match expression {
            Expression::Number(_) | Expression::Counted(_) => expression.clone(),
            Expression::Literal(name) => Expression::Number(self.literal(name)?),
            Expression::HasEvent(event) => Expression::Number(self.sources_of(event).min(1) as f64),
            Expression::SourceCount(event) => Expression::Number(self.sources_of(event) as f64),
            Expression::Name(name) => match self.catalog.metrics.iter().find(|metric| metric.name == *name) {
                Some(metric) => self.expand(metric, depth + 1)?,
                None => self.event(name)?,
            },
            Expression::Binary(operator, operands) => {
                match [self.resolve(&operands[0], depth)?, self.resolve(&operands[1], depth)?] {
                    [Expression::Number(a), Expression::Number(b)] => Expression::Number(operator.apply(a, b)),
                    operands => Expression::Binary(*operator, Box::new(operands)),
                }
            }
            // The events of a branch that is never taken need not exist.
            Expression::If { condition, if_true, if_false } => match self.resolve(condition, depth)? {
                Expression::Number(0.0) => self.resolve(if_false, depth)?,
                Expression::Number(_) => self.resolve(if_true, depth)?,
                condition => Expression::If {
                    condition: condition.into(),
                    if_true: self.resolve(if_true, depth)?.into(),
                    if_false: self.resolve(if_false, depth)?.into(),
                },
            },
        })
    }

    fn sources_of(&self, event: &str) -> usize {
        self.catalog.parse(event).map_or(0, |groups| groups.len())
    }

    fn event(&mut self, name: &str) -> Result<Expression> {
        let index = match self.events.iter().position(|known| known == name) {
            Some(index) => index,
            None => {
                self.catalog.parse(name)?;
                self.events.push(name.to_owned());
                self.events.len() - 1
            }
        };
        if !self.used.contains(&index) {
            self.used.push(index);
        }
        // In metrics, and only there, times are in seconds.
        let is_time = Tool::named(name).is_some();
        let counted = Expression::Counted(index);
        Ok(if is_time {
            Expression::Binary(Operator::Divide, Box::new([counted, Expression::Number(1e9)]))
        } else {
            counted
        })
    }

    fn literal(&self, name: &str) -> Result<f64> {
        let machine = &self.catalog.machine;
        let distinct = |key: fn(oxperf_base::machine::CpuPlace) -> [u32; 3]| {
            machine.online_cpus().into_iter().map(|cpu| key(machine.place_of(cpu))).collect::<BTreeSet<_>>().len()
        };
        let cores = || distinct(|place| [place.socket, place.die, place.core]);
        Ok(match name {
            "target_cpu" | "core_wide" => self.is_cpu_target.into(),
            "num_cpus" => machine.possible_cpus() as usize,
            "num_cpus_online" => machine.online_cpus().len(),
            "num_cores" => cores(),
            "num_dies" => distinct(|place| [place.socket, place.die, 0]),
            "num_packages" => distinct(|place| [place.socket, 0, 0]),
            "smt_on" => (cores() < machine.online_cpus().len()).into(),
            _ => {
                let help = "oxperf knows #target_cpu, #core_wide, #num_cpus, #num_cpus_online, #num_cores, #num_dies, #num_packages and #smt_on; write others as numbers";
                return Err(Error::new(format!("unknown literal `#{name}`")).help(help));
            }
        } as f64)
    }
}
