//! The tables for AMD's processors in PerfSpect: events as perf takes them, and metrics with events in brackets.

use super::entry::{Flaw, each_entry};
use super::table::{Origin, Table, VendorEvent};
use crate::definitions::{Metric, as_operand};
use crate::owner::Owner;
use crate::pmu::Alias;
use oxperf_base::text::printable;
use serde_json::Value;
use std::collections::HashSet;

/// The name that a processor's files start with, and its key.
pub const PROCESSORS: [(&str, &str); 3] = [
    ("genoa", "AuthenticAMD-25-1[0-9A-F]"),
    ("bergamo", "AuthenticAMD-25-A[0-9A-F]"),
    ("turin", "AuthenticAMD-26-1?[0-9A-F]"),
];

/// For a line such as `cpu/event=0xc3,name='ex_ret_brn_misp'/,`. The others name events that exist anyway.
fn event(line: &str) -> Option<VendorEvent> {
    let (pmu, rest) = line.split_once('/')?;
    let (terms, modifiers) = rest.trim_end_matches([',', ';']).rsplit_once('/')?;
    let (terms, name) = terms.split_once(",name=")?;
    let name = name.trim_matches('\'');
    // `NAME:k` is its event with a modifier, as a metric that uses it takes it too.
    let name = name.strip_suffix(&format!(":{modifiers}")).unwrap_or(name);
    let owner = match pmu {
        "l3" | "df" | "umc" => Owner::Unit(format!("amd_{pmu}")),
        _ => Owner::of_unit(pmu),
    };
    Some(VendorEvent { owner, alias: Alias { name: name.to_lowercase(), terms: terms.to_owned(), ..Alias::default() } })
}

pub fn read_events(text: &str) -> Table {
    let mut table = Table { origin: Origin::Amd, ..Table::default() };
    let lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.starts_with('#'));
    let mut names = HashSet::new();
    table.events.extend(
        lines.filter_map(|line| event(&printable(line))).filter(|event| names.insert(event.alias.name.clone())),
    );
    table
}

/// The formulas expect each event as a rate.
fn operand(name: &str) -> String {
    match name {
        "SYSTEM_TSC_FREQ" => "#system_tsc_freq".to_owned(),
        "TSC" => {
            r"(#system_tsc_freq * (cpu\-clock / 1e9 / duration_time if #target_cpu else #num_cpus_online))".to_owned()
        }
        "SOCKET_COUNT" => "#num_packages".to_owned(),
        "TXN" => "#transactions_per_second".to_owned(),
        event => format!("({} / duration_time)", as_operand(event)),
    }
}

fn expression(formula: &str) -> Result<String, Flaw> {
    let mut pieces = formula.split('[');
    let mut expression = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_once(']').ok_or("its expression has a `[` without a `]`")?;
        expression += &operand(name);
        expression += rest;
    }
    Ok(expression)
}

/// `cpu_utilization` for `CPU utilization %`, which needs no quotes.
fn plain_name(name: &str) -> String {
    let words: Vec<&str> =
        name.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("_").to_lowercase()
}

/// `None` if it is not in this format.
pub fn read_metrics(list: &[Value]) -> Option<Result<Table, Flaw>> {
    list.first()?.get("expression")?;
    let mut table = Table { origin: Origin::Amd, ..Table::default() };
    let outcome = each_entry(list, |entry| {
        let name = entry.required("name")?;
        table.metrics.push(Metric {
            groups: [&*name]
                .into_iter()
                .chain(name.split_once(" - ").map(|(topic, _)| topic))
                .map(plain_name)
                .collect(),
            description: entry.text("description").unwrap_or_default(),
            ..Metric::new(&name, &expression(&entry.required("expression")?)?)
        });
        Ok(())
    });
    Some(outcome.map(|()| table))
}
