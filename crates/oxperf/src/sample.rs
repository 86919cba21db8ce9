use crate::{Error, Result};
use oxperf_analysis::Options;
use oxperf_base::Machine;
use oxperf_capture::Notice;
use oxperf_capture::record::{Config, OutputFile, Sampler, TICK};
use oxperf_capture::target::Target;
use oxperf_events::{CallGraph, Catalog, Rate};
use oxperf_format::write::Sink;
use oxperf_rewrite::Rewrite;
use oxperf_rewrite::live::RewritingSink;
use oxperf_rewrite::store::Settings;
use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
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
    running: Option<(Sender<()>, JoinHandle<oxperf_base::Result<u64>>)>,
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
        let ((stop, stopped), (start, started), path) = (channel(), channel(), path.as_ref().to_owned());
        let thread = std::thread::Builder::new().spawn(move || self.record(pid, &path, &start, &stopped));
        let mut recorder = Recorder {
            notes: Vec::new(),
            running: Some((
                stop,
                thread.map_err(|error| Error(oxperf_base::Error::io("cannot start a thread", error)))?,
            )),
        };
        match started.recv() {
            Ok(notes) => recorder.notes = notes,
            Err(_) => _ = recorder.stop()?,
        }
        Ok(recorder)
    }

    fn record(
        self,
        pid: u32,
        path: &Path,
        start: &Sender<Vec<String>>,
        stopped: &Receiver<()>,
    ) -> oxperf_base::Result<u64> {
        let catalog = Catalog::new(Machine::running());
        let call_graph = if self.has_stacks { CallGraph::AUTO } else { CallGraph::None };
        let config = Config {
            rate: Some(self.rate),
            call_graph,
            ..Config::new(catalog.parse(&self.events)?, Target::Processes(vec![pid]))
        };
        if config.groups.iter().flat_map(|group| &group.members).any(|spec| spec.probe.is_some()) {
            return Err(oxperf_base::Error::new("the library cannot sample a bare probe")
                .help("define it with `oxperf probe`, and name that event"));
        }
        let mut notes = Vec::new();
        let mut note = |notice| {
            if let Notice::Note(text) | Notice::Warning(text) = notice {
                notes.push(text)
            }
        };
        let (mut sampler, (mut file, destination)) =
            (Sampler::open(&config, &catalog, None, &mut note)?, OutputFile::create(path)?);
        let (settings, rewrite) = (
            Settings { name: path.display().to_string(), ..Settings::default() },
            Rewrite { unwinds: true, joins: true, ..Rewrite::default() },
        );
        let mut sink = Box::new(RewritingSink::create(
            destination,
            &sampler.metadata,
            &settings,
            rewrite,
            Options::default(),
            Box::new(|| {}),
        )?);
        let mut records = Vec::new();
        sampler.start(true, None, &mut records);
        file.publish()?;
        _ = start.send(notes);
        for tick in (0u64..).take_while(|_| stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout)) {
            // The start can have missed a thread that was just being born.
            if matches!(tick, 0 | 2 | 12) {
                sampler.repeat_switches();
            }
            sampler.drain(false, &mut records);
            sink.write_round(&mut records)?;
            records.clear();
        }
        sampler.stop();
        sampler.drain(true, &mut records);
        sampler.account_for_losses(&mut records);
        sink.write(&records)?;
        sink.finish().map(|stored| stored.samples)
    }
}

impl Recorder {
    /// What is done otherwise than was asked, such as sampling `cpu-clock` where there is no `cycles`.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Finishes the file, and gives the number of its samples.
    pub fn finish(mut self) -> Result<u64> {
        self.stop()
    }

    fn stop(&mut self) -> Result<u64> {
        let Some((stop, thread)) = self.running.take() else { return Ok(0) };
        drop(stop);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(Error)
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        _ = self.stop();
    }
}
