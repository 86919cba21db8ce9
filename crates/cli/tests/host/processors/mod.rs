//! The program on simulated processors, whose counts are known by construction: see `crates/simulator`.

mod counting;
mod sampling;
mod tables;
mod topdown;

use crate::support::Lab;
use crate::{ROOT, is_there};
use std::collections::BTreeMap;

/// Each with the oldest kernel that oxperf and its driver both have, and with a new one.
#[rustfmt::skip]
const MACHINES: [&str; 22] = [
    "skylake,5.10", "skylake,6.12", "sapphire-rapids,5.15", "sapphire-rapids,6.12", "alder-lake,5.15", "alder-lake,6.12",
    "zen2,5.10", "zen2,6.12", "zen4,6.1", "zen4,6.14", "neoverse-n1,5.10", "neoverse-n1,6.12", "neoverse-v2,6.1",
    "neoverse-v2,6.12", "big-little,5.10", "big-little,6.12", "apple-m1,6.1", "apple-m1,6.12", "small-guest,5.10",
    "small-guest,6.12", "bare-guest,5.10", "bare-guest,6.12",
];

/// The line of a script that runs a command on a machine, where no perf is installed.
pub fn on(machine: &str, command: &str) -> String {
    let library = std::env::current_exe().unwrap().with_file_name("liboxperf_simulator.so");
    let simulation =
        format!("SIMULATED_MACHINE={machine} SYSFS_PATH=$PWD/sys-{machine} LD_PRELOAD='{}'", library.display());
    format!("env OXPERF_NO_PERF_EVENTS=1 {simulation} {command}")
}

/// The folder of the vendors' own files, which are not ours to ship.
fn vendors() -> Option<String> {
    let folder = std::env::var("OXPERF_VENDOR_TABLES").unwrap_or_else(|_| format!("{ROOT}/../shared/vendor"));
    is_there("the vendors' tables (OXPERF_VENDOR_TABLES)", std::path::Path::new(&folder).is_dir()).then_some(folder)
}

/// What `stat -j` prints.
#[derive(Debug, Default)]
struct Figures {
    counts: BTreeMap<String, f64>,
    /// By name, with the kind of core if there is one.
    metrics: BTreeMap<String, f64>,
    /// The lowest percentage of time that an event had a counter.
    least_running: f64,
}

#[track_caller]
fn stat(lab: &Lab, machine: &str, flags: &str) -> Figures {
    let mut figures = Figures { least_running: 100.0, ..Figures::default() };
    for row in lab.err(&on(machine, &format!("oxperf stat -j {flags} true"))).lines() {
        let row: serde_json::Value = serde_json::from_str(row).unwrap_or_else(|_| panic!("{machine}: {row}"));
        let number = |key: &str| row[key].as_str()?.parse::<f64>().ok();
        if let Some(count) = number("counter-value") {
            figures.counts.insert(row["event"].as_str().unwrap().to_owned(), count);
            figures.least_running = figures.least_running.min(row["pcnt-running"].as_f64().unwrap());
        }
        if let Some(value) = number("metric-value") {
            figures.metrics.insert(row["metric-unit"].as_str().unwrap().split_once("  ").unwrap().1.to_owned(), value);
        }
    }
    figures
}

impl Figures {
    #[track_caller]
    fn assert_metric(&self, name: &str, expected: f64) {
        let found = self.metrics.get(name).copied().unwrap_or(f64::NAN);
        assert!((found - expected).abs() <= 1e-3 * expected.abs(), "{name} is not {expected}: {self:?}");
    }
}
