//! `buildid-list`

use crate::command::{Invocation, Run};
use crate::shared::input::{InputFlags, VerboseFlag};
use crate::terminal;
use clap::Parser;
use oxperf_analysis::query::build_ids;
use oxperf_base::{Error, Machine, Result};
use oxperf_symbols::elf::Elf;
use oxperf_symbols::kernel::build_id_in_notes;
use oxperf_views::events::print_builds;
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
    #[command(flatten)]
    verbose: VerboseFlag,
}

fn running_kernels_id() -> Result<Vec<u8>> {
    build_id_in_notes(&Machine::running().sys.join("kernel/notes"))
        .ok_or_else(|| Error::new("the running kernel shows no build id").help("it is read from /sys/kernel/notes"))
}

fn id_of(elf: &Elf) -> Result<&[u8]> {
    elf.build_id().ok_or_else(|| {
        Error::new(format!("{} has no build id", elf.path.display())).help("link it with `-Wl,--build-id`")
    })
}

fn print_id(id: &[u8]) -> Result<u8> {
    terminal::print(|out| Ok(writeln!(out, "{}", hex::encode(id))?))
}

impl Run for Flags {
    const REFUSED: &'static str = "m|kernel-maps";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        if self.kernel {
            return print_id(&running_kernels_id()?);
        }
        let input = InputFlags::bare(self.input, self.force);
        if let Ok(elf) = Elf::open(input.path()) {
            log::debug!("{} is an ELF file, not a recording", elf.path.display());
            return print_id(id_of(&elf)?);
        }
        let opened = input.open(invocation)?;
        let builds = build_ids::list(&opened.analysis, self.with_hits)?;
        input.check_damage(&opened)?;
        terminal::print(|out| Ok(print_builds(&builds, out)?))
    }
}
