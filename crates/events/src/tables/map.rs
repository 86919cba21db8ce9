//! `mapfile.csv`: which tables are for which processor. Intel's names files, and perf's names folders.

use crate::owner::Owner;
use crate::processor::Processor;
use oxperf_base::text::parse_number;
use std::path::{Component, Path, PathBuf};

pub const MAP_NAME: &str = "mapfile.csv";

/// The other kinds of file hold parts to build events from, and measurements.
const KINDS: [&str; 5] = ["core", "hybridcore", "uncore", "uncore experimental", "metrics"];

#[derive(Clone, Debug)]
pub struct Row {
    /// The processors that it is for.
    pub key: String,
    /// Below the map's folder.
    pub path: PathBuf,
    pub is_of_metrics: bool,
    /// The kind of core, on a processor with several.
    pub cores: Option<Owner>,
}

fn row(line: &str) -> Option<Row> {
    let fields: Vec<&str> = line.split([',', ';', '\t']).map(|field| field.trim().trim_matches('"')).collect();
    let [key, _version, path, kind, rest @ ..] = &fields[..] else { return None };
    let path = Path::new(path.trim_start_matches('/'));
    let stays_below = path.components().all(|part| matches!(part, Component::Normal(_)));
    if !KINDS.contains(kind) || key.starts_with('#') || !stays_below || path.as_os_str().is_empty() {
        return None;
    }
    let cores = match rest.get(2).copied() {
        Some("Core") => Some(Owner::Unit("cpu_core".to_owned())),
        Some("Atom") => Some(Owner::Unit("cpu_atom".to_owned())),
        Some("LowPower_Atom") => Some(Owner::Unit("cpu_lowpower".to_owned())),
        _ => parse_number(key).map(|midr| Owner::ArmCores(crate::processor::Midr(midr))),
    };
    Some(Row { key: (*key).to_owned(), path: path.to_owned(), is_of_metrics: *kind == "metrics", cores })
}

pub fn parse(text: &str) -> Vec<Row> {
    text.split(['\n', '\r']).filter_map(row).collect()
}

/// Where one of perf's keys covers another's processors too, the first counts.
pub fn rows_for(rows: &[Row], processor: &Processor) -> Vec<Row> {
    let mut found: Vec<Row> = rows.iter().filter(|row| processor.matches(&row.key)).cloned().collect();
    let is_of_folders = found.iter().all(|row| row.path.extension().is_none());
    if is_of_folders && processor.midrs().next().is_none() {
        found.truncate(1);
    }
    found
}
