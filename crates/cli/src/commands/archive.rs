//! `archive`

use super::{Invocation, Run, inject};
use crate::shared::input::ReadingFlags;
use crate::terminal;
use clap::Parser;
use oxperf_analysis::code;
use oxperf_analysis::sums::ProfileRequest;
use oxperf_base::{Error, Result};
use oxperf_rewrite::Rewrite;
use std::path::PathBuf;

/// Make a recording that carries its own names, inlined functions and lines
#[derive(Parser, Debug)]
pub struct Flags {
    /// The recording [default: perf.data]
    #[arg(value_name = "FILE", conflicts_with = "input")]
    file: Option<PathBuf>,
    /// The same, as other commands name it
    #[arg(short, long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Where to write [default: the recording's name and .archive]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    reading: ReadingFlags,
}

impl Run for Flags {
    const REFUSED: &'static str = "all exclude-buildids unpack";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let input = self.file.or(self.input).unwrap_or_else(|| "perf.data".into());
        let output = self.output.unwrap_or_else(|| input.with_added_extension("archive"));
        let original = self.reading.open(&input, invocation, true)?;
        let mut file = inject::copy(&original, &Rewrite { unwinds: true, ..Rewrite::default() }, &output, Some(3))?;
        let draft = file
            .draft()
            .ok_or_else(|| Error::new("an archive must be a regular file").help("name one with `-o FILE`"))?
            .to_owned();
        // Files without an identity are checked against the time of the recording, not of this copy.
        let recorded = original.analysis.layout().and_then(|layout| layout.modified);
        recorded.map(|time| std::fs::File::open(&draft)?.set_modified(time)).transpose()?;
        original.finish()?;
        let copy = self.reading.open(&draft, invocation, true)?;
        copy.profile(&ProfileRequest { stacks: true, detail: code::FULL_DETAIL, ..ProfileRequest::default() })?;
        oxperf_rewrite::names::add_names(&copy.analysis, &draft)?;
        file.publish()?;
        terminal::status(&format!(
            "Wrote {}, which `report`, `script` and `flame` read on any machine.",
            output.display()
        ));
        copy.finish()
    }
}
