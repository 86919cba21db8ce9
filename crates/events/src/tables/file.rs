//! Reads one file, in whichever format it is.

use super::entry::Flaw;
use super::table::Table;
use super::{amd, arm, intel, perf_json, perf_list};
use oxperf_base::text::{decode_text, printable_path};
use oxperf_base::{Error, Result};
use serde_json::Value;
use std::io::Read;
use std::path::Path;

/// Intel's largest has 5 MB.
pub const LARGEST_FILE: u64 = 64 << 20;
/// perf keeps what all of Arm's processors share up to three folders above their tables.
const STANDARD_FILES: [&str; 3] = ["common-and-microarch.json", "recommended.json", "sbsa.json"];
const FORMATS: &str = "it should be one of Intel's, Arm's or PerfSpect's tables, or a JSON list of objects, \
    each with an EventName and EventCode, or a MetricName and MetricExpr";

pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    read.map_err(|error| {
        Error::io(format_args!("cannot read {}", printable_path(path)), error)
            .help("name a file of events or metrics, or a folder of them")
    })?;
    if bytes.len() as u64 > LARGEST_FILE {
        let cause = format!("{}: it is larger than the limit of {} MiB", printable_path(path), LARGEST_FILE >> 20);
        return Err(Error::new(cause).help(FORMATS));
    }
    Ok(decode_text(&bytes))
}

pub fn read(path: &Path) -> Result<Table> {
    parse(&read_text(path)?, Some(path))
        .map_err(|flaw| Error::new(format!("{}: {flaw}", printable_path(path))).help(FORMATS))
}

/// `path` is where the text is from, if that is a file.
pub fn parse(text: &str, path: Option<&Path>) -> Result<Table, Flaw> {
    if !text.trim_start().starts_with(['[', '{']) {
        let mut tables = [amd::read_events, perf_list::read].into_iter().map(|read| read(text));
        return tables
            .find(|table| !table.events.is_empty())
            .ok_or("it is neither JSON nor a list of events".to_owned());
    }
    let document: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let list = document.as_array().map_or(std::slice::from_ref(&document), Vec::as_slice);
    intel::read(&document).or_else(|| arm::read(&document)).or_else(|| amd::read_metrics(list)).unwrap_or_else(|| {
        let standard = path.filter(|_| perf_json::refers_to_standard(list)).map(standard_entries).transpose()?;
        perf_json::read(list, &standard.unwrap_or_default())
    })
}

fn standard_entries(table: &Path) -> Result<Vec<Value>, Flaw> {
    let mut entries = Vec::new();
    let table = table.canonicalize().unwrap_or_else(|_| table.to_owned());
    for folder in table.ancestors().skip(1).take(4) {
        for path in STANDARD_FILES.iter().map(|name| folder.join(name)).filter(|path| path.is_file()) {
            let text = read_text(&path).map_err(|error| error.diagnostic().cause.clone())?;
            let list: Vec<Value> =
                serde_json::from_str(&text).map_err(|error| format!("{}: {error}", printable_path(&path)))?;
            entries.extend(list);
        }
    }
    Ok(entries)
}

/// Whether a file of a folder is read with it.
pub fn is_table(name: &str) -> bool {
    // These describe something else, in the folders that the vendors and perf have.
    let others = [
        "metricgroups.json",
        "mapping.json",
        "schema.json",
        "_matrix.json",
        "_fp_arith_inst.json",
        "_retire_latency.json",
    ];
    let is_amd_list = name.ends_with(".txt") && amd::PROCESSORS.iter().any(|(known, _)| name.starts_with(known));
    is_amd_list || (name.ends_with(".json") && !others.iter().any(|other| name.ends_with(other)))
}
