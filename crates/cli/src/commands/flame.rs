//! `flame`

use super::{Invocation, Run};
use crate::shared::input::{InputFlags, OpenRecording};
use crate::shared::selection::SelectionFlags;
use crate::terminal;
use clap::{Args, Parser};
use oxperf_analysis::code::Detail;
use oxperf_analysis::profile::{self, Profile};
use oxperf_analysis::sums::{Dimension, ProfileRequest};
use oxperf_base::{Error, Result};
use oxperf_views::flame::Flame;
use std::path::{Path, PathBuf};

/// The flags of the views that show whole stacks.
#[derive(Args, Debug)]
pub struct StackFlags {
    #[command(flatten)]
    pub input: InputFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    /// Show this event [default: the first]
    #[arg(short, long, value_name = "EVENT")]
    pub event: Option<String>,
    /// Leave out inlined functions
    #[arg(long)]
    no_inline: bool,
}

impl StackFlags {
    /// A profile of only the selected samples.
    pub fn read(
        &self,
        input: &InputFlags,
        lines: bool,
        dimensions: Vec<Dimension>,
        invocation: &Invocation,
    ) -> Result<(OpenRecording, Profile)> {
        let opened = input.open(invocation)?;
        let selection = self.selection.selection(input, &opened.analysis.metadata(), invocation)?;
        let request = ProfileRequest {
            stacks: true,
            detail: Detail { inlines: !self.no_inline, lines },
            dimensions,
            selection,
            ..ProfileRequest::default()
        };
        let mut profile = opened.profile(&request)?;
        profile.retain(&request.selection);
        if profile.sums.is_empty() { Err(opened.no_samples()) } else { Ok((opened, profile)) }
    }
}

/// Draw a recording as a flame graph
#[derive(Parser, Debug)]
pub struct Flags {
    #[command(flatten)]
    stacks: StackFlags,
    /// Where to write, as .html or .svg
    #[arg(short, long, value_name = "FILE", default_value = "flamegraph.html")]
    output: PathBuf,
    /// Colour what grew since this recording red, and what shrank blue
    #[arg(long, value_name = "BASE")]
    diff: Option<PathBuf>,
    /// The heading [default: the recorded command]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
}

/// Says whether the name is a picture's rather than a page's.
pub fn check_name(path: &Path) -> Result<bool> {
    match path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
        Some("svg") => Ok(true),
        Some("html" | "htm") | None => Ok(false),
        Some(other) => {
            Err(Error::new(format!("a flame graph cannot be written as `.{other}`"))
                .help("end the name in .html or .svg"))
        }
    }
}

pub fn write(flame: &Flame, path: &Path) -> Result<()> {
    let is_picture = check_name(path)?;
    terminal::write_to(Some(path), |out| Ok(if is_picture { flame.write_svg(out) } else { flame.write_html(out) }?))
        .map(drop)
}

pub fn require_stacks(opened: &OpenRecording, profile: &Profile) -> Result<()> {
    let error = || {
        Error::new(format!("{} has no call graphs", opened.analysis.name()))
            .help("record with `--call-graph auto` or `-g`, or use `oxperf report`")
    };
    profile::records_stacks(&profile.metadata).then_some(()).ok_or_else(error)
}

impl Run for Flags {
    fn run(self, invocation: &Invocation) -> Result<u8> {
        check_name(&self.output)?;
        let read = |input: &InputFlags, event: Option<&str>| {
            let (opened, profile) = self.stacks.read(input, false, Vec::new(), invocation)?;
            require_stacks(&opened, &profile)?;
            let measure = profile.choose_measure(event)?;
            Ok::<_, Error>((opened, profile, measure))
        };
        let (opened, profile, measure) = read(&self.stacks.input, self.stacks.event.as_deref())?;
        let base_input =
            self.diff.as_ref().map(|path| InputFlags { input: Some(path.clone()), ..self.stacks.input.clone() });
        let base = base_input.map(|input| read(&input, Some(measure.comparable_name()))).transpose()?;
        let command = profile
            .metadata
            .features
            .command_line()
            .and_then(|words| Some(words[words.iter().position(|word| word == "--")? + 1..].join(" ")));
        let title = self
            .title
            .map(|title| oxperf_base::text::printable(&title).into_owned())
            .or(command)
            .unwrap_or_else(|| opened.analysis.name());
        let flame = Flame {
            title,
            profile: (&profile, &measure),
            base: base.as_ref().map(|(_, profile, measure)| (profile, measure)),
            threads: opened.threads(),
        };
        write(&flame, &self.output)?;
        std::mem::forget(profile);
        base.map(|(opened, ..)| opened.finish()).transpose()?;
        opened.finish()
    }
}
