//! Everything that can be named after `-e` or `-M`.

use crate::catalog::{Catalog, Source};
use crate::definitions::Metric;
use crate::generic;
use crate::pmu::{Alias, Pmu};
use crate::spec::Tool;
use oxperf_format::naming::{HARDWARE_EVENTS, SOFTWARE_EVENTS, cache_event_name};
use std::collections::HashSet;

/// Where a name comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A generic event of the cores, such as `cycles`.
    Hardware,
    /// One that the kernel counts, such as `page-faults`.
    Software,
    /// One that we measure, such as `duration_time`.
    Tool,
    /// A generic event of a cache.
    Cache,
    /// One that sysfs or a table gives a PMU.
    Pmu,
    /// One that libpfm4 knows.
    Pfm,
    /// One that tracefs lists.
    Tracepoint,
    /// A metric, and no event.
    Metric,
}

/// One row of `list`.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Where it comes from.
    pub class: Class,
    /// The usual one.
    pub name: String,
    /// Other names that mean the same.
    pub aliases: Vec<String>,
    /// Its PMU, or a metric's groups.
    pub unit: String,
    /// Empty if there is none.
    pub description: String,
    /// An event's terms, or a metric's expression.
    pub encoding: String,
    /// The factor and the unit of its values, such as `100%`, or empty.
    pub scale_unit: String,
    /// When a metric deserves attention, or empty.
    pub threshold: String,
}

impl Entry {
    fn new(class: Class, name: impl Into<String>, unit: &str) -> Self {
        Self {
            class,
            name: name.into(),
            aliases: Vec::new(),
            unit: unit.to_owned(),
            description: String::new(),
            encoding: String::new(),
            scale_unit: String::new(),
            threshold: String::new(),
        }
    }

    fn of_alias(alias: Alias, pmu: &str) -> Self {
        Self {
            aliases: vec![format!("{pmu}/{}/", alias.name)],
            description: alias.description,
            encoding: if alias.obstacle.is_some() { String::new() } else { format!("{pmu}/{}/", alias.terms) },
            scale_unit: alias.scale.map(|scale| format!("{scale}{}", alias.unit)).unwrap_or_default(),
            ..Self::new(Class::Pmu, alias.name, pmu)
        }
    }

    /// Its name, and then its aliases.
    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        [&self.name].into_iter().chain(&self.aliases).map(String::as_str)
    }
}

/// The generic events, whether this machine can count them or not, and the events of its PMUs.
pub fn named_events(catalog: &Catalog) -> Vec<Entry> {
    let generic = |class, unit, table: &'static [(&str, &[&str])]| {
        table.iter().map(move |(_, names)| Entry {
            aliases: names[1..].iter().map(|name| (*name).to_owned()).collect(),
            ..Entry::new(class, names[0], unit)
        })
    };
    let mut entries: Vec<Entry> = generic(Class::Hardware, "cpu", HARDWARE_EVENTS)
        .chain(generic(Class::Software, "software", SOFTWARE_EVENTS))
        .collect();
    entries.extend(Tool::ALL.map(|(name, _)| Entry::new(Class::Tool, name, "tool")));
    entries.extend(
        generic::cache_configs()
            .into_iter()
            .filter_map(cache_event_name)
            .map(|name| Entry::new(Class::Cache, name, "cpu")),
    );
    entries.extend(events_of_pmus(catalog));
    let from_libpfm = catalog.pfm().and_then(|pfm| pfm.events()).unwrap_or_default();
    entries.extend(
        from_libpfm
            .into_iter()
            .map(|event| Entry { description: event.description, ..Entry::new(Class::Pfm, event.name, &event.pmu) }),
    );
    entries
}

/// Those of sysfs and of the tables. The user's tables are listed whole, even where the machine lacks their PMU.
fn events_of_pmus(catalog: &Catalog) -> Vec<Entry> {
    let mut entries = Vec::new();
    for source in Source::ALL {
        for event in &catalog.definitions(source).events {
            let pmus: Vec<&Pmu> = catalog.pmus_of(&event.owner).collect();
            // One unit of the uncore stands for its family.
            let shown = pmus.iter().enumerate().filter(|(index, pmu)| *index == 0 || pmu.is_core);
            entries.extend(shown.map(|(_, pmu)| Entry::of_alias(event.alias.clone(), &pmu.name)));
            if pmus.is_empty() && source == Source::Given {
                entries.push(Entry::of_alias(event.alias.clone(), event.owner.name()));
            }
        }
        if source == Source::Given {
            for pmu in catalog.pmus() {
                entries.extend(pmu.aliases().into_iter().map(|alias| Entry::of_alias(alias, &pmu.name)));
            }
        }
    }
    let mut seen = HashSet::new();
    entries.retain(|entry| seen.insert((entry.unit.clone(), entry.name.to_lowercase())));
    entries.sort_by(|a, b| (&a.unit, &a.name).cmp(&(&b.unit, &b.name)));
    entries
}

/// Fails if this user cannot read tracefs.
pub fn tracepoints(catalog: &Catalog) -> oxperf_base::Result<Vec<Entry>> {
    let all = catalog.tracefs()?.matching("*", "*");
    Ok(all.iter().map(|tracepoint| Entry::new(Class::Tracepoint, tracepoint.to_string(), "tracepoint")).collect())
}

/// Ours, and those of the tables. Of those with one name, it has the one that `-M` would take.
pub fn metrics(catalog: &Catalog) -> Vec<Entry> {
    let entry = |metric: &Metric| Entry {
        description: metric.description.clone(),
        encoding: metric.expression.clone(),
        scale_unit: format!("{}{}", metric.scale, metric.unit),
        threshold: metric.threshold.clone().unwrap_or_default(),
        ..Entry::new(Class::Metric, &metric.name, &metric.groups.join(";"))
    };
    let of = |source| &catalog.definitions(source).metrics[..];
    let sources = [
        catalog.generic_metrics(),
        of(Source::Given),
        catalog.topdown_metrics(),
        of(Source::Fetched),
        of(Source::Perf),
    ];
    let mut seen = HashSet::new();
    let is_new = |metric: &&Metric| seen.insert((metric.name.to_lowercase(), metric.owner.name().to_owned()));
    let mut entries: Vec<Entry> = sources.into_iter().flatten().filter(is_new).map(entry).collect();
    entries[catalog.generic_metrics().len()..].sort_by(|a, b| a.unit.cmp(&b.unit));
    entries
}
