//! Which samples to show.

use super::input::InputFlags;
use super::values::numbers;
use crate::invocation::Invocation;
use clap::Args;
use oxperf_analysis::selection::{Selection, parse_times};
use oxperf_base::{Cpu, Error, Nanos, Pid, Result, Tid};
use oxperf_format::attr::SampleType;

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

fn names(lists: &[String]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for list in lists {
        // A C++ or Rust name may have commas of its own, between brackets.
        let mut depth = 0;
        let is_separator = |c| {
            depth += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')') && depth > 0);
            c == ',' && depth == 0
        };
        for name in list.split(is_separator).filter(|name| !name.is_empty()) {
            let Some(path) = name.strip_prefix("file://") else {
                names.push(name.to_owned());
                continue;
            };
            let bytes = std::fs::read(path).map_err(|error| {
                Error::io(format_args!("cannot read {path}"), error).help("it should list one name on each line")
            })?;
            names.extend(
                oxperf_base::text::decode_text(&bytes)
                    .split(['\n', '\r'])
                    .map(str::trim)
                    .filter(|name| !name.is_empty())
                    .map(str::to_owned),
            );
        }
    }
    Ok(names)
}

/// The CPUs of a list such as `0,2-3`; none without one.
pub fn cpus(list: Option<&str>) -> Result<Vec<Cpu>> {
    Ok(numbers(list)?.into_iter().map(Cpu).collect())
}

impl SelectionFlags {
    pub fn selection(
        &self,
        input: &InputFlags,
        metadata: &oxperf_format::metadata::Metadata,
        invocation: &Invocation,
    ) -> Result<Selection> {
        if self.cpu.is_some() && !metadata.events().iter().any(|event| event.attr.samples(SampleType::CPU)) {
            return Err(
                Error::new("the samples do not say on which CPU they were taken").help("record with `--sample-cpu`")
            );
        }
        let span = || match metadata.features.sample_times() {
            Some((first, last)) => Ok(Nanos(first)..=Nanos(last)),
            None if input.path().exists() => input.open(invocation)?.analysis.time_span(),
            None => Err(Error::new("the length of a recording in a pipe is not known in advance")
                .help("give `--time` in seconds")),
        };
        Ok(Selection {
            times: self.time.as_deref().map(|text| parse_times(text, span)).transpose()?.unwrap_or_default(),
            cpus: cpus(self.cpu.as_deref())?,
            parallelism: Vec::new(),
            pids: self.pid.clone(),
            tids: self.tid.clone(),
            comms: names(&self.comms)?,
            dsos: names(&self.dsos)?,
            symbols: names(&self.symbols)?,
        })
    }
}
