//! Which samples to show.

use super::input::InputFlags;
use super::name_lists::{as_shown, split_lists};
use super::values::numbers;
use crate::command::Invocation;
use clap::Args;
use oxperf_analysis::query::requirements::check_cpus;
use oxperf_analysis::selection::{Selection, parse_times};
use oxperf_base::text::decode_text;
use oxperf_base::{Cpu, Error, Nanos, Pid, Result, Tid};
use oxperf_format::metadata::Metadata;
use std::ops::RangeInclusive;

#[derive(Args, Clone, Debug, Default)]
pub struct SelectionFlags {
    /// Only threads with these names; `file://PATH` reads names from a file
    #[arg(short, long, value_name = "NAME,...")]
    comms: Vec<String>,
    /// Only samples in these programs and libraries
    #[arg(short, long, value_name = "NAME,...")]
    dsos: Vec<String>,
    /// Only samples in these functions
    #[arg(short = 'S', long, value_name = "NAME,...")]
    symbols: Vec<String>,
    /// Only these processes
    #[arg(long, value_name = "PID,...", value_delimiter = ',')]
    pid: Vec<Pid>,
    /// Only these threads
    #[arg(long, value_name = "TID,...", value_delimiter = ',')]
    tid: Vec<Tid>,
    /// Only these CPUs
    #[arg(short = 'C', long, value_name = "LIST")]
    cpu: Option<String>,
    /// Only this time: START,END in seconds, or shares such as 10%/2 and 0%-10%
    #[arg(long, value_name = "RANGES")]
    pub time: Option<String>,
}

fn read_names(path: &str) -> Result<Vec<String>> {
    let bytes = std::fs::read(path).map_err(|error| {
        Error::io(format_args!("cannot read {path}"), error).help("it should list one name on each line")
    })?;
    let text = decode_text(&bytes);
    Ok(text.split(['\n', '\r']).map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect())
}

fn names(lists: &[String]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for name in split_lists(lists) {
        match name.strip_prefix("file://") {
            Some(path) => names.extend(read_names(path)?),
            None => names.push(name),
        }
    }
    Ok(names)
}

/// The times of the first and the last sample: from the header, or else by reading the recording once more.
fn time_span(input: &InputFlags, metadata: &Metadata, invocation: &Invocation) -> Result<RangeInclusive<Nanos>> {
    if let Some((first, last)) = metadata.features.sample_times() {
        return Ok(Nanos(first)..=Nanos(last));
    }
    if !input.path().exists() {
        return Err(
            Error::new("the length of a recording in a pipe is not known in advance").help("give `--time` in seconds")
        );
    }
    log::debug!("the header does not give the recording's length, so it is read twice for `--time`");
    input.open(invocation)?.analysis.time_span()
}

/// The CPUs of a list such as `0,2-3`; none without one.
pub fn cpus(list: Option<&str>) -> Result<Vec<Cpu>> {
    Ok(numbers(list)?.into_iter().map(Cpu).collect())
}

impl SelectionFlags {
    /// `metadata` is the header of the recording that `input` names.
    pub fn selection(&self, input: &InputFlags, metadata: &Metadata, invocation: &Invocation) -> Result<Selection> {
        if self.cpu.is_some() {
            check_cpus(metadata)?;
        }
        Ok(Selection {
            times: match &self.time {
                Some(text) => parse_times(text, || time_span(input, metadata, invocation))?,
                None => Vec::new(),
            },
            cpus: cpus(self.cpu.as_deref())?,
            parallelism: Vec::new(),
            operations: Vec::new(),
            pids: self.pid.clone(),
            tids: self.tid.clone(),
            comms: names(&self.comms)?,
            dsos: names(&self.dsos)?,
            symbols: names(&self.symbols)?.into_iter().map(as_shown).collect(),
        })
    }
}
