//! The call graph under a report's row, in perf's four forms.

use super::steps::Steps;
use super::style::{Amount, Form, GraphStyle};
use crate::amounts;
use oxperf_analysis::profile::FunctionId;
use oxperf_analysis::query::callgraph::Node;
use oxperf_analysis::sums::Weight;
use oxperf_format::heap::HeapEvent;
use std::fmt::{Result, Write};

const MARGIN: &str = "            ";

pub(crate) struct GraphPrinter<'a> {
    pub style: &'a GraphStyle,
    pub steps: &'a Steps,
    /// The period of the whole report.
    pub whole: f64,
    /// With this, periods are shown in a heap's unit.
    pub heap: Option<HeapEvent>,
}

/// The samples that end at one node, and the steps from the root to it.
struct Stack {
    weight: Weight,
    steps: Vec<u32>,
}

fn collect_stacks(node: &Node, above: &[u32], stacks: &mut Vec<Stack>) {
    let steps = [above, &node.steps].concat();
    for child in &node.children {
        collect_stacks(child, &steps, stacks);
    }
    if node.own.samples > 0 && !steps.is_empty() {
        stacks.push(Stack { weight: node.own, steps });
    }
}

fn without(whole: Weight, part: Weight) -> Weight {
    Weight { period: whole.period.saturating_sub(part.period), samples: whole.samples.saturating_sub(part.samples) }
}

impl GraphPrinter<'_> {
    /// `repeated` is a function that the row already names first, and that the graph need not start with.
    pub fn text(&self, root: &Node, repeated: Option<FunctionId>) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        _ = match self.style.form {
            Form::None => Ok(()),
            Form::Flat | Form::Folded => self.print_stacks(root, &mut text),
            Form::Graph | Form::Fractal => self.print_tree(root, repeated, &mut text),
        };
        text
    }

    fn amount(&self, weight: Weight, whole: f64) -> String {
        match self.style.amount {
            Amount::Percent => format!("{:.2}%", 100.0 * weight.period as f64 / whole.max(1.0)),
            Amount::Period => {
                self.heap.map_or_else(|| weight.period.to_string(), |heap| amounts::amount(heap, weight.period))
            }
            Amount::Count => weight.samples.to_string(),
        }
    }

    fn print_tree(&self, root: &Node, repeated: Option<FunctionId>, out: &mut String) -> Result {
        match &root.children[..] {
            [trunk] if trunk.total.period == root.total.period => self.print_trunk(trunk, repeated, out)?,
            _ => self.print_branches(root, without(root.total, root.own), MARGIN, out)?,
        }
        if out.is_empty() { Ok(()) } else { writeln!(out) }
    }

    /// For a graph whose stacks all begin alike.
    fn print_trunk(&self, trunk: &Node, repeated: Option<FunctionId>, out: &mut String) -> Result {
        let is_repeated = repeated == Some(self.steps.function(trunk.steps[0]));
        let steps = if is_repeated { &trunk.steps[1..] } else { &trunk.steps[..] };
        let mut indent = MARGIN.to_owned();
        if let [first, others @ ..] = steps {
            writeln!(out, "{MARGIN}|\n{MARGIN}---{}", self.steps.text(*first))?;
            indent += "   ";
            for step in others {
                writeln!(out, "{indent}{}", self.steps.text(*step))?;
            }
        }
        // As in perf, the first branches are shares of the trunk, its own samples included.
        self.print_branches(trunk, trunk.total, &indent, out)
    }

    /// In a fractal, the branches are shares of `passed_on`.
    fn print_branches(&self, parent: &Node, passed_on: Weight, indent: &str, out: &mut String) -> Result {
        let is_fractal = self.style.form == Form::Fractal;
        let whole = if is_fractal { passed_on.period as f64 } else { self.whole };
        let shown = &parent.children[..parent.children.len().min(self.style.most_branches())];
        let rest = without(passed_on, shown.iter().map(|child| child.total).sum());
        let shows_rest = is_fractal && rest.period > 0 && !shown.is_empty();
        for (index, child) in shown.iter().enumerate() {
            let is_last = index + 1 == shown.len() && !shows_rest;
            let bar = if is_last { ' ' } else { '|' };
            writeln!(out, "{indent}|          ")?;
            writeln!(out, "{indent}{bar}--{}--{}", self.amount(child.total, whole), self.steps.text(child.steps[0]))?;
            let inner = format!("{indent}{bar}          ");
            for step in &child.steps[1..] {
                writeln!(out, "{inner}{}", self.steps.text(*step))?;
            }
            self.print_branches(child, without(child.total, child.own), &inner, out)?;
        }
        if shows_rest {
            writeln!(out, "{indent} --{}--[...]", self.amount(rest, whole))?;
        }
        Ok(())
    }

    fn print_stacks(&self, root: &Node, out: &mut String) -> Result {
        let mut stacks = Vec::new();
        collect_stacks(root, &[], &mut stacks);
        stacks.retain(|stack| stack.weight.period as f64 >= self.style.least_period(self.whole));
        stacks.sort_by_key(|stack| std::cmp::Reverse(stack.weight.period));
        for Stack { weight, steps } in stacks.into_iter().take(self.style.most_branches()) {
            let amount = self.amount(weight, self.whole);
            let names = steps.iter().map(|step| self.steps.text(*step));
            if self.style.form == Form::Folded {
                writeln!(out, "{amount} {}", names.map(|name| name.replace(';', ":")).collect::<Vec<_>>().join(";"))?;
                continue;
            }
            writeln!(out, "           {amount}")?;
            for name in names {
                writeln!(out, "                {name}")?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}
