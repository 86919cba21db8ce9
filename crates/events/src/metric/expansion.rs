//! Replaces the names in one metric: other metrics by their formulas, facts by numbers, and events by inputs.

use super::choice::Chosen;
use super::expression::{Expression, Operand, Operator};
use super::literals;
use crate::catalog::Catalog;
use crate::owner::Owner;
use crate::pmu::Pmu;
use crate::spec::{EventSpec, Tool};
use oxperf_base::{Error, Result};
use std::cell::RefCell;
use std::collections::HashMap;

const DEEPEST_REFERENCE: usize = 32;
/// Metrics that use each other can expand without bound.
const MOST_NODES: usize = 200_000;
/// Each term of a sum is one deeper than the last, and all that walks a formula recurses.
const DEEPEST_TERM: usize = 5_500;

/// What a name in a metric stands for.
#[derive(Clone, Debug)]
pub struct MetricInput {
    /// As `-e` takes it.
    pub name: String,
    /// One event on each PMU that has it. Never empty.
    pub specs: Vec<EventSpec>,
}

/// What metrics depend on, besides their machine's catalog.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    /// Whether CPUs are counted rather than tasks.
    pub is_cpu_target: bool,
    /// Whether each line of counts has all threads of its cores.
    pub is_core_wide: bool,
    /// Tries an event. Gives whether the machine can count it, and fails if this user may not.
    pub can_count: &'a dyn Fn(&EventSpec) -> Result<bool>,
}

/// By name, and by the type of the PMU that it was looked up for.
type Memo<T> = RefCell<HashMap<(String, Option<u32>), Result<T>>>;

/// What the metrics of one run share. A deep tree names a few hundred events thousands of times.
pub struct Names<'a> {
    pub catalog: &'a Catalog,
    pub surroundings: Surroundings<'a>,
    events: Memo<Vec<EventSpec>>,
    literals: Memo<f64>,
}

impl<'a> Names<'a> {
    pub fn new(catalog: &'a Catalog, surroundings: Surroundings<'a>) -> Self {
        Self { catalog, surroundings, events: RefCell::default(), literals: RefCell::default() }
    }

    /// With `cores`, an event of the cores is taken on that kind only, unless it names another.
    pub fn events(&self, name: &str, cores: Option<&Pmu>) -> Result<Vec<EventSpec>> {
        let key = (name.to_owned(), cores.map(|pmu| pmu.pmu_type));
        self.events.borrow_mut().entry(key).or_insert_with(|| self.look_up(name, cores)).clone()
    }

    fn look_up(&self, name: &str, cores: Option<&Pmu>) -> Result<Vec<EventSpec>> {
        let parse = |text: &str| Ok(self.catalog.parse(text)?.into_iter().flat_map(|group| group.members).collect());
        let Some(pmu) = cores else { return parse(name) };
        let (first, rest) = name.split_once('/').unwrap_or((name, ""));
        if first == "cpu" {
            return parse(&format!("{}/{rest}", pmu.name));
        }
        let mut specs: Vec<EventSpec> = parse(name)?;
        let names_pmu = self.catalog.core_pmus().any(|other| other.name == first);
        specs.retain(|spec| names_pmu || spec.core_kind.is_none_or(|kind| kind == pmu.pmu_type));
        if specs.is_empty() {
            return Err(Error::new(format!("`{}` has no event `{name}`", pmu.name)).help("add the table of its events"));
        }
        Ok(specs)
    }

    fn literal(&self, name: &str, cores: Option<&Pmu>) -> Result<f64> {
        match name {
            "target_cpu" => return Ok(self.surroundings.is_cpu_target.into()),
            "core_wide" => return Ok(self.surroundings.is_core_wide.into()),
            _ => {}
        }
        let key = (name.to_owned(), cores.map(|pmu| pmu.pmu_type));
        self.literals.borrow_mut().entry(key).or_insert_with(|| literals::of_machine(name, self.catalog, cores)).clone()
    }
}

/// One metric that is being expanded.
pub struct Expansion<'n, 'a> {
    names: &'n Names<'a>,
    /// In the order of their use.
    inputs: Vec<MetricInput>,
    nodes: usize,
    /// Of the term at hand, in the whole formula.
    nesting: usize,
}

impl<'n, 'a> Expansion<'n, 'a> {
    /// Gives the formula, and what it refers to.
    pub fn of(chosen: Chosen<'a>, names: &'n Names<'a>) -> Result<(Expression, Vec<MetricInput>)> {
        if chosen.metric.owner == Owner::SomeCore && names.catalog.is_hybrid() {
            return Err(Error::new("nothing says which kind of core its table is for")
                .help("keep Intel's mapfile.csv in the table's folder, or in one above"));
        }
        let mut expansion = Self { names, inputs: Vec::new(), nodes: 0, nesting: 0 };
        let expression = expansion.expand(chosen, 0)?;
        Ok((expression, expansion.inputs))
    }

    fn expand(&mut self, chosen: Chosen<'a>, depth: usize) -> Result<Expression> {
        if depth > DEEPEST_REFERENCE {
            return Err(Error::new(format!("`{}` is defined by way of itself", chosen.metric.name))
                .help("break the circle of metrics"));
        }
        self.resolve(&Expression::parse(&chosen.metric.expression)?, chosen, depth)
    }

    fn resolve(&mut self, expression: &Expression, chosen: Chosen<'a>, depth: usize) -> Result<Expression> {
        self.nodes += 1;
        self.nesting += 1;
        if self.nodes > MOST_NODES || self.nesting > DEEPEST_TERM {
            let cause =
                format!("it expands to more than the limit of {MOST_NODES} terms, or of {DEEPEST_TERM} in a chain");
            return Err(Error::new(cause).help("simplify the metrics that it uses"));
        }
        let resolved = self.resolve_term(expression, chosen, depth)?;
        self.nesting -= 1;
        Ok(resolved)
    }

    fn resolve_term(&mut self, expression: &Expression, chosen: Chosen<'a>, depth: usize) -> Result<Expression> {
        let Names { catalog, surroundings, .. } = self.names;
        let events = |name| self.names.events(name, chosen.cores).unwrap_or_default();
        Ok(match expression {
            Expression::Number(_) | Expression::Counted(_) => expression.clone(),
            Expression::Literal(name) => Expression::Number(self.names.literal(name, chosen.cores)?),
            Expression::HasEvent(name) => Expression::Number(
                events(name).iter().any(|spec| (surroundings.can_count)(spec).unwrap_or(false)).into(),
            ),
            Expression::SourceCount(name) => Expression::Number(events(name).len() as f64),
            Expression::CpuCount(name) => Expression::Counted(Operand::Cpus(self.input(name, chosen)?)),
            Expression::IsProcessor(key) => Expression::Number(catalog.processor().matches(key).into()),
            Expression::Name(name) => match chosen.named(name, catalog) {
                Some(other) => self.expand(other, depth + 1)?,
                None => self.event(name, chosen)?,
            },
            Expression::Binary(operator, operands) => {
                match [self.resolve(&operands[0], chosen, depth)?, self.resolve(&operands[1], chosen, depth)?] {
                    [Expression::Number(a), Expression::Number(b)] => Expression::Number(operator.apply(a, b)),
                    operands => Expression::Binary(*operator, Box::new(operands)),
                }
            }
            // The events of a branch that is never taken need not exist.
            Expression::If { condition, if_true, if_false } => match self.resolve(condition, chosen, depth)? {
                Expression::Number(0.0) => self.resolve(if_false, chosen, depth)?,
                Expression::Number(_) => self.resolve(if_true, chosen, depth)?,
                condition => Expression::If {
                    condition: condition.into(),
                    if_true: self.resolve(if_true, chosen, depth)?.into(),
                    if_false: self.resolve(if_false, chosen, depth)?.into(),
                },
            },
        })
    }

    fn input(&mut self, name: &str, chosen: Chosen) -> Result<usize> {
        if let Some(index) = self.inputs.iter().position(|known| known.name == name) {
            return Ok(index);
        }
        self.inputs.push(MetricInput { name: name.to_owned(), specs: self.names.events(name, chosen.cores)? });
        Ok(self.inputs.len() - 1)
    }

    fn event(&mut self, name: &str, chosen: Chosen) -> Result<Expression> {
        let counted = Expression::Counted(Operand::Value(self.input(name, chosen)?));
        // In metrics, and only there, times are in seconds.
        Ok(match Tool::named(name) {
            Some(_) => Expression::Binary(Operator::Divide, Box::new([counted, Expression::Number(1e9)])),
            None => counted,
        })
    }
}
