//! Works out which events some metrics need, and leaves expressions that refer to those by number.

use super::{Expression, Metric};
use crate::Catalog;
use oxperf_base::{Error, Result};
use std::collections::BTreeSet;

const DEEPEST_REFERENCE: usize = 32;
/// Metrics that use each other can expand without bound.
const MOST_NODES: usize = 20_000;

#[derive(Clone, Debug)]
pub struct PlannedMetric {
    pub name: String,
    pub unit: String,
    pub scale: f64,
    pub expression: Expression,
    /// Indices into [`Plan::events`], in the order of their use.
    pub events: Vec<usize>,
}

pub struct Plan<'a> {
    catalog: &'a Catalog,
    /// Whether CPUs are counted rather than tasks.
    is_cpu_target: bool,
    /// As `-e` would name them.
    pub events: Vec<String>,
    pub metrics: Vec<PlannedMetric>,
    used: Vec<usize>,
    nodes: usize,
}

impl<'a> Plan<'a> {
    pub fn new(catalog: &'a Catalog, is_cpu_target: bool) -> Self {
        Self { catalog, is_cpu_target, events: Vec::new(), metrics: Vec::new(), used: Vec::new(), nodes: 0 }
    }

    /// Adds a metric, or every metric of a group.
    pub fn add(&mut self, name: &str) -> Result<()> {
        let all = &self.catalog.metrics;
        let names = |metric: &'a Metric| [&metric.name].into_iter().chain(&metric.groups).map(String::as_str);
        let selected: Vec<&Metric> =
            all.iter().filter(|metric| names(metric).any(|own| own.eq_ignore_ascii_case(name))).collect();
        if selected.is_empty() {
            let cure = "`oxperf list metric` shows them all, and `--events-file FILE` adds more";
            return Err(Error::at("unknown metric", name, 0..name.len()).suggest(
                name,
                all.iter().flat_map(names),
                cure,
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
            Expression::About(function, event) => {
                let sources = self.catalog.parse(event).map_or(0, |groups| groups.len());
                Expression::Number(if function == "has_event" { sources.min(1) } else { sources } as f64)
            }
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
            Expression::If(parts) => match self.resolve(&parts[1], depth)? {
                Expression::Number(condition) => self.resolve(&parts[if condition != 0.0 { 0 } else { 2 }], depth)?,
                condition => Expression::If(Box::new([
                    self.resolve(&parts[0], depth)?,
                    condition,
                    self.resolve(&parts[2], depth)?,
                ])),
            },
        })
    }

    fn event(&mut self, name: &str) -> Result<Expression> {
        let index = match self.events.iter().position(|own| own == name) {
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
        let is_time = crate::Tool::ALL.iter().any(|(own, _)| *own == name);
        let counted = Expression::Counted(index);
        Ok(if is_time {
            Expression::Binary(super::expression::Operator::Divide, Box::new([counted, Expression::Number(1e9)]))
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
                let cure = "oxperf knows #target_cpu, #core_wide, #num_cpus, #num_cpus_online, #num_cores, #num_dies, #num_packages and #smt_on; write others as numbers";
                return Err(Error::new(format!("unknown literal `#{name}`")).help(cure));
            }
        } as f64)
    }
}
