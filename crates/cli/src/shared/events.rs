//! `-e`, and the flags that apply to the events before them.

use crate::command::Invocation;
use clap::Args;
use oxperf_base::{Machine, Result};
use oxperf_capture::Host;
use oxperf_events::Catalog;
use oxperf_runner::selection::{EventSelection, SelectionStep};
use oxperf_runner::tables;
use std::path::PathBuf;

#[derive(Args, Clone, Debug, Default)]
pub struct CatalogFlags {
    /// Add the events and metrics of a table of Intel's, Arm's, AMD's or perf's, or of a folder of them
    /// [env: OXPERF_EVENTS_FILES]
    #[arg(long, value_name = "FILE")]
    events_file: Vec<PathBuf>,
}

impl CatalogFlags {
    /// This machine, with the events and metrics of those files.
    pub fn host(&self) -> Result<Host> {
        let listed = std::env::var_os("OXPERF_EVENTS_FILES").unwrap_or_default();
        let mut paths: Vec<PathBuf> = std::env::split_paths(&listed).collect();
        paths.retain(|path| !path.as_os_str().is_empty());
        paths.extend_from_slice(&self.events_file);
        let mut catalog = Catalog::with_files(Machine::running(), &paths)?;
        catalog.further = tables::further();
        Ok(Host::with_catalog(catalog))
    }

    /// What gives another command the same files.
    pub fn words(&self) -> impl Iterator<Item = String> {
        self.events_file.iter().flat_map(|path| ["--events-file".to_owned(), path.to_string_lossy().into_owned()])
    }
}

/// Their order matters, so [`selection`] reads them from the command line itself.
#[derive(Args, Clone, Debug, Default)]
pub struct EventFlags {
    /// The events, such as `cycles:u,{instructions,branches}`; `oxperf list` shows them
    #[arg(short, long, value_name = "EVENTS", alias = "pfm-events")]
    pub event: Vec<String>,
    /// Keep only what passes this filter, for the events of the last -e
    #[arg(long, value_name = "FILTER")]
    filter: Vec<String>,
    /// Confine the events so far to cgroups: one name for all, or one for each
    #[arg(short = 'G', long, value_name = "NAME,...")]
    pub cgroup: Vec<String>,
    #[command(flatten)]
    pub files: CatalogFlags,
}

/// The events, filters and cgroups in the order in which they were given.
pub fn selection(invocation: &Invocation) -> EventSelection {
    let mut steps = Vec::new();
    for flag in &invocation.command_line.flags {
        let value = flag.value.as_deref().unwrap_or_default().to_string_lossy().into_owned();
        match &*flag.name {
            "--event" => steps.push(SelectionStep::Events(value)),
            "--filter" => steps.push(SelectionStep::Filter(value)),
            "--exclude-perf" => steps.push(SelectionStep::WithoutRecorder),
            "--cgroup" => steps.push(SelectionStep::Cgroups(value)),
            _ => {}
        }
    }
    EventSelection { steps }
}
