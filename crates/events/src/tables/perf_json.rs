//! Events and metrics in perf's format: that of its own tables, and that of `perf list --json`.

use super::encoding;
use super::entry::{Entry, Flaw, each_entry};
use super::perf_list;
use super::table::{Table, VendorEvent};
use crate::definitions::Metric;
use crate::owner::Owner;
use crate::pmu::Alias;
use serde_json::{Map, Value};

/// An entry that has this key takes all its other keys from the architecture's entry of that name.
const STANDARD_KEY: &str = "ArchStdEvent";

/// Whether any entry needs those of the architecture.
pub fn refers_to_standard(list: &[Value]) -> bool {
    list.iter().any(|entry| entry.get(STANDARD_KEY).is_some())
}

/// `standard` are the entries that all processors of the architecture share.
pub fn read(list: &[Value], standard: &[Value]) -> Result<Table, Flaw> {
    let mut table = Table::default();
    each_entry(list, |entry| {
        let Some(name) = entry.text(STANDARD_KEY) else { return add(entry, &mut table) };
        match completed(entry, &name, standard) {
            Some(whole) => add(Entry(&whole), &mut table),
            None if entry.text("MetricExpr").is_some() => metric(entry, &name).map(|metric| table.metrics.push(metric)),
            None => {
                table.events.push(without_code(entry, &name));
                Ok(())
            }
        }
    })?;
    Ok(table)
}

fn completed(entry: Entry, name: &str, standard: &[Value]) -> Option<Map<String, Value>> {
    let is_named = |candidate: &Entry| {
        ["EventName", "MetricName"]
            .iter()
            .any(|key| candidate.text(key).is_some_and(|text| text.eq_ignore_ascii_case(name)))
    };
    let mut whole = standard.iter().filter_map(Entry::of).find(is_named)?.0.clone();
    whole.extend(entry.0.clone());
    Some(whole)
}

/// The kernel lists most of the architecture's events too, and its code is then taken.
fn without_code(entry: Entry, name: &str) -> VendorEvent {
    let alias = Alias {
        name: name.to_lowercase(),
        description: entry.text("BriefDescription").or_else(|| entry.text("PublicDescription")).unwrap_or_default(),
        obstacle: Some(
            "its code is in perf's common-and-microarch.json or recommended.json, \
            and no folder above its table has those"
                .to_owned(),
        ),
        ..Alias::default()
    };
    VendorEvent { owner: Owner::Cores, alias }
}

fn add(entry: Entry, table: &mut Table) -> Result<(), Flaw> {
    match (entry.text("MetricName"), entry.text("EventName")) {
        (Some(name), _) => add_metric(metric(entry, &name)?, &mut table.metrics),
        (None, Some(name)) if entry.0.contains_key("EventType") => {
            let description = entry.text("BriefDescription").unwrap_or_default();
            let listed = entry.text("Encoding").and_then(|encoding| perf_list::event(&name, &encoding, description));
            if let Some(mut event) = listed {
                (event.alias.scale, event.alias.unit) = entry.scale_and_unit()?;
                table.events.push(event);
            }
        }
        (None, Some(name)) => table.events.push(encoding::event(entry, &name, &Owner::Cores)?),
        // It says how many counters a unit has, which we ask the kernel.
        (None, None) if entry.0.contains_key("CountersNumGeneric") => {}
        (None, None) => return Err("it has neither an EventName nor a MetricName".to_owned()),
    }
    Ok(())
}

/// A listing has a metric once for each of its groups.
fn add_metric(metric: Metric, metrics: &mut Vec<Metric>) {
    let is_same = |known: &&mut Metric| {
        known.name == metric.name && known.owner == metric.owner && known.expression == metric.expression
    };
    match metrics.iter_mut().find(is_same) {
        Some(known) => known.groups.extend(metric.groups),
        None => metrics.push(metric),
    }
}

/// The events after `Sample with:` in a description.
fn sample_events(description: &str) -> Vec<String> {
    let Some((_, rest)) = description.split_once("Sample with: ") else { return Vec::new() };
    let list = rest.split(". ").next().unwrap_or(rest).trim_end_matches('.');
    list.split(';').map(|event| event.trim().trim_end_matches("_PS").to_owned()).collect()
}

fn metric(entry: Entry, name: &str) -> Result<Metric, Flaw> {
    let (scale, unit) = entry.scale_and_unit()?;
    Ok(Metric {
        groups: entry.words("MetricGroup"),
        scale: scale.unwrap_or(1.0),
        unit,
        description: entry.text("BriefDescription").unwrap_or_default(),
        owner: entry.text("Unit").map_or(Owner::Cores, |unit| Owner::of_unit(&unit)),
        threshold: entry.text("MetricThreshold"),
        sample_events: sample_events(&entry.text("PublicDescription").unwrap_or_default()),
        avoids_groups: entry.text("MetricConstraint").is_some_and(|rule| rule == "NO_GROUP_EVENTS"),
        ..Metric::new(name, &entry.required("MetricExpr")?)
    })
}
