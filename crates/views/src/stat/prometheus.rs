//! Counts in Prometheus's text format.

use super::{Counts, Stat};
use oxperf_format::stat::Aggregation;
use std::io::{self, Write};

fn escape(value: &str) -> String {
    value.replace('\\', "\\\\").replace('"', "\\\"")
}

/// `counts` are those since the start.
pub fn print(stat: &Stat, counts: &Counts, out: &mut dyn Write) -> io::Result<()> {
    type Pick = fn(&super::Entry, oxperf_format::stat::Count) -> f64;
    let families: [(&str, &str, &str, Pick); 4] = [
        (
            "events_total",
            "counter",
            "What each event has counted, scaled up for the time that it had no counter.",
            |entry, count| count.value as f64 * if entry.unit == "msec" { 1.0 } else { entry.scale },
        ),
        ("enabled_seconds_total", "counter", "The time for which each event was meant to count.", |_, count| {
            count.enabled as f64 / 1e9
        }),
        ("running_seconds_total", "counter", "The time for which each event had a counter.", |_, count| {
            count.running as f64 / 1e9
        }),
        (
            "running_ratio",
            "gauge",
            "The share of its enabled time for which each event has had a counter.",
            |_, count| {
                if count.enabled == 0 { 1.0 } else { count.running as f64 / count.enabled as f64 }
            },
        ),
    ];
    let table = &counts.runs[0];
    let key = format!("{:?}", table.aggregation).to_lowercase();
    // One series may appear only once.
    let is_first = |(index, entry): &(usize, &super::Entry)| {
        !stat.entries[..*index].iter().any(|other| (&other.name, &other.cgroup) == (&entry.name, &entry.cgroup))
    };
    let entries: Vec<_> = stat
        .entries
        .iter()
        .enumerate()
        .filter(is_first)
        .map(|(_, entry)| entry)
        .filter(|entry| entry.is_supported)
        .collect();
    for (name, kind, help, pick) in families {
        writeln!(out, "# HELP oxperf_{name} {help}\n# TYPE oxperf_{name} {kind}")?;
        for (cgroup, entry) in
            (0..counts.cgroups.len().max(1)).flat_map(|cgroup| entries.iter().map(move |entry| (cgroup, entry)))
        {
            for (index, aggregate) in
                table.aggregates.iter().enumerate().filter(|(index, _)| counts.counters(entry, *index) > 0)
            {
                write!(out, "oxperf_{name}{{event=\"{}\"", escape(&entry.name))?;
                counts
                    .cgroups
                    .get(cgroup)
                    .or(entry.cgroup.as_ref())
                    .map_or(Ok(()), |name| write!(out, ",cgroup=\"/{}\"", escape(name.trim_matches('/'))))?;
                if table.aggregation != Aggregation::Global {
                    write!(out, ",{key}=\"{}\"", escape(&aggregate.label))?;
                }
                writeln!(out, "}} {}", pick(entry, counts.of_run(table, entry, index, cgroup)))?;
            }
        }
    }
    Ok(())
}
