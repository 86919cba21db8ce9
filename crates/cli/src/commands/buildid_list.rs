//! `buildid-list`

use super::{Invocation, Run};
use crate::shared::input::{InputFlags, ReadingFlags};
use crate::terminal;
use clap::Parser;
use oxperf_analysis::profile::Profile;
use oxperf_analysis::sums::ProfileRequest;
use oxperf_base::text::printable_bytes;
use oxperf_base::{Error, Result};
use oxperf_symbols::elf::Elf;
use std::io::Write;
use std::path::PathBuf;

/// List the build ids of a recording's files, or of one ELF file
#[derive(Parser, Debug)]
pub struct Flags {
    /// A recording or an ELF file [default: perf.data]
    #[arg(short, long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Read a file that belongs to another user, as root
    #[arg(short, long)]
    force: bool,
    /// Only the files that have samples
    #[arg(short = 'H', long)]
    with_hits: bool,
    /// Show the running kernel's build id
    #[arg(short, long)]
    kernel: bool,
}

impl Flags {
    fn lines(self, invocation: &Invocation) -> Result<Vec<String>> {
        if self.kernel {
            let id = oxperf_symbols::kernel::build_id_in_notes("/sys/kernel/notes".as_ref());
            return Ok(vec![hex::encode(&id.ok_or_else(|| {
                Error::new("the running kernel shows no build id").help("it is read from /sys/kernel/notes")
            })?)]);
        }
        let mut reading = ReadingFlags::default();
        reading.force = self.force;
        let input = InputFlags { input: self.input, reading };
        if let Ok(elf) = Elf::open(input.path()) {
            return Ok(vec![hex::encode(elf.build_id().ok_or_else(|| {
                Error::new(format!("{} has no build id", elf.path.display())).help("link it with `-Wl,--build-id`")
            })?)]);
        }
        let opened = input.open(invocation)?;
        let profile = Profile::collect(
            &opened.analysis,
            &ProfileRequest { stacks: self.with_hits, ..ProfileRequest::default() },
        )?;
        let is_wanted =
            |path: &str| !self.with_hits || profile.frames.iter().any(|frame| frame.site.module.path == path);
        let listed =
            profile.metadata.features.build_ids().into_iter().map(|entry| (entry.id, printable_bytes(&entry.path)));
        let mapped = opened
            .analysis
            .modules()
            .into_iter()
            .filter_map(|module| Some((module.wanted.build_id.clone()?, module.path.clone())));
        let mut seen = std::collections::HashSet::new();
        let lines = listed
            .chain(mapped)
            .filter(|(_, path)| is_wanted(path))
            .map(|(id, path)| format!("{:<40} {path}", hex::encode(&id)));
        Ok(lines.filter(|line| seen.insert(line.clone())).collect())
    }
}

impl Run for Flags {
    const REFUSED: &'static str = "m|kernel-maps v|verbose";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let lines = self.lines(invocation)?;
        terminal::print(|out| Ok(lines.iter().try_for_each(|line| writeln!(out, "{line}"))?))
    }
}
