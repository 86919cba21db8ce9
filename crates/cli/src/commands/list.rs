//! `list`

use crate::command::{Invocation, Run};
use crate::shared::events::CatalogFlags;
use crate::{output, terminal};
use clap::Parser;
use oxperf_base::Result;
use oxperf_runner::list::{self, ListConfig};
use oxperf_runner::tables;
use oxperf_views::list as view;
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
    #[arg(short, long, overrides_with = "no_desc")]
    desc: bool,
    /// The same, since descriptions are always whole
    #[arg(short = 'v', long, overrides_with = "no_desc")]
    long_desc: bool,
    /// Show only names
    #[arg(long)]
    no_desc: bool,
    /// Show the terms behind each event, and the expression behind each metric
    #[arg(long)]
    details: bool,
    /// Only the events of this PMU
    #[arg(long, value_name = "PMU")]
    unit: Option<String>,
    /// Download the vendor's tables for this processor into the cache, where every command finds them
    #[arg(long, conflicts_with_all = ["filters", "json", "output", "unit"])]
    fetch: bool,
    /// Fetch from this mirror, which has the folders `intel`, `arm` and `amd` [env: OXPERF_EVENTS_URL]
    #[arg(long, value_name = "URL", requires = "fetch")]
    url: Option<String>,
    #[command(flatten)]
    files: CatalogFlags,
}

impl Run for Flags {
    const REFUSED: &'static str = "debug deprecated";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        if self.fetch {
            let mirror = std::env::var("OXPERF_EVENTS_URL").ok().filter(|url| !url.is_empty());
            tables::fetch(&self.files.host()?.catalog, self.url.or(mirror).as_deref(), &mut terminal::print_notice)?;
            return Ok(0);
        }
        let config = ListConfig { words: self.filters, unit: self.unit };
        let entries = list::entries(&config, &self.files.host()?, &mut terminal::print_notice)?;
        output::write_to(self.output.as_deref(), &invocation.inputs, |out| {
            if self.json {
                view::print_json(&entries, out)?;
            } else {
                view::print_text(&entries, !self.no_desc, self.details, out)?;
            }
            Ok(())
        })?;
        Ok(0)
    }
}
