//! `profile`

use super::flame::FlameFile;
use super::record::{self, SamplingDefaults, SamplingFlags, StorageFlags};
use crate::command::{Invocation, Run};
use crate::output::unless_reader_left;
use crate::shared::input::InputFlags;
use crate::terminal;
use clap::Parser;
use oxperf_analysis::query::wall::WallSummary;
use oxperf_base::{Error, Result};
use oxperf_events::CallGraph;
use oxperf_rewrite::archive;
use oxperf_runner::Launch;
use oxperf_runner::sample::record::RecordRun;
use oxperf_views::flame::Flame;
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
}

impl Flags {
    /// Gives the command's exit code.
    fn record(&self, invocation: &Invocation) -> Result<u8> {
        let settings = self.storage.settings(invocation);
        if !record::is_regular_file(&settings) {
            return Err(Error::new("`profile` reads its recording back, so that must be a regular file")
                .help("name one with `-o FILE`"));
        }
        let host = self.sampling.events.files.host()?;
        let defaults =
            SamplingDefaults { call_graph: CallGraph::AUTO, frequency: Some(999), ..SamplingDefaults::default() };
        let mut request = self.sampling.request(defaults, host.machine(), invocation)?;
        self.storage.ask_for_waits(false, &mut request)?;
        let plan = request.plan(&host.catalog)?;

        let notify = &mut terminal::notice_printer(self.storage.quiet);
        let command = self.sampling.target.command();
        Ok(RecordRun::start(plan, settings, &host, Launch::new(command), notify)?.complete(notify)?.exit_code())
    }

    /// The table comes first, since it needs no room on a disk.
    fn show(&self, flame_file: FlameFile, invocation: &Invocation) -> Result<()> {
        let recording = &self.storage.output;
        let mut input = InputFlags::of(recording);
        input.reading.native = self.native;
        let opened = input.open(invocation)?;
        let profile = opened.profile(&archive::request_for_names())?;
        let measure = profile.choose_measure(None)?;
        let threads = opened.threads();
        let printed = terminal::print(|out| {
            if measure.is_wall_clock {
                Ok(wall::print(&WallSummary::new(&profile, &measure.events), &profile, self.top, out)?)
            } else {
                HottestFunctions { count: self.top, threads }.print(&profile, &measure, out)
            }
        });
        let named = archive::add_names(&opened.analysis, recording);
        let title = self.sampling.target.describe().trim_matches('\'').to_owned();
        flame_file.write(&Flame { title, profile: (&profile, &measure), base: None, threads })?;
        named?;
        unless_reader_left(printed)?;
        unless_reader_left(terminal::print(|out| {
            Ok(writeln!(
                out,
                "\nWrote {} and {}. `oxperf report` shows more.",
                recording.display(),
                self.flame.display()
            )?)
        }))?;
        opened.finish()?;
        Ok(())
    }
}

impl Run for Flags {
    fn run(self, invocation: &Invocation) -> Result<u8> {
        self.sampling.target.require("profile")?;
        if self.flame == self.storage.output {
            return Err(Error::new("the flame graph would destroy the recording, which has the same name")
                .help("name another file with `--flame FILE`"));
        }
        let flame_file = FlameFile::create(&self.flame, invocation)?;
        let exit_code = self.record(invocation)?;
        // A command that was too short to sample has still run, and its status is ours.
        match self.show(flame_file, invocation) {
            Err(error) if error.errno().is_none() => terminal::say("warning", &error.to_string()),
            Err(error) if !error.is_broken_pipe() => return Err(error.with_exit_code(exit_code.max(1))),
            _ => {}
        }
        Ok(exit_code)
    }
}
