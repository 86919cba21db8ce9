//! Counts in Prometheus's text format.

use super::counts::{Counts, Scope, count_in_run};
use super::layout::Stat;
use oxperf_events::ShownEvent;
use oxperf_format::stat::{Aggregation, Count};
use std::io::{self, Write};

/// Series with one name, which differ in their labels.
struct Family {
    name: &'static str,
    kind: &'static str,
    help: &'static str,
    value: fn(&ShownEvent, Count) -> f64,
}

const FAMILIES: [Family; 4] = [
    Family {
        name: "events_total",
        kind: "counter",
        help: "What each event has counted, scaled up for the time that it had no counter.",
        value: |entry, count| count.value as f64 * entry.scale_for_programs(),
    },
    Family {
        name: "enabled_seconds_total",
        kind: "counter",
        help: "The time for which each event was meant to count.",
        value: |_, count| count.enabled as f64 / 1e9,
    },
    Family {
        name: "running_seconds_total",
        kind: "counter",
        help: "The time for which each event had a counter.",
        value: |_, count| count.running as f64 / 1e9,
    },
    Family {
        name: "running_ratio",
        kind: "gauge",
        help: "The share of its enabled time for which each event has had a counter.",
        value: |_, count| if count.enabled == 0 { 1.0 } else { count.running as f64 / count.enabled as f64 },
    },
];

/// What each family has one series for.
struct Series<'a> {
    labels: String,
    entry: &'a ShownEvent,
    count: Count,
}

fn label(key: &str, value: &str) -> String {
    format!("{key}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}

fn labels(counts: &Counts, entry: &ShownEvent, scope: Scope) -> String {
    let table = counts.table();
    let mut labels = vec![label("event", &entry.name)];
    if let Some(name) = counts.cgroup_name(entry, scope) {
        labels.push(label("cgroup", &format!("/{}", name.trim_matches('/'))));
    }
    if table.aggregation != Aggregation::Global {
        let key = format!("{:?}", table.aggregation).to_lowercase();
        labels.push(label(&key, &table.aggregates[scope.aggregate].label));
    }
    labels.join(",")
}

/// One series may appear only once, however often its event was asked for.
fn distinct_entries(stat: &Stat) -> Vec<&ShownEvent> {
    let mut entries: Vec<&ShownEvent> = Vec::new();
    for entry in &stat.entries {
        if !entries.iter().any(|known| known.name == entry.name && known.cgroup == entry.cgroup) {
            entries.push(entry);
        }
    }
    entries.retain(|entry| entry.is_supported);
    entries
}

fn all_series<'a>(stat: &'a Stat, counts: &Counts) -> Vec<Series<'a>> {
    let entries = distinct_entries(stat);
    let mut series = Vec::new();
    for cgroup in counts.cgroup_indices() {
        for entry in &entries {
            for aggregate in (0..counts.table().aggregates.len()).filter(|index| counts.counters(entry, *index) > 0) {
                let scope = Scope { aggregate, cgroup };
                let count = count_in_run(counts.table(), entry, scope);
                series.push(Series { labels: labels(counts, entry, scope), entry, count });
            }
        }
    }
    series
}

/// `counts` are those since the start.
pub fn print(stat: &Stat, counts: &Counts, out: &mut dyn Write) -> io::Result<()> {
    let series = all_series(stat, counts);
    for Family { name, kind, help, value } in FAMILIES {
        writeln!(out, "# HELP oxperf_{name} {help}\n# TYPE oxperf_{name} {kind}")?;
        for Series { labels, entry, count } in &series {
            writeln!(out, "oxperf_{name}{{{labels}}} {}", value(entry, *count))?;
        }
    }
    Ok(())
}
