//! Nested cgroups as a hierarchy. A cgroup's count includes its descendants'; its own is what theirs leave.

use super::counts::{Counts, Moment, Scope};
use super::layout::Stat;
use oxperf_events::ShownEvent;
use std::io::{self, Write};

/// A cgroup's place in the hierarchy.
struct Branch {
    cgroup: usize,
    /// The nearest ancestor that is counted too.
    parent: Option<usize>,
    /// How many such ancestors it has.
    depth: usize,
    /// Its path below that parent.
    name: String,
}

/// Each cgroup is followed by its descendants.
fn arrange(cgroups: &[String]) -> Vec<Branch> {
    let paths: Vec<Vec<&str>> =
        cgroups.iter().map(|name| name.split('/').filter(|part| !part.is_empty()).collect()).collect();
    let mut order: Vec<usize> = (0..paths.len()).collect();
    order.sort_by_key(|cgroup| &paths[*cgroup]);
    let mut ancestors: Vec<usize> = Vec::new();
    let mut branches = Vec::new();
    for cgroup in order {
        ancestors.retain(|ancestor| paths[cgroup].starts_with(&paths[*ancestor]));
        let parent = ancestors.last().copied();
        let below = &paths[cgroup][parent.map_or(0, |parent| paths[parent].len())..];
        let name = if below.is_empty() { "/".to_owned() } else { below.join("/") };
        branches.push(Branch { cgroup, parent, depth: ancestors.len(), name });
        ancestors.push(cgroup);
    }
    branches
}

fn title(entry: &ShownEvent, aggregate: &str, moment: Moment) -> String {
    let time = if let Moment::Interval(time) = moment { format!("{:.3} s", time.as_secs_f64()) } else { String::new() };
    let unit = if entry.unit.is_empty() { String::new() } else { format!("({})", entry.unit) };
    let parts: Vec<&str> = [&time, aggregate, &entry.name, &unit].into_iter().filter(|part| !part.is_empty()).collect();
    parts.join(" ") + if entry.is_supported { "" } else { ": <not supported>" }
}

/// `totals` are by cgroup.
fn print_branches(
    stat: &Stat,
    branches: &[Branch],
    totals: &[f64],
    decimals: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut own_counts = totals.to_vec();
    for branch in branches {
        if let Some(parent) = branch.parent {
            own_counts[parent] -= totals[branch.cgroup];
        }
    }
    for Branch { cgroup, depth, name, .. } in branches {
        let total = stat.number(totals[*cgroup], decimals);
        // Counters are not read at the same instant, so children can seem to have a little more than their parent.
        let own = stat.number(own_counts[*cgroup].max(0.0), decimals);
        writeln!(out, "{total:>18} {own:>18}  {}{name}", "  ".repeat(*depth))?;
    }
    Ok(())
}

/// One hierarchy for each aggregate and event.
pub fn print(stat: &Stat, counts: &Counts, out: &mut dyn Write) -> io::Result<()> {
    let branches = arrange(counts.cgroups);
    for (index, aggregate) in counts.table().aggregates.iter().enumerate() {
        for entry in &stat.entries {
            if entry.is_tool || entry.is_hidden || counts.counters(entry, index) == 0 {
                continue;
            }
            writeln!(out, " {}", title(entry, &aggregate.label, counts.moment))?;
            writeln!(out, "{:>18} {:>18}  cgroup", "total", "own")?;
            if entry.is_supported {
                let total = |cgroup| counts.mean(entry, Scope { aggregate: index, cgroup }).value * entry.scale;
                let totals: Vec<f64> = (0..counts.cgroups.len()).map(total).collect();
                print_branches(stat, &branches, &totals, entry.decimals(), out)?;
            }
            writeln!(out)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_hangs_from_its_nearest_counted_ancestor() {
        let branches = arrange(&["a/b/c", "ab", "/", "a"].map(String::from));
        let mut out = Vec::new();
        print_branches(&Stat::default(), &branches, &[5.0, 1.0, 10.0, 4.0], 0, &mut out).unwrap();
        let text = String::from_utf8(out).unwrap().replace(&" ".repeat(16), "");
        assert_eq!(text, "10  5  /\n 4  0    a\n 5  5      b/c\n 1  1    ab\n");
    }
}
