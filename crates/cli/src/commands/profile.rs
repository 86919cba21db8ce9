//! `profile`

use super::flame::FlameFile;
use super::record::{self, SamplingDefaults, SamplingFlags, StorageFlags};
use crate::command::{Invocation, Run};
use crate::output::unless_reader_left;
use crate::shared::input::InputFlags;
use crate::shared::server::ServerFlags;
use crate::terminal;
use clap::Parser;
use oxperf_analysis::Analysis;
use oxperf_analysis::explore::{Explorer, Recording};
use oxperf_analysis::profile::Profile;
use oxperf_analysis::query::heap::HeapSummary;
use oxperf_analysis::query::wall::WallSummary;
use oxperf_base::{Error, Result};
use oxperf_events::CallGraph;
use oxperf_format::heap::HeapEvent;
use oxperf_rewrite::archive;
use oxperf_runner::Launch;
use oxperf_runner::sample::record::{RecordRun, RecordSettings};
use oxperf_viewer::{Notice, Session, State};
use oxperf_views::heap::HeapReport;
use oxperf_views::hottest::HottestFunctions;
use oxperf_views::wall;
use std::io::Write;
use std::path::PathBuf;

/// Record a command, print its hottest functions, and leave perf.data and flamegraph.html
#[derive(Parser, Debug)]
pub struct Flags {
    #[command(flatten)]
    sampling: SamplingFlags,
    #[command(flatten)]
    storage: StorageFlags,
    /// Where to write the flame graph, as .html or .svg
    #[arg(long, value_name = "FILE", default_value = "flamegraph.html")]
    flame: PathBuf,
    /// Print this many functions
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
    /// Show an interpreter's own native frames too, beside those of its language
    #[arg(long)]
    native: bool,
    /// Then open the recording in the browser, as `oxperf view` does
    #[arg(long)]
    view: bool,
    #[command(flatten)]
    server: ServerFlags,
}

impl Flags {
    /// Gives the command's exit code.
    fn record(&self, invocation: &Invocation) -> Result<u8> {
        let settings = RecordSettings { is_read_back: true, ..self.storage.settings(invocation) };
        if !record::is_regular_file(&settings) {
            return Err(Error::new("`profile` reads its recording back, so that must be a regular file")
                .help("name one with `-o FILE`"));
        }
        let host = self.sampling.events.files.host()?;
        let defaults =
            SamplingDefaults { call_graph: CallGraph::AUTO, frequency: Some(999), ..SamplingDefaults::default() };
        let mut request = self.sampling.request(defaults, host.machine(), invocation)?;
        self.storage.ask_for_waits(false, &mut request)?;
        self.storage.ask_for_heap(&mut request)?;
        let plan = request.plan(&host.catalog)?;

        let notify = &mut terminal::notice_printer(self.storage.quiet);
        let command = self.sampling.target.command();
        Ok(RecordRun::start(plan, settings, &host, Launch::new(command), notify)?.complete(notify)?.exit_code())
    }

    fn print_summary(&self, profile: &Profile, analysis: &Analysis, threads: usize) -> Result<u8> {
        if let Some(summary) = HeapSummary::new(profile) {
            let report = HeapReport { summary: &summary, profile, facts: &analysis.quality().heap, count: self.top };
            return terminal::print(|out| Ok(report.print(out)?));
        }
        let measure = profile.choose_measure(None)?;
        terminal::print(|out| {
            if measure.is_wall_clock {
                Ok(wall::print(&WallSummary::new(profile, &measure.events), profile, self.top, out)?)
            } else {
                HottestFunctions { count: self.top, threads }.print(profile, &measure, out)
            }
        })
    }

    /// The table comes first, since it needs no room on a disk. With `--view`, the output is the address alone.
    fn show(&self, flame_file: FlameFile, invocation: &Invocation) -> Result<Session> {
        let path = &self.storage.output;
        let mut input = InputFlags::of(path);
        input.reading.native = self.native;
        let opened = input.open(invocation)?;
        let request = archive::request_for_names().with_margins(&opened.analysis.metadata());
        let recording = match self.view {
            true => opened.recording()?,
            false => Recording::of_profile(opened.analysis.name(), opened.profile(&request)?),
        };
        let threads = opened.threads();
        let printed =
            if self.view { Ok(0) } else { self.print_summary(recording.profile(), &opened.analysis, threads) };
        let named = archive::add_names(&opened.analysis, path);
        let mut first_state = State::default();
        if recording.profile().measures().iter().any(|measure| measure.heap == Some(HeapEvent::PeakBytes)) {
            first_state.add("event", HeapEvent::PeakBytes.name());
        }
        let mut session = Session {
            title: self.sampling.target.describe().trim_matches('\'').to_owned(),
            explorer: Explorer::new(recording, None, threads)?,
            notices: Notice::all_of(std::iter::once(&opened.analysis)),
            flags: invocation.command_line.words_of(&["--native"]),
            first_state,
        };
        flame_file.write(&mut session)?;
        named?;
        unless_reader_left(printed)?;
        let (path, flame) = (path.display(), self.flame.display());
        if !self.view {
            let last_words = format!("\nWrote {path} and {flame}. `oxperf view` and `oxperf report` show more.");
            unless_reader_left(terminal::print(|out| Ok(writeln!(out, "{last_words}")?)))?;
        }
        opened.finish()?;
        Ok(session)
    }
}

impl Run for Flags {
    fn run(self, invocation: &Invocation) -> Result<u8> {
        self.sampling.target.require("profile")?;
        if self.flame == self.storage.output {
            return Err(Error::new("the flame graph would destroy the recording, which has the same name")
                .help("name another file with `--flame FILE`"));
        }
        if !self.view && (self.server.port.is_some() || self.server.no_open) {
            return Err(Error::new("`--port` and `--no-open` are for the viewer").help("add `--view`"));
        }
        let flame_file = FlameFile::create(&self.flame, invocation)?;
        let server = self.view.then(|| self.server.listen()).transpose()?;
        let exit_code = self.record(invocation)?;
        // A command that was too short to sample has still run, and its status is ours.
        match (self.show(flame_file, invocation), server) {
            (Ok(session), Some(server)) => self.server.serve(server, session)?,
            (Err(error), _) if error.errno().is_none() => terminal::say("warning", &error.to_string()),
            (Err(error), _) if !error.is_broken_pipe() => return Err(error.with_exit_code(exit_code.max(1))),
            _ => {}
        }
        Ok(exit_code)
    }
}
