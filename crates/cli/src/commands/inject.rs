//! `inject`

use super::{Invocation, Run};
use crate::shared::input::{InputFlags, OpenRecording};
use clap::Parser;
use oxperf_base::{Error, Result};
use oxperf_capture::record::OutputFile;
use oxperf_rewrite::Rewrite;
use oxperf_rewrite::store::{Settings, Store};
use std::path::{Path, PathBuf};

/// Copy a recording, in time order and in a form that perf 6.1 reads
#[derive(Parser, Debug)]
pub struct Flags {
    #[command(flatten)]
    input: InputFlags,
    /// Where to write; `-` is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// Add the build ids of the mapped files
    #[arg(short, long, alias = "buildid-all")]
    build_ids: bool,
    /// Turn stack snapshots into call graphs
    #[arg(long)]
    convert_callchain: bool,
}

/// Gives the file once it is whole, to be published.
pub fn copy(opened: &OpenRecording, rewrite: &Rewrite, output: &Path, compression: Option<i32>) -> Result<OutputFile> {
    let metadata = opened.analysis.metadata();
    if metadata.features.swapped {
        return Err(Error::new("a recording of the other byte order can be read, but not rewritten")
            .help("do this on a machine like the one that made it"));
    }
    let (file, destination) = OutputFile::create(output)?;
    let settings = Settings { name: output.display().to_string(), compression, ..Settings::default() };
    let mut store = Store::create(destination, &rewrite.describe(&metadata), &settings)?;
    rewrite.run(&opened.analysis, &mut store)?;
    store.finish(None).map(|_| file)
}

impl Run for Flags {
    const REFUSED: &'static str = "B|mmap2-buildids j|jit s|sched-stat v|verbose aslr guest-data guestmount ignore-vmlinux itrace \
        known-build-ids mmap2-buildid-all strip unwind-style vm-time-correlation";

    fn run(mut self, invocation: &Invocation) -> Result<u8> {
        self.input.input.get_or_insert_with(|| "-".into());
        let opened = self.input.open(invocation)?;
        let rewrite = Rewrite { unwinds: self.convert_callchain, adds_build_ids: self.build_ids, ..Rewrite::default() };
        copy(&opened, &rewrite, &self.output, None)?.publish()?;
        opened.finish()
    }
}
