//! `list`: the events and metrics of this machine.

use oxperf_events::list::{Class, Entry};
use serde_json::{Map, Value};
use std::io::{self, Write};

fn class_name(class: Class) -> &'static str {
    match class {
        Class::Hardware => "Hardware event",
        Class::Software => "Software event",
        Class::Tool => "Tool event",
        Class::Cache => "Hardware cache event",
        Class::Pmu => "Kernel PMU event",
        Class::Pfm => "libpfm4 event",
        Class::Tracepoint => "Tracepoint event",
        Class::Metric => "Metric",
    }
}

/// The entries under their units' names, each with its description and its encoding if those are wanted.
pub fn print_text(entries: &[Entry], descriptions: bool, details: bool, out: &mut dyn Write) -> io::Result<()> {
    for group in entries.chunk_by(|a, b| a.unit == b.unit) {
        writeln!(out, "\n{}:", if group[0].unit.is_empty() { "other metrics" } else { &group[0].unit })?;
        for entry in group {
            writeln!(
                out,
                "  {:<50} [{}]",
                entry.spellings().collect::<Vec<_>>().join(" OR "),
                class_name(entry.class)
            )?;
            for (is_shown, text) in
                [(descriptions, &entry.description), (details, &entry.encoding), (details, &entry.threshold)]
            {
                if is_shown && !text.is_empty() {
                    writeln!(out, "       [{text}]")?;
                }
            }
        }
    }
    Ok(())
}

/// The entries as an array of objects with perf's keys.
pub fn print_json(entries: &[Entry], out: &mut dyn Write) -> io::Result<()> {
    let object = |entry: &Entry| {
        let alias = entry.aliases.first().map_or("", String::as_str);
        let specific = match entry.class {
            Class::Metric => {
                vec![
                    ("MetricGroup", &*entry.unit),
                    ("MetricName", &entry.name),
                    ("MetricExpr", &entry.encoding),
                    ("MetricThreshold", &entry.threshold),
                ]
            }
            class => vec![
                ("Unit", &*entry.unit),
                ("EventName", &entry.name),
                ("EventAlias", alias),
                ("EventType", class_name(class)),
                ("Encoding", &entry.encoding),
            ],
        };
        let fields =
            specific.into_iter().chain([("ScaleUnit", &*entry.scale_unit), ("BriefDescription", &entry.description)]);
        Value::Object(
            fields
                .filter(|(_, value)| !value.is_empty())
                .map(|(key, value)| (key.to_owned(), value.into()))
                .collect::<Map<_, _>>(),
        )
    };
    writeln!(out, "{:#}", Value::Array(entries.iter().map(object).collect()))
}

#[cfg(test)]
mod tests;
