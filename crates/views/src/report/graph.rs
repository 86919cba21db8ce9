//! The call graph under a report's row, in perf's four forms.

use super::steps::Steps;
use super::style::{Amount, Form, GraphStyle};
use crate::amounts;
use oxperf_analysis::profile::FunctionId;
use oxperf_analysis::query::callgraph::Node;
use oxperf_analysis::sums::Weight;
use oxperf_format::heap::HeapEvent;
use std::io::{Result, Write};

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

/// Adds those of at least some period. `path` leads to the node's parent, before and after.
fn collect_stacks(node: &Node, least: f64, path: &mut Vec<u32>, stacks: &mut Vec<Stack>) {
    path.extend(&node.steps);
    for child in &node.children {
        collect_stacks(child, least, path, stacks);
    }
    if node.own.samples > 0 && node.own.period as f64 >= least && !path.is_empty() {
        stacks.push(Stack { weight: node.own, steps: path.clone() });
    }
    path.truncate(path.len() - node.steps.len());
}

fn without(whole: Weight, part: Weight) -> Weight {
    Weight { period: whole.period.saturating_sub(part.period), samples: whole.samples.saturating_sub(part.samples) }
}

impl GraphPrinter<'_> {
    /// `repeated` is a function that the row already names first, and that the graph need not start with.
    pub fn print(&self, root: &Node, repeated: Option<FunctionId>, out: &mut dyn Write) -> Result<()> {
        match self.style.form {
            Form::None => Ok(()),
            Form::Flat | Form::Folded => self.print_stacks(root, out),
            Form::Graph | Form::Fractal => self.print_tree(root, repeated, out),
        }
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

    fn print_tree(&self, root: &Node, repeated: Option<FunctionId>, out: &mut dyn Write) -> Result<()> {
        let has_printed = match &root.children[..] {
            [trunk] if trunk.total.period == root.total.period => {
                let is_repeated = repeated == Some(self.steps.function(trunk.steps[0]));
                let steps = if is_repeated { &trunk.steps[1..] } else { &trunk.steps[..] };
                self.print_trunk(trunk, steps, out)?;
                !steps.is_empty() || !self.shown_branches(trunk).is_empty()
            }
            _ => {
                self.print_branches(root, without(root.total, root.own), MARGIN, out)?;
                !self.shown_branches(root).is_empty()
            }
        };
        if has_printed { writeln!(out) } else { Ok(()) }
    }

    fn shown_branches<'a>(&self, parent: &'a Node) -> &'a [Node] {
        &parent.children[..parent.children.len().min(self.style.most_branches())]
    }

    /// For a graph whose stacks all begin with some steps.
    fn print_trunk(&self, trunk: &Node, steps: &[u32], out: &mut dyn Write) -> Result<()> {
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
    fn print_branches(&self, parent: &Node, passed_on: Weight, indent: &str, out: &mut dyn Write) -> Result<()> {
        let is_fractal = self.style.form == Form::Fractal;
        let whole = if is_fractal { passed_on.period as f64 } else { self.whole };
        let shown = self.shown_branches(parent);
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

    fn print_stacks(&self, root: &Node, out: &mut dyn Write) -> Result<()> {
        let mut stacks = Vec::new();
        collect_stacks(root, self.style.least_period(self.whole), &mut Vec::new(), &mut stacks);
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
