//! The shares of a pipeline's slots as a tree, with the bottleneck and the command that samples it.

use super::counts::{Counts, Scope};
use super::entry_line::NO_VALUE;
use super::layout::Stat;
use oxperf_events::metric::{Node, PlannedMetric};
use std::io::{self, Write};

/// In percent. A share without a threshold of its own deserves attention above this.
const USUAL_THRESHOLD: f64 = 10.0;
/// Below this, useful work is not what holds a program back.
const MOSTLY_RETIRING: f64 = 70.0;

/// A metric of the tree, with its value.
struct Share<'a> {
    index: usize,
    metric: &'a PlannedMetric,
    node: &'a Node,
    value: Option<f64>,
    is_notable: bool,
}

/// The shares of one kind of core.
struct Tree<'a> {
    shares: Vec<Share<'a>>,
}

impl<'a> Tree<'a> {
    fn of(stat: &'a Stat, counts: &Counts, cores: Option<&str>) -> Self {
        let scope = Scope { aggregate: 0, cgroup: 0 };
        let mut shares = Vec::new();
        for (index, shown) in
            stat.metrics.iter().enumerate().filter(|(_, shown)| shown.planned.cores.as_deref() == cores)
        {
            let metric = &shown.planned;
            let Some(node) = &metric.node else { continue };
            let value = counts.metric(shown, scope);
            let is_above = |least| value.is_some_and(|value| value > least);
            let is_notable = match node.level == 1 && metric.name.to_lowercase().ends_with("retiring") {
                true => is_above(MOSTLY_RETIRING),
                false => counts.is_past_threshold(stat, shown, scope).unwrap_or(is_above(USUAL_THRESHOLD)),
            };
            shares.push(Share { index, metric, node, value, is_notable });
        }
        Self { shares }
    }

    fn parts_of(&self, whole: Option<usize>) -> impl Iterator<Item = &Share<'a>> {
        self.shares.iter().filter(move |share| share.node.whole == whole)
    }

    /// From the top down, the largest part that deserves attention.
    fn path_to_bottleneck(&self) -> Vec<&Share<'a>> {
        let largest_of = |whole| {
            let notable = self.parts_of(whole).filter(|share| share.is_notable);
            notable.max_by(|a, b| a.value.unwrap_or(0.0).total_cmp(&b.value.unwrap_or(0.0)))
        };
        std::iter::successors(largest_of(None), |share| largest_of(Some(share.index))).collect()
    }

    fn print_parts(
        &self,
        whole: Option<usize>,
        depth: usize,
        bottleneck: Option<usize>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        for Share { index, metric, value, .. } in self.parts_of(whole) {
            let value = value.map_or(NO_VALUE.to_owned(), |value| format!("{value:.1}").replace("-0.0", "0.0"));
            let name = format!("{}{}", "  ".repeat(depth), metric.name);
            let mark = if bottleneck == Some(*index) { "<== bottleneck" } else { "" };
            writeln!(out, "{}", format!("{value:>18} {:<4} {name:<40} {mark}", metric.unit).trim_end())?;
            self.print_parts(Some(*index), depth + 1, bottleneck, out)?;
        }
        Ok(())
    }

    fn print(&self, command_for: &dyn Fn(&str) -> String, out: &mut dyn Write) -> io::Result<()> {
        let path = self.path_to_bottleneck();
        self.print_parts(None, 0, path.last().map(|share| share.index), out)?;
        let Some(bottleneck) = path.last() else {
            let has_values = self.shares.iter().any(|share| share.value.is_some());
            return if has_values { writeln!(out, "\n No share is past its threshold.") } else { Ok(()) };
        };
        let event = path.iter().rev().find_map(|share| share.node.sample_event.as_deref());
        writeln!(out, "\n To see which code is behind {}:", bottleneck.metric.name)?;
        writeln!(out, "   {}", command_for(event.unwrap_or("cycles:P")))
    }
}

/// One tree for each kind of core. `counts` have one aggregate, and `command_for` gives the command that samples an
/// event.
pub fn print(
    stat: &Stat,
    counts: &Counts,
    command_for: &dyn Fn(&str) -> String,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut kinds = Vec::new();
    for metric in stat.metrics.iter().filter(|metric| metric.planned.node.is_some()) {
        if !kinds.contains(&metric.planned.cores.as_deref()) {
            kinds.push(metric.planned.cores.as_deref());
        }
    }
    let mut follows_text = stat.entries.iter().any(|entry| !entry.is_hidden);
    for cores in kinds {
        if std::mem::replace(&mut follows_text, true) {
            writeln!(out)?;
        }
        if let Some(cores) = cores {
            writeln!(out, " On {cores}:")?;
        }
        Tree::of(stat, counts, cores).print(command_for, out)?;
    }
    Ok(())
}
