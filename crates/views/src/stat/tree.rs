//! Nested cgroups as a hierarchy. A cgroup's count includes its descendants'; its own is what theirs leave.

use super::{Counts, Moment, Stat};
use std::io::{self, Write};

pub fn print(stat: &Stat, counts: &Counts, out: &mut dyn Write) -> io::Result<()> {
    let paths: Vec<Vec<&str>> =
        counts.cgroups.iter().map(|name| name.split('/').filter(|part| !part.is_empty()).collect()).collect();
    let mut order: Vec<usize> = (0..paths.len()).collect();
    order.sort_by_key(|cgroup| &paths[*cgroup]);
    // The nearest monitored ancestor of each, and how many there are.
    let (mut parents, mut depths, mut ancestors) = (vec![None; paths.len()], vec![0; paths.len()], Vec::<usize>::new());
    for cgroup in order.iter().copied() {
        ancestors.retain(|ancestor| paths[cgroup].starts_with(&paths[*ancestor]));
        (parents[cgroup], depths[cgroup]) = (ancestors.last().copied(), ancestors.len());
        ancestors.push(cgroup);
    }
    for (index, aggregate) in counts.runs[0].aggregates.iter().enumerate() {
        for entry in
            stat.entries.iter().filter(|entry| !entry.is_tool && !entry.is_hidden && counts.counters(entry, index) > 0)
        {
            let time = if let Moment::Interval(time) = counts.moment {
                format!("{:.3} s", time.as_secs_f64())
            } else {
                String::new()
            };
            let unit = if entry.unit.is_empty() { String::new() } else { format!("({})", entry.unit) };
            let title = [&time, &aggregate.label, &entry.name, &unit]
                .into_iter()
                .filter(|part| !part.is_empty())
                .cloned()
                .collect::<Vec<_>>()
                .join(" ");
            writeln!(
                out,
                " {title}{}\n{:>18} {:>18}  cgroup",
                if entry.is_supported { "" } else { ": <not supported>" },
                "total",
                "own"
            )?;
            let totals: Vec<f64> =
                (0..paths.len()).map(|cgroup| counts.figure(entry, index, cgroup).value * entry.scale).collect();
            let mut own = totals.clone();
            parents
                .iter()
                .zip(&totals)
                .for_each(|(parent, total)| parent.iter().for_each(|parent| own[*parent] -= total));
            for cgroup in order.iter().copied().filter(|_| entry.is_supported) {
                let name = paths[cgroup][parents[cgroup].map_or(0, |parent| paths[parent].len())..].join("/");
                // Counters are not read at the same instant, so children can seem to have a little more than their parent.
                let [total, own] = [totals[cgroup], own[cgroup].max(0.0)]
                    .map(|value| stat.number(value, if entry.scale.fract() != 0.0 { 2 } else { 0 }));
                writeln!(
                    out,
                    "{total:>18} {own:>18}  {}{}",
                    "  ".repeat(depths[cgroup]),
                    if name.is_empty() { "/" } else { &name }
                )?;
            }
            writeln!(out)?;
        }
    }
    Ok(())
}
