use crate::{Error, Result};
use oxperf_base::Pid;
use oxperf_capture::target::Target;
use oxperf_capture::{Host, Notice};
use oxperf_events::{CallGraph, Rate};
use oxperf_runner::sample::SamplingRequest;
use oxperf_runner::sample::record::{RecordRun, RecordSettings};
use oxperf_runner::selection::EventSelection;
use oxperf_runner::{Launch, Owner};
use oxperf_symbols::cache::Cache;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;

/// How to sample a process.
#[derive(Clone, Debug)]
pub struct Sampling {
    events: String,
    rate: Rate,
    has_stacks: bool,
}

/// A recording that is being made, on a thread of its own. Dropping it finishes the file too.
pub struct Recorder {
    notes: Vec<String>,
    running: Option<RecorderThread>,
}

struct RecorderThread {
    /// Shutting it down stops the run. Closing it would not, while a forked child of the caller has it too.
    keep_running: UnixStream,
    thread: JoinHandle<oxperf_base::Result<RecordingSummary>>,
}

/// What a finished recording holds, and what it lacks.
#[derive(Clone, Debug, Default)]
pub struct RecordingSummary {
    samples: u64,
    lost: u64,
    warnings: Vec<String>,
}

/// Keeps the notices that are meant for people.
fn collect_into(texts: &mut Vec<String>) -> impl FnMut(Notice) {
    |notice| {
        if let Notice::Note(diagnostic) | Notice::Warning(diagnostic) = notice {
            texts.push(diagnostic.to_string());
        }
    }
}

impl Sampling {
    /// 999 samples a second, with stacks that need no frame pointers.
    pub fn new(events: &str) -> Self {
        Self { events: events.to_owned(), rate: Rate::Frequency(999), has_stacks: true }
    }

    /// Takes this many samples a second.
    pub fn frequency(self, hertz: u64) -> Self {
        Self { rate: Rate::Frequency(hertz), ..self }
    }

    /// Takes a sample every this many events.
    pub fn period(self, events: u64) -> Self {
        Self { rate: Rate::Period(events), ..self }
    }

    /// Whether samples have stacks.
    pub fn stacks(self, has_stacks: bool) -> Self {
        Self { has_stacks, ..self }
    }

    /// Starts to sample a process and its future children into a `perf.data` file. A file that is there is kept, with
    /// `.old` after its name.
    pub fn start(self, pid: u32, path: impl AsRef<Path>) -> Result<Recorder> {
        let cannot_start = |error| Error(oxperf_base::Error::io("cannot start a thread", error));
        let (stop, keep_running) = UnixStream::pair().map_err(cannot_start)?;
        let launch = Launch { command: None, control: None, owner: Owner::Caller { stop: stop.into() } };
        let (send_notes, notes) = channel();
        let path = path.as_ref().to_owned();
        let record = move || self.record(Pid(pid), path, launch, &send_notes);
        let thread =
            std::thread::Builder::new().name("oxperf-record".to_owned()).spawn(record).map_err(cannot_start)?;

        let mut recorder = Recorder { notes: Vec::new(), running: Some(RecorderThread { keep_running, thread }) };
        match notes.recv() {
            Ok(notes) => recorder.notes = notes,
            // The thread has ended without starting, and this gives its error.
            Err(_) => _ = recorder.stop()?,
        }
        Ok(recorder)
    }

    /// Sends its notes as soon as it is sampling.
    fn record(
        self,
        pid: Pid,
        path: PathBuf,
        launch: Launch,
        send_notes: &Sender<Vec<String>>,
    ) -> oxperf_base::Result<RecordingSummary> {
        let host = Host::running();
        let request = SamplingRequest {
            events: EventSelection::of(&self.events),
            rate: Some(self.rate),
            call_graph: self.has_stacks.then_some(CallGraph::AUTO),
            ..SamplingRequest::new(Target::Processes(vec![pid].into()))
        };
        let settings = RecordSettings::new(path, Cache::from_environment(None)?);
        let mut notes = Vec::new();
        let run =
            RecordRun::start(request.plan(&host.catalog)?, settings, &host, launch, &mut collect_into(&mut notes))?;
        _ = send_notes.send(notes);

        let mut warnings = Vec::new();
        let outcome = run.complete(&mut collect_into(&mut warnings))?;
        Ok(RecordingSummary { samples: outcome.samples, lost: outcome.ledger.lost(), warnings })
    }
}

impl Recorder {
    /// What is done otherwise than was asked, such as sampling `cpu-clock` where there is no `cycles`.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Finishes the file, and gives the number of its samples.
    pub fn finish(self) -> Result<u64> {
        Ok(self.finish_with_summary()?.samples)
    }

    /// Finishes the file, and also says what was lost.
    pub fn finish_with_summary(mut self) -> Result<RecordingSummary> {
        self.stop()
    }

    fn stop(&mut self) -> Result<RecordingSummary> {
        let Some(RecorderThread { keep_running, thread }) = self.running.take() else {
            return Ok(RecordingSummary::default());
        };
        _ = keep_running.shutdown(Shutdown::Both);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(Error)
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        _ = self.stop();
    }
}

impl RecordingSummary {
    /// The number of samples in the file.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// The number of samples and other records that should be there too, and are not.
    pub fn lost(&self) -> u64 {
        self.lost
    }

    /// What `oxperf record` would have said after the start: what was lost or left out, each with its cure.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
