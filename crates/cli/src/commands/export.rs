//! `export`

use super::flame::StackFlags;
use crate::command::{Invocation, Run};
use crate::output;
use crate::shared::tables::name_of;
use clap::{Parser, ValueEnum};
use oxperf_analysis::query::requirements::check_stacks;
use oxperf_analysis::sums::Dimension;
use oxperf_analysis::table::{self, Common, ProfileRows};
use oxperf_base::{Error, Result};
use oxperf_fleet::scope::Kept;
use oxperf_fleet::{labels, otlp, parquet};
use oxperf_format::metadata::Metadata;
use oxperf_views::export::{firefox, folded, jsonl, perfetto, pprof, speedscope};
use std::io::{IsTerminal, Write};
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
    Parquet,
    Otlp,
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
    /// Give every row of `parquet` or `otlp` this label
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<String>,
}

impl Format {
    fn of_path(path: Option<&Path>) -> Self {
        match path.and_then(|path| path.extension()?.to_str()) {
            Some("gz" | "pb" | "pprof") => Self::Pprof,
            Some("json") => Self::Firefox,
            Some("pftrace" | "perfetto-trace") => Self::Perfetto,
            Some("jsonl") => Self::Jsonl,
            Some("parquet") => Self::Parquet,
            Some("otlp") => Self::Otlp,
            _ => Self::Folded,
        }
    }

    fn has_labels(self) -> bool {
        matches!(self, Self::Parquet | Self::Otlp)
    }

    fn has_times(self) -> bool {
        matches!(self, Self::Firefox | Self::FirefoxProcessed | Self::Speedscope | Self::Perfetto | Self::Jsonl)
    }

    /// What tells its sums apart besides their stacks.
    fn dimensions(self, metadata: &Metadata) -> Vec<Dimension> {
        match self {
            _ if self.has_labels() => table::dimensions(metadata),
            _ if !self.has_times() => Vec::new(),
            // Each row of a table is a sample.
            _ if metadata.table.is_some() => vec![Dimension::Time, Dimension::Cpu],
            _ => vec![Dimension::Cpu],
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
            Self::Parquet => ("a Parquet file", "profile.parquet"),
            Self::Otlp => ("an OTLP message", "profile.otlp"),
            _ => return Ok(()),
        };
        Err(Error::new(format!("{what} is not text, and standard output is a terminal"))
            .help(format!("name a file with `-o {example}`")))
    }
}

impl Flags {
    fn labels(&self, format: Format) -> Result<Vec<(String, String)>> {
        if !self.label.is_empty() && !format.has_labels() {
            let error = Error::new("this format has no place for `--label`").help("use `--format parquet` or `otlp`");
            return Err(crate::flags::usage(error));
        }
        labels::parse_all(&self.label)
    }
}

/// It would replace one of the folder's files, or double its totals from then on.
fn refuse_output_within(input: &Path, output: &Path) -> Result<()> {
    if !oxperf_fleet::input::would_be_read(output, input) {
        return Ok(());
    }
    Err(Error::new(format!(
        "{} would be among the files of {}, whose stacks would then count twice",
        name_of(output),
        name_of(input)
    ))
    .help("write it outside that folder"))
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
        let labels = self.labels(format)?;
        let kept =
            Kept { origins: format.has_labels(), ids: format == Format::Pprof, lines: has_lines, ..Kept::default() };
        let input = self.stacks.input.path();
        if let Some(output) = &self.output {
            refuse_output_within(input, output)?;
        }
        let opened = self.stacks.sources(kept, invocation)?.open(input)?;
        if format.has_times() && format != Format::Speedscope {
            opened
                .require_recording("this format", "the time of each sample")
                .map_err(|error| error.help("use `--format folded`, `pprof`, `speedscope`, `parquet` or `otlp`"))?;
        }
        let dimensions = format.dimensions(&opened.analysis.metadata());
        let (profile, samples) = self.stacks.read(&opened, has_lines, dimensions, format.has_times())?;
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
        let ended = opened.analysis.layout().and_then(|layout| layout.modified);
        let common = Common { span: table::span_of_recording(&profile.metadata, ended), labels };
        let as_table = || ProfileRows::new(&profile, &measures, &common);
        output::write_to(self.output.as_deref(), &invocation.inputs, |out| {
            Ok(match format {
                Format::Folded => folded::write(&profile, &measures[0].events, out),
                Format::Pprof => pprof::write(&profile, &measures, ended, out),
                Format::Firefox => firefox::gecko::write(&profile, samples, &measures, out),
                Format::FirefoxProcessed => firefox::processed::write(&profile, samples, &measures, out),
                Format::Speedscope => speedscope::write(&profile, samples, &measures, &opened.analysis.name(), out),
                Format::Perfetto => perfetto::write(&profile, samples, &measures, out),
                Format::Jsonl => jsonl::write(&profile, samples, &measures, out),
                Format::Parquet => out.write_all(&parquet::encode(&as_table(), &[])?),
                Format::Otlp => otlp::write(&as_table(), out),
            }?)
        })?;
        std::mem::forget(profile);
        opened.finish()
    }
}
