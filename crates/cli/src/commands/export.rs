//! `export`

use super::flame::StackFlags;
use crate::command::{Invocation, Run};
use crate::output;
use clap::{Parser, ValueEnum};
use oxperf_analysis::query::requirements::check_stacks;
use oxperf_analysis::sums::Dimension;
use oxperf_base::{Error, Result};
use oxperf_views::export::{firefox, folded, jsonl, perfetto, pprof, speedscope};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    Folded,
    Pprof,
    Firefox,
    FirefoxProcessed,
    Speedscope,
    Perfetto,
    Jsonl,
}

/// Convert a recording for other tools
#[derive(Parser, Debug)]
pub struct Flags {
    #[command(flatten)]
    stacks: StackFlags,
    /// `folded` holds one event; the others hold all, unless -e chooses [default: by the ending of -o, else folded]
    #[arg(long, value_name = "FORMAT")]
    format: Option<Format>,
    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Format {
    fn of_path(path: Option<&Path>) -> Self {
        match path.and_then(|path| path.extension()?.to_str()) {
            Some("gz" | "pb" | "pprof") => Self::Pprof,
            Some("json") => Self::Firefox,
            Some("pftrace" | "perfetto-trace") => Self::Perfetto,
            Some("jsonl") => Self::Jsonl,
            _ => Self::Folded,
        }
    }

    /// What it keeps of each sample besides its stack.
    fn dimensions(self) -> Vec<Dimension> {
        match self {
            Self::Firefox | Self::FirefoxProcessed | Self::Speedscope | Self::Perfetto | Self::Jsonl => {
                vec![Dimension::Time, Dimension::Cpu]
            }
            Self::Folded | Self::Pprof => Vec::new(),
        }
    }

    /// The samples of a heap differ vastly in weight and stand for no time, which some formats cannot say.
    /// `is_named` is whether the user has named this one, and not just a file.
    fn for_heap(self, is_named: bool) -> Result<Self> {
        let (lack, others) = match self {
            Self::Firefox if !is_named => return Ok(Self::FirefoxProcessed),
            Self::Firefox => ("the format `firefox` has no weights", "`--format firefox-processed`"),
            Self::Perfetto => {
                ("Perfetto counts samples alike", "`--format pprof`, `firefox-processed` or `speedscope`")
            }
            _ => return Ok(self),
        };
        Err(Error::new(format!("{lack}, so it cannot show the bytes of a heap")).help(format!("use {others}")))
    }

    /// Fails for the formats that are not text.
    fn check_for_terminal(self) -> Result<()> {
        let (what, example) = match self {
            Self::Pprof => ("a pprof profile", "profile.pb.gz"),
            Self::Perfetto => ("a Perfetto trace", "trace.pftrace"),
            _ => return Ok(()),
        };
        Err(Error::new(format!("{what} is not text, and standard output is a terminal"))
            .help(format!("name a file with `-o {example}`")))
    }
}

impl Run for Flags {
    fn run(self, invocation: &Invocation) -> Result<u8> {
        let format = self.format.unwrap_or(Format::of_path(self.output.as_deref()));
        if self.output.is_none() && std::io::stdout().is_terminal() {
            format.check_for_terminal()?;
        }
        let is_named_for_speedscope = |path: &PathBuf| path.to_string_lossy().ends_with(".speedscope.json");
        if self.format.is_none() && self.output.as_ref().is_some_and(is_named_for_speedscope) {
            log::warn!("the ending `.json` chooses the format `firefox`; for speedscope, add `--format speedscope`");
        }
        let has_lines = format != Format::Folded;
        let (opened, profile) = self.stacks.read(has_lines, format.dimensions(), invocation)?;
        let is_heap = profile.metadata.heap_interval().is_some();
        let format = if is_heap { format.for_heap(self.format.is_some())? } else { format };
        let event = self.stacks.event.as_deref();
        let measures = if event.is_some() || format == Format::Folded {
            vec![opened.choose_measure(&profile, event)?]
        } else {
            profile.measures()
        };
        if let Err(lack) = check_stacks(&opened.analysis.name(), &profile.metadata) {
            log::warn!("each stack has one frame: {lack}");
        }
        output::write_to(self.output.as_deref(), &invocation.inputs, |out| {
            Ok(match format {
                Format::Folded => folded::write(&profile, &measures[0].events, out),
                Format::Pprof => {
                    pprof::write(&profile, &measures, opened.analysis.layout().and_then(|layout| layout.modified), out)
                }
                Format::Firefox => firefox::gecko::write(&profile, &measures, out),
                Format::FirefoxProcessed => firefox::processed::write(&profile, &measures, out),
                Format::Speedscope => speedscope::write(&profile, &measures, &opened.analysis.name(), out),
                Format::Perfetto => perfetto::write(&profile, &measures, out),
                Format::Jsonl => jsonl::write(&profile, &measures, out),
            }?)
        })?;
        std::mem::forget(profile);
        opened.finish()
    }
}
