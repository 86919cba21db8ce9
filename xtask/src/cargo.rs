//! Building with cargo.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{Run, command};

/// Runs a cargo command that builds, and gives the executables of the named targets.
pub fn executables<const N: usize>(cargo: &mut Command, names: [&str; N]) -> Result<[PathBuf; N]> {
    let output = cargo.arg("--message-format=json-render-diagnostics").read()?;
    let messages: Vec<serde_json::Value> = output.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let find = |name: &&str| {
        let of_target = messages.iter().filter(|message| message["target"]["name"] == **name);
        let programs =
            of_target.filter(|message| message["target"]["kind"][0] == "test" || message["profile"]["test"] == false);
        let mut paths = programs.filter_map(|message| message["executable"].as_str().map(PathBuf::from));
        paths.next().with_context(|| format!("cargo built no `{name}`"))
    };
    let paths = names.iter().map(find).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|index| paths[index].clone()))
}

pub fn release_binary() -> Result<PathBuf> {
    executables(&mut command("cargo build --release --locked"), ["oxperf"]).map(|[binary]| binary)
}
