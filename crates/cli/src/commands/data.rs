//! `data convert`

use super::{Invocation, Run};
use crate::shared::input::InputFlags;
use crate::terminal;
use clap::Parser;
use oxperf_base::{Error, Result};
use std::path::PathBuf;

/// Convert a recording to perf's JSON
#[derive(Parser, Debug)]
pub struct Flags {
    #[command(flatten)]
    input: InputFlags,
    /// The file to write; -f replaces one that exists
    #[arg(long, value_name = "FILE")]
    to_json: PathBuf,
}

impl Run for Flags {
    const REFUSED: &'static str = "v|verbose all time to-ctf tod";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        if self.to_json.is_file() && !self.input.reading.force {
            return Err(Error::new(format!("{} exists", self.to_json.display())).help("add `-f` to replace it"));
        }
        let opened = self.input.open(invocation)?;
        let modified = opened.analysis.layout().and_then(|layout| layout.modified);
        let captured_on = modified.map(|time| oxperf_capture::local_time(time, c"%Y-%m-%dT%H:%M:%S%z"));
        terminal::write_to(Some(&self.to_json), |out| {
            oxperf_views::export::perf_json::write(&opened.analysis, captured_on, out)
        })?;
        opened.finish()
    }
}
