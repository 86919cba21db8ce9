//! Stands in for Parquet in a build without it.

use crate::Contents;
use crate::scope::Scope;
use crate::table::Rows;
use oxperf_base::{Error, Result};

fn refusal() -> Error {
    Error::new("this oxperf was built without Parquet").help("build it with its default features")
}

/// Always fails.
pub fn check_support() -> Result<()> {
    Err(refusal())
}

/// Always fails.
pub fn encode(_: &impl Rows, _further_labels: &[&str]) -> Result<Vec<u8>> {
    Err(refusal())
}

pub(crate) fn read(_: Vec<u8>, _partitions: &[(String, String)], _: &Scope) -> Result<Contents> {
    Err(refusal())
}
