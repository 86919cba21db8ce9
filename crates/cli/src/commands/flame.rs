//! `flame`

use crate::command::{Invocation, Run};
use crate::output::Output;
use crate::shared::input::{InputFlags, VerboseFlag};
use crate::shared::opened::OpenRecording;
use crate::shared::selection::SelectionFlags;
use crate::shared::sources::Sources;
use crate::shared::tables::TableFlags;
use clap::{Args, Parser};
use oxperf_analysis::code::Detail;
use oxperf_analysis::explore::{Explorer, Recording};
use oxperf_analysis::profile::Profile;
use oxperf_analysis::query::requirements::check_stacks;
use oxperf_analysis::samples::SampleList;
use oxperf_analysis::sums::{Dimension, ProfileRequest};
use oxperf_base::text::printable;
use oxperf_base::{Error, Result};
use oxperf_fleet::scope::Kept;
use oxperf_rewrite::Existing;
use oxperf_viewer::{Form, Notice, Session, State, recorded_command, write_page};
use std::path::{Path, PathBuf};

/// The flags that a page tells of, since it shows less for them.
const SELECTING: [&str; 8] = ["--comms", "--dsos", "--symbols", "--pid", "--tid", "--cpu", "--time", "--no-inline"];

/// The flags of the views that show whole stacks.
#[derive(Args, Debug)]
pub struct StackFlags {
    #[command(flatten)]
    pub input: InputFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    tables: TableFlags,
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
    /// `kept` is what is needed of a table of stacks, besides what the selection needs.
    pub fn sources<'a>(&'a self, kept: Kept, invocation: &'a Invocation) -> Result<Sources<'a>> {
        let kept = Kept { ids: kept.ids || self.selection.needs_ids(), ..kept };
        Sources::new(&self.input.reading, &self.tables, kept, invocation)
    }

    /// It leaves out other times and CPUs. Its selection is yet to hide the rest.
    fn request(
        &self,
        opened: &OpenRecording,
        input: &InputFlags,
        lines: bool,
        dimensions: Vec<Dimension>,
    ) -> Result<ProfileRequest> {
        let metadata = opened.analysis.metadata();
        let request = ProfileRequest {
            stacks: true,
            detail: Detail { inlines: !self.no_inline, lines },
            dimensions,
            selection: self.selection.selection(input, &metadata)?,
            ..ProfileRequest::default()
        };
        Ok(request.with_margins(&metadata))
    }

    /// A profile of only the selected samples, and if `lists_samples` a list of them.
    pub fn read(
        &self,
        opened: &OpenRecording,
        lines: bool,
        dimensions: Vec<Dimension>,
        lists_samples: bool,
    ) -> Result<(Profile, SampleList)> {
        let request = self.request(opened, &self.input, lines, dimensions)?;
        let (mut profile, mut samples) = if lists_samples {
            opened.profile_and_samples(&request)?
        } else {
            (opened.profile(&request)?, SampleList::default())
        };
        samples.retain(&mut profile, &request.selection);
        if profile.sums.is_empty() { Err(opened.no_samples()) } else { Ok((profile, samples)) }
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
    /// The heading [default: what followed `--` when it was recorded, or else the file's name]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
}

/// The file that a flame graph will go to.
pub struct FlameFile {
    out: Output,
    form: Form,
}

impl FlameFile {
    /// Fails now on a name that cannot be written, before the work is done. Its ending chooses the form.
    pub fn create(path: &Path, invocation: &Invocation) -> Result<Self> {
        let form = match path.extension().map(|ending| ending.to_string_lossy().to_lowercase()).as_deref() {
            Some("svg") => Form::Picture,
            Some("html" | "htm") | None => Form::Page,
            Some(other) => {
                return Err(Error::new(format!("a flame graph cannot be written as `.{other}`"))
                    .help("end the name in .html or .svg"));
            }
        };
        Ok(Self { out: Output::file(path, Existing::Replaced, &invocation.inputs)?, form })
    }

    /// Writes what a session first shows.
    pub fn write(self, session: &mut Session) -> Result<()> {
        let state = session.first_state.clone();
        self.out.complete(|out| write_page(session, &state, self.form, out))
    }
}

impl Flags {
    fn read(&self, opened: &OpenRecording, input: &InputFlags) -> Result<Recording> {
        let request = self.stacks.request(opened, input, false, Vec::new())?;
        let name = opened.analysis.name();
        let recording = Recording::of_selection(name, opened.profile(&request)?, &request.selection);
        if recording.profile().sums.is_empty() {
            return Err(opened.no_samples());
        }
        check_stacks(&recording.name, &recording.profile().metadata)?;
        Ok(recording)
    }
}

impl Run for Flags {
    fn run(self, invocation: &Invocation) -> Result<u8> {
        let file = FlameFile::create(&self.output, invocation)?;
        let input = &self.stacks.input;
        let (opened, opened_base) =
            self.stacks.sources(Kept::default(), invocation)?.open_with_base(input, self.diff.as_deref())?;
        let recording = self.read(&opened, input)?;
        let measure = opened.choose_measure(recording.profile(), self.stacks.event.as_deref())?;
        let base = opened_base.as_ref().zip(self.diff.as_ref());
        let base = base.map(|(opened, path)| self.read(opened, &input.with_path(path))).transpose()?;
        let title = match &self.title {
            Some(title) => printable(title).into_owned(),
            None => recorded_command(&recording.profile().metadata).unwrap_or_else(|| opened.analysis.name()),
        };
        let notices = Notice::all_of(std::iter::once(&opened).chain(&opened_base).map(|opened| &opened.analysis));
        let explorer = Explorer::new(recording, base, opened.threads())?;
        let mut session = Session {
            title,
            explorer,
            notices,
            flags: invocation.command_line.words_of(&[&SELECTING[..], &TableFlags::ALL].concat()),
            first_state: State::default(),
        };
        session.first_state.add("event", measure.name);
        file.write(&mut session)?;
        // Freeing millions of names one by one would only delay the exit.
        std::mem::forget(session);
        opened_base.map(OpenRecording::finish).transpose()?;
        opened.finish()
    }
}
