//! `flame`

use crate::command::{Invocation, Run};
use crate::output::Output;
use crate::shared::input::{InputFlags, OpenRecording, VerboseFlag, without_input_flag};
use crate::shared::selection::SelectionFlags;
use clap::{Args, Parser};
use oxperf_analysis::code::Detail;
use oxperf_analysis::profile::{Measure, Profile};
use oxperf_analysis::query::requirements::check_stacks;
use oxperf_analysis::sums::{Dimension, ProfileRequest};
use oxperf_base::text::printable;
use oxperf_base::{Error, Result};
use oxperf_rewrite::Existing;
use oxperf_views::flame::{Flame, recorded_command};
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
    #[command(flatten)]
    verbose: VerboseFlag,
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
        let selection = self.selection.selection(input, &opened.analysis.metadata())?;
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

/// The file that a flame graph will go to.
pub struct FlameFile {
    out: Output,
    /// Rather than a page.
    is_picture: bool,
}

impl FlameFile {
    /// Fails now on a name that cannot be written, before the work is done. Its ending chooses the form.
    pub fn create(path: &Path, invocation: &Invocation) -> Result<Self> {
        let is_picture = match path.extension().map(|ending| ending.to_string_lossy().to_lowercase()).as_deref() {
            Some("svg") => true,
            Some("html" | "htm") | None => false,
            Some(other) => {
                return Err(Error::new(format!("a flame graph cannot be written as `.{other}`"))
                    .help("end the name in .html or .svg"));
            }
        };
        Ok(Self { out: Output::file(path, Existing::Replaced, &invocation.inputs)?, is_picture })
    }

    pub fn write(self, flame: &Flame) -> Result<()> {
        self.out.complete(|out| Ok(if self.is_picture { flame.write_svg(out) } else { flame.write_html(out) }?))
    }
}

/// One recording, read for a flame graph.
struct Drawn {
    opened: OpenRecording,
    profile: Profile,
    measure: Measure,
}

impl Flags {
    fn read(&self, input: &InputFlags, event: Option<&str>, invocation: &Invocation) -> Result<Drawn> {
        let (opened, profile) = self.stacks.read(input, false, Vec::new(), invocation)?;
        check_stacks(&opened.analysis.name(), &profile.metadata)?;
        let measure = profile.choose_measure(event)?;
        Ok(Drawn { opened, profile, measure })
    }
}

impl Run for Flags {
    fn run(self, invocation: &Invocation) -> Result<u8> {
        let file = FlameFile::create(&self.output, invocation)?;
        let Drawn { opened, profile, measure } =
            self.read(&self.stacks.input, self.stacks.event.as_deref(), invocation)?;
        let mut base = None;
        if let Some(path) = &self.diff {
            let input = InputFlags { input: Some(path.clone()), ..self.stacks.input.clone() };
            let read = self.read(&input, Some(measure.comparable_name()), invocation);
            base = Some(read.map_err(|error| without_input_flag(error, "--diff FILE"))?);
        }
        let title = match &self.title {
            Some(title) => printable(title).into_owned(),
            None => recorded_command(&profile.metadata).unwrap_or_else(|| opened.analysis.name()),
        };
        let flame = Flame {
            title,
            profile: (&profile, &measure),
            base: base.as_ref().map(|base| (&base.profile, &base.measure)),
            threads: opened.threads(),
        };
        file.write(&flame)?;
        // Freeing millions of names one by one would only delay the exit.
        std::mem::forget(profile);
        if let Some(base) = base {
            base.opened.finish()?;
        }
        opened.finish()
    }
}
