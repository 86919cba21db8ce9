//! `profile`

use super::record::{Defaults, SamplingFlags, Session, StorageFlags};
use super::{Invocation, Run, flame};
use crate::shared::input::InputFlags;
use crate::terminal;
use clap::Parser;
use oxperf_analysis::code;
use oxperf_analysis::query::histogram::{CodeKey, Grouper, Grouping, Key};
use oxperf_analysis::sums::ProfileRequest;
use oxperf_base::{Error, Result};
use oxperf_capture::Notice;
use oxperf_capture::workload::Command;
use oxperf_events::CallGraph;
use oxperf_views::flame::Flame;
use oxperf_views::report::{Column, Figure, Form, GraphStyle, Report, Section};
use std::io::Write;
use std::path::{Path, PathBuf};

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
    /// Do not add the options with which node and java name their compiled code
    #[arg(long)]
    no_jit_options: bool,
}

/// Adds what makes a runtime name its compiled code, and gives what was added.
fn add_jit_options(command: &mut Command) -> Option<&'static [&'static str]> {
    let options: &[&str] = match Path::new(&command.words[0]).file_name()?.to_str()? {
        "node" | "nodejs" => &[
            "--perf-basic-prof",
            "--interpreted-frames-native-stack",
            "--no-logfile-per-isolate",
            "--logfile=/dev/null",
        ],
        "java" => &[
            "-XX:+IgnoreUnrecognizedVMOptions",
            "-XX:+UnlockDiagnosticVMOptions",
            "-XX:+DumpPerfMapAtExit",
            "-XX:+PreserveFramePointer",
        ],
        _ => return None,
    };
    command.words.splice(1..1, options.iter().map(Into::into));
    Some(options)
}

impl Flags {
    fn show(&self, title: String, invocation: &Invocation) -> Result<()> {
        let opened = InputFlags::of(&self.storage.output).open(invocation)?;
        let profile =
            opened.profile(&ProfileRequest { stacks: true, detail: code::FULL_DETAIL, ..ProfileRequest::default() })?;
        oxperf_rewrite::names::add_names(&opened.analysis, &self.storage.output)?;
        let measure = profile.choose_measure(None)?;
        flame::write(
            &Flame { title, profile: (&profile, &measure), base: None, threads: opened.threads() },
            &self.flame,
        )?;

        let keys = vec![Key::Code(CodeKey::Dso), Key::Code(CodeKey::Symbol)];
        // A thread that waits is always in the scheduler, so there it is the callers that tell.
        let first = if self.storage.wall { Figure::Children } else { Figure::Overhead };
        let report = Report {
            columns: [Figure::Overhead, Figure::Children]
                .map(Column::Figure)
                .into_iter()
                .chain(keys.iter().cloned().map(Column::Key))
                .collect(),
            order: vec![Column::Figure(first)],
            grouping: Grouping { keys, children: true, hide_kernel: self.storage.wall, ..Grouping::default() },
            graph: GraphStyle { form: Form::None, ..GraphStyle::default() },
            most_rows: Some(self.top),
            ..Report::default()
        };
        terminal::print(|out| {
            writeln!(out, "\n# {} samples of {}\n#", profile.total(&measure.events).samples, measure.name)?;
            let section = Section { title: measure.name.clone(), sides: vec![measure.events.clone()] };
            report.print_section(
                &Grouper::new(&profile, &report.grouping, opened.threads()),
                &section,
                opened.threads(),
                out,
            )?;
            Ok(writeln!(
                out,
                "\nWrote {} and {}. `oxperf report` shows more.",
                self.storage.output.display(),
                self.flame.display()
            )?)
        })?;
        opened.finish().map(drop)
    }
}

impl Run for Flags {
    fn run(self, invocation: &Invocation) -> Result<u8> {
        self.sampling.target.require("profile")?;
        flame::check_name(&self.flame)?;
        if self.storage.is_piped() || self.storage.output.metadata().is_ok_and(|existing| !existing.is_file()) {
            return Err(Error::new("`profile` reads its recording back, so that must be a regular file")
                .help("name one with `-o FILE`"));
        }
        let defaults = Defaults { call_graph: CallGraph::AUTO, frequency: Some(999), ..Defaults::default() };
        let mut session = Session::new(&self.sampling, &self.storage, defaults, false, invocation)?;
        if let Some(options) = session.command.as_mut().filter(|_| !self.no_jit_options).and_then(add_jit_options) {
            session.voice.tell(Notice::Note(format!("added {}, so that compiled code has names", options.join(" "))));
        }
        let code = session.run()?.exit.map_or(0, |exit| exit.code);
        let title = self.sampling.target.describe().trim_matches('\'').to_owned();
        // A command that was too short to sample has still run, and its status is ours.
        match self.show(title, invocation) {
            Err(error) if error.errno().is_none() => terminal::say("warning", &error.to_string()),
            Err(error) if !error.is_broken_pipe() => return Err(error),
            _ => {}
        }
        Ok(code)
    }
}
