//! `list`

use super::{Invocation, Run};
use crate::shared::events::CatalogFlags;
use crate::terminal;
use clap::Parser;
use oxperf_base::{Error, Pattern, Result};
use oxperf_capture::diagnosis;
use oxperf_events::Catalog;
use oxperf_events::list::{self, Class, Entry};
use oxperf_format::attr::{Attr, AttrFlags};
use std::path::PathBuf;

/// List the events and metrics of this machine
#[derive(Parser, Debug)]
pub struct Flags {
    /// hw, sw, cache, tracepoint, pmu, pfm, metric, or a part or pattern of a name
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Write JSON
    #[arg(short, long)]
    json: bool,
    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Show descriptions, which is the default
    #[arg(short, long, overrides_with = "no_desc", alias = "long-desc")]
    desc: bool,
    /// Show only names
    #[arg(long)]
    no_desc: bool,
    /// Show the terms behind each event, and the expression behind each metric
    #[arg(long)]
    details: bool,
    /// Only the events of this PMU
    #[arg(long, value_name = "PMU")]
    unit: Option<String>,
    #[command(flatten)]
    files: CatalogFlags,
}

fn classes(filter: &str) -> Option<&'static [Class]> {
    Some(match filter {
        "hw" | "hardware" => &[Class::Hardware],
        "sw" | "software" => &[Class::Software, Class::Tool],
        "cache" | "hwcache" => &[Class::Cache],
        "tracepoint" => &[Class::Tracepoint],
        "pmu" => &[Class::Pmu],
        "pfm" => &[Class::Pfm],
        "metric" | "metrics" | "metricgroup" | "metricgroups" => &[Class::Metric],
        _ => return None,
    })
}

/// A word of the command line: a class of events, or a pattern or a part of their names.
enum Filter {
    Classes(&'static [Class]),
    Names(Pattern),
}

impl Filter {
    fn parse(word: &str) -> Result<Self> {
        if let Some(classes) = classes(word) {
            return Ok(Self::Classes(classes));
        }
        let pattern =
            if word.contains(['*', '?', '[']) { word.to_owned() } else { format!("*{}*", Pattern::escape(word)) };
        Pattern::ignoring_case(&pattern).map(Self::Names)
    }

    fn selects(&self, entry: &Entry) -> bool {
        match self {
            Self::Classes(classes) => classes.contains(&entry.class),
            Self::Names(pattern) => entry.spellings().any(|name| pattern.matches(name)),
        }
    }
}

/// The generic hardware events are listed only if the kernel takes them.
fn can_count(entry: &Entry, catalog: &Catalog) -> bool {
    let opens = |attr: Attr| diagnosis::try_event(Attr { flags: AttrFlags::USER_ONLY, ..attr }).is_ok();
    !matches!(entry.class, Class::Hardware | Class::Cache)
        || catalog.parse(&entry.name).is_ok_and(|groups| groups.iter().any(|group| opens(group.leader().attr)))
}

impl Run for Flags {
    const REFUSED: &'static str = "debug deprecated";

    fn run(self, _: &Invocation) -> Result<u8> {
        let catalog = self.files.catalog()?;
        let mut entries = list::named_events(&catalog);
        if self.filters.is_empty()
            || self
                .filters
                .iter()
                .any(|filter| classes(filter).is_none_or(|classes| classes.contains(&Class::Tracepoint)))
        {
            match list::tracepoints(&catalog) {
                Ok(tracepoints) => entries.extend(tracepoints),
                Err(error) if self.filters == ["tracepoint"] => return Err(error),
                Err(error) => terminal::say("note", &error.to_string()),
            }
        }
        entries.extend(list::metrics(&catalog));
        let unit = self.unit.as_ref().map(|unit| Pattern::ignoring_case(&format!("{unit}*"))).transpose()?;
        let filters = self.filters.iter().map(|word| Filter::parse(word)).collect::<Result<Vec<_>>>()?;
        entries.retain(|entry| {
            unit.as_ref().is_none_or(|unit| unit.matches(&entry.unit))
                && (filters.is_empty() || filters.iter().any(|filter| filter.selects(entry)))
                && can_count(entry, &catalog)
        });
        if entries.is_empty() && self.filters.iter().any(|filter| classes(filter).is_none()) {
            return Err(
                Error::new(format!("nothing matches `{}`", self.filters.join(" "))).help("`oxperf list` shows all")
            );
        }
        if entries.is_empty() && !catalog.has_hardware_counters() {
            terminal::say("note", &diagnosis::no_counters(&catalog.machine));
        }
        terminal::write_to(self.output.as_deref(), |out| {
            Ok(if self.json {
                oxperf_views::list::print_json(&entries, out)
            } else {
                oxperf_views::list::print_text(&entries, !self.no_desc, self.details, out)
            }?)
        })
    }
}
