//! `export`

use super::flame::StackFlags;
use super::{Invocation, Run};
use crate::terminal;
use clap::{Parser, ValueEnum};
use oxperf_analysis::sums::Dimension;
use oxperf_base::{Error, Result};
use oxperf_views::export::{firefox, folded, jsonl, pprof};
use std::io::IsTerminal;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    Folded,
    Pprof,
    Firefox,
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

impl Run for Flags {
    fn run(self, invocation: &Invocation) -> Result<u8> {
        let format = self.format.unwrap_or(match self.output.as_ref().and_then(|path| path.extension()?.to_str()) {
            Some("gz" | "pb" | "pprof") => Format::Pprof,
            Some("json") => Format::Firefox,
            Some("jsonl") => Format::Jsonl,
            _ => Format::Folded,
        });
        if format == Format::Pprof && self.output.is_none() && std::io::stdout().is_terminal() {
            return Err(Error::new("a pprof profile is not text, and standard output is a terminal")
                .help("name a file with `-o profile.pb.gz`"));
        }
        let dimensions = if matches!(format, Format::Firefox | Format::Jsonl) {
            vec![Dimension::Time, Dimension::Cpu]
        } else {
            Vec::new()
        };
        let (opened, profile) =
            self.stacks.read(&self.stacks.input, format != Format::Folded, dimensions, invocation)?;
        let event = self.stacks.event.as_deref();
        let measures = if event.is_some() || format == Format::Folded {
            vec![profile.choose_measure(event)?]
        } else {
            profile.measures()
        };
        if let Err(lack) = super::flame::require_stacks(&opened, &profile) {
            terminal::say("warning", &format!("each stack has one frame: {lack}"));
        }
        terminal::write_to(self.output.as_deref(), |out| {
            Ok(match format {
                Format::Folded => folded::write(&profile, &measures[0].events, out),
                Format::Pprof => {
                    pprof::write(&profile, &measures, opened.analysis.layout().and_then(|layout| layout.modified), out)
                }
                Format::Firefox => firefox::write(&profile, &measures, out),
                Format::Jsonl => jsonl::write(&profile, &measures, out),
            }?)
        })?;
        std::mem::forget(profile);
        opened.finish()
    }
}
