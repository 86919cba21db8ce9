//! `view`

use crate::command::{Invocation, Run};
use crate::shared::input::{InputFlags, ReadingFlags, VerboseFlag};
use crate::shared::opened::OpenRecording;
use crate::shared::server::ServerFlags;
use crate::shared::sources::Sources;
use crate::shared::tables::TableFlags;
use clap::Parser;
use oxperf_analysis::explore::{Explorer, HELD_BYTES, Recording};
use oxperf_analysis::query::table_requirements::check_selection;
use oxperf_analysis::selection::Selection;
use oxperf_base::{Pid, Result, Tid};
use oxperf_fleet::scope::Kept;
use oxperf_viewer::{Notice, Session, State, recorded_command};
use std::path::PathBuf;

/// Explore a recording in the browser: timeline, flame graph, tables and source
#[derive(Parser, Debug)]
pub struct Flags {
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    tables: TableFlags,
    /// Compare with this earlier recording
    #[arg(long, value_name = "BASE")]
    diff: Option<PathBuf>,
    /// Begin with this event, or with `held-bytes` of a heap [default: the first]
    #[arg(short, long, value_name = "EVENT")]
    event: Option<String>,
    /// Begin with these processes chosen
    #[arg(long, value_name = "PID,...", value_delimiter = ',')]
    pid: Vec<Pid>,
    /// Begin with these threads chosen
    #[arg(long, value_name = "TID,...", value_delimiter = ',')]
    tid: Vec<Tid>,
    #[command(flatten)]
    server: ServerFlags,
    #[command(flatten)]
    verbose: VerboseFlag,
}

impl Flags {
    fn load(&self, opened: &OpenRecording) -> Result<Recording> {
        let chosen = Selection { pids: self.pid.clone(), tids: self.tid.clone(), ..Selection::default() };
        check_selection(&chosen, &opened.analysis.metadata())?;
        opened.recording()
    }

    fn first_state(&self, recording: &Recording) -> Result<State> {
        let mut state = State::default();
        match self.event.as_deref() {
            Some(HELD_BYTES) if recording.heap_measure(HELD_BYTES).is_some() => state.add("event", HELD_BYTES),
            Some(name) => state.add("event", recording.profile().choose_measure(Some(name))?.name),
            None => {}
        }
        for pid in &self.pid {
            state.add("pid", pid);
        }
        for tid in &self.tid {
            state.add("tid", tid);
        }
        Ok(state)
    }
}

impl Run for Flags {
    fn run(self, invocation: &Invocation) -> Result<u8> {
        let server = self.server.listen()?;
        let kept = Kept { lines: true, ids: !self.pid.is_empty() || !self.tid.is_empty(), ..Kept::default() };
        let sources = Sources::new(&self.input.reading, &self.tables, kept, invocation)?;
        let (opened, opened_base) = sources.open_with_base(&self.input, self.diff.as_deref())?;
        let recording = self.load(&opened)?;
        let first_state = self.first_state(&recording)?;
        let base = opened_base.as_ref().map(|opened| self.load(opened)).transpose()?;
        let title = recorded_command(&recording.profile().metadata).unwrap_or_else(|| recording.name.clone());
        let notices = Notice::all_of(std::iter::once(&opened).chain(&opened_base).map(|opened| &opened.analysis));
        let explorer = Explorer::new(recording, base, opened.threads())?;
        opened_base.map(OpenRecording::finish).transpose()?;
        opened.finish()?;
        let flags = invocation.command_line.words_of(&[&ReadingFlags::DECISIVE[..], &TableFlags::ALL].concat());
        self.server.serve(server, Session { title, explorer, notices, flags, first_state })?;
        Ok(0)
    }
}
