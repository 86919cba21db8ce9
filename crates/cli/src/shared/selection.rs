//! Which samples to show.

use super::input::InputFlags;
use super::name_lists::{as_shown, split_lists};
use super::recorded_times::TimesOf;
use super::values::numbers;
use clap::Args;
use oxperf_analysis::query::requirements::check_cpus;
use oxperf_analysis::query::table_requirements::{check_selection, needs_recording};
use oxperf_analysis::query::times::note_waits_without_times;
use oxperf_analysis::selection::{Selection, Times, parse_times};
use oxperf_base::text::decode_text;
use oxperf_base::{Cpu, Error, Pid, Result, Tid};
use oxperf_format::metadata::Metadata;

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
    /// Only this time: START,END from the start (+0.5,+1.5 or 500ms,2s) or in the clock's seconds, or shares such as
    /// 10%/2 and 0%-10%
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

/// The times that the text of `--time` selects; all without one. `metadata` is the header of the recording that `input`
/// names.
pub fn times(text: Option<&str>, input: &InputFlags, metadata: &Metadata) -> Result<Times> {
    let Some(text) = text else { return Ok(Times::default()) };
    if metadata.table.is_some() {
        return Err(needs_recording("`--time`", "the time of each sample")
            .help("select intervals with `--since` and `--until`"));
    }
    note_waits_without_times(metadata);
    parse_times(text, &TimesOf { metadata, path: Some(input.path()) })
}

/// The CPUs of a list such as `0,2-3`; none without one.
pub fn cpus(list: Option<&str>) -> Result<Vec<Cpu>> {
    Ok(numbers(list)?.into_iter().map(Cpu).collect())
}

impl SelectionFlags {
    /// `metadata` is the header of the recording that `input` names.
    pub fn selection(&self, input: &InputFlags, metadata: &Metadata) -> Result<Selection> {
        if self.cpu.is_some() {
            check_cpus(metadata)?;
        }
        let selection = Selection {
            times: times(self.time.as_deref(), input, metadata)?,
            cpus: cpus(self.cpu.as_deref())?,
            parallelism: Vec::new(),
            operations: Vec::new(),
            pids: self.pid.clone(),
            tids: self.tid.clone(),
            comms: names(&self.comms)?,
            dsos: names(&self.dsos)?,
            symbols: names(&self.symbols)?.into_iter().map(as_shown).collect(),
        };
        check_selection(&selection, metadata)?;
        Ok(selection)
    }

    /// Whether it chooses by the ids of processes or threads.
    pub fn needs_ids(&self) -> bool {
        !self.pid.is_empty() || !self.tid.is_empty()
    }
}
