//! The agent, tables of stacks, and the engines that query them. `xtask/src/engines.rs` installs those.

mod agent;
mod engines;
mod reading;
mod servers;

use crate::support::{Lab, weight};
use crate::{ROOT, lab_with};

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/fleet");

/// With `duckdb`, and what `receiver` needs.
fn lab() -> Option<Lab> {
    let folder = format!("{ROOT}/target/tools/engines/duckdb_cli");
    Some(lab_with(&format!("{folder}/duckdb"))?.searching_first(&folder))
}

/// The command that runs `receiver.py`.
fn receiver() -> String {
    format!("env PYTHONPATH='{ROOT}/target/tools/engines' python3 '{PROGRAMS}/receiver.py'")
}

/// Its rows as CSV, in which `fleet` is all files of that folder.
#[track_caller]
fn query(lab: &Lab, sql: &str) -> String {
    lab.write("query.sql", sql.replace("from fleet", "from 'fleet/**/*.parquet'"));
    lab.out("duckdb -bail -csv -noheader <query.sql").trim_end().to_owned()
}

#[track_caller]
fn total(lab: &Lab, flags: &str) -> f64 {
    weight(&lab.out(&format!("oxperf export --format folded {flags}")), "")
}
