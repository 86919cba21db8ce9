//! Looks into each newly mapped file for a runtime. It keeps the lookouts alert while a process has an interpreter,
//! and asks .NET to name its code.

use super::LiveRuntimes;
use super::interpreters::InterpreterFile;
use super::posting::Posting;
use crate::threads;
use foldhash::{HashMap, HashSet};
use oxperf_analysis::timeline::is_generated_code;
use oxperf_base::proc::paths_to_mapped_file;
use oxperf_base::{Machine, Nanos, Pid, Result};
use oxperf_capture::sample::Lookout;
use oxperf_format::metadata::Metadata;
use oxperf_format::record::{Record, kind, misc};
use oxperf_format::sample::Sample;
use oxperf_format::sideband::{Mmap, PROT_EXEC, Sideband};
use oxperf_runtimes::dotnet::Requests;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;

/// Past this many, all are forgotten, and looked into again when they are next mapped.
const MOST_FILES: usize = 4096;

/// The scout's thread, as the one that drains sees it.
pub struct Scout {
    pub runtimes: Arc<LiveRuntimes>,
    metadata: Metadata,
    /// With the thread. Both are `None` once it has ended.
    rounds: Option<Sender<Vec<u8>>>,
    thread: Option<JoinHandle<()>>,
    is_over: Arc<AtomicBool>,
}

impl Scout {
    pub fn start(lookouts: Vec<Lookout>, metadata: &Metadata, machine: &Machine, may_ask: bool) -> Result<Self> {
        let runtimes = Arc::new(LiveRuntimes::new(machine));
        let is_over = Arc::new(AtomicBool::new(false));
        let (rounds, unread) = channel::<Vec<u8>>();
        let mut scouting = Scouting {
            runtimes: runtimes.clone(),
            lookouts: lookouts.into_iter().map(Arc::new).collect(),
            threads: Vec::new(),
            holds_interpreter: HashMap::default(),
            interpreting: HashSet::default(),
            dotnet: may_ask.then(Requests::default),
        };
        let is_over_for_thread = is_over.clone();
        let thread = threads::spawn("oxperf-scout", move || {
            for round in unread {
                let records = Record::split(&round).take_while(|_| !is_over_for_thread.load(Ordering::Relaxed));
                for sideband in records.filter_map(Sideband::parse) {
                    scouting.follow(&sideband);
                }
                scouting.runtimes.rounds_scouted.fetch_add(1, Ordering::Release);
            }
            scouting.dismiss_lookouts();
        })?;
        Ok(Self { runtimes, metadata: metadata.clone(), rounds: Some(rounds), thread: Some(thread), is_over })
    }

    /// Passes on those of some records that tell of processes and their code, in the order of their times.
    pub fn follow(&self, records: &[u8]) {
        let is_telling = |record: &Record| {
            matches!(record.kind, kind::MMAP | kind::MMAP2 | kind::COMM | kind::FORK | kind::EXIT)
                && record.mode() != misc::KERNEL
        };
        let mut telling: Vec<Record> = Record::split(records).filter(is_telling).collect();
        telling.sort_by_cached_key(|record| {
            self.metadata.identify(*record).map_or(Nanos::ZERO, |(_, origin)| origin.time)
        });
        if let Some(rounds) = self.rounds.as_ref().filter(|_| !telling.is_empty()) {
            self.runtimes.rounds_told.fetch_add(1, Ordering::Release);
            _ = rounds.send(telling.iter().flat_map(|record| record.bytes).copied().collect());
        }
    }
}

impl Drop for Scout {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
        self.rounds = None;
        if let Some(thread) = self.thread.take() {
            _ = thread.join();
        }
    }
}

struct Scouting {
    runtimes: Arc<LiveRuntimes>,
    lookouts: Vec<Arc<Lookout>>,
    /// Those of the lookouts, from the first interpreter on.
    threads: Vec<JoinHandle<()>>,
    /// By [`Mmap::file_key`].
    holds_interpreter: HashMap<Vec<u8>, bool>,
    /// The processes that have had one, and have not ended.
    interpreting: HashSet<Pid>,
    /// `None` if no runtime may be asked for anything. They are withdrawn when the scout ends.
    dotnet: Option<Requests>,
}

impl Scouting {
    fn follow(&mut self, sideband: &Sideband) {
        if let (Sideband::Mmap(mmap), Some(requests)) = (sideband, &mut self.dotnet) {
            requests.note_mapping(&self.runtimes.machine.proc, mmap.pid, mmap.path);
        }
        let was_alert = !self.interpreting.is_empty();
        match *sideband {
            Sideband::Mmap(mmap) if self.is_of_interpreter(&mmap) => {
                self.runtimes.interpreters.expect_at(mmap.path);
                self.runtimes.interpreters.forget(mmap.pid);
                self.runtimes.interpreters_mapped.fetch_add(1, Ordering::Release);
                self.interpreting.insert(mmap.pid);
            }
            Sideband::Comm { pid, is_exec: true, .. } => self.runtimes.interpreters.forget(pid),
            Sideband::Fork(child) if self.interpreting.contains(&child.parent_pid) => {
                _ = self.interpreting.insert(child.pid)
            }
            Sideband::Exit(task) if task.tid == task.pid.main_thread() => {
                self.runtimes.interpreters.forget(task.pid);
                self.interpreting.remove(&task.pid);
            }
            _ => {}
        }
        if was_alert == self.interpreting.is_empty() {
            self.set_alert(!was_alert);
        }
    }

    fn is_of_interpreter(&mut self, mmap: &Mmap) -> bool {
        if mmap.protection & PROT_EXEC == 0 || !mmap.path.starts_with(b"/") || is_generated_code(mmap) {
            return false;
        }
        if let Some(known) = self.holds_interpreter.get(&mmap.file_key()) {
            return *known;
        }
        let addresses = mmap.start..mmap.start.end_of(mmap.length);
        let paths = paths_to_mapped_file(&self.runtimes.machine.proc, mmap.pid, &addresses, mmap.path);
        let Ok(file) = InterpreterFile::recognise(&paths) else { return false };
        if self.holds_interpreter.len() == MOST_FILES {
            self.holds_interpreter.clear();
        }
        *self.holds_interpreter.entry(mmap.file_key()).or_insert(file.is_some())
    }

    fn set_alert(&mut self, is_alert: bool) {
        for lookout in &self.lookouts {
            lookout.set_alert(is_alert);
        }
        for lookout in &self.lookouts[self.threads.len()..] {
            let (lookout, runtimes) = (lookout.clone(), self.runtimes.clone());
            let mut posting = Posting::default();
            let look = move |sample: &Sample| {
                runtimes.look(sample, &mut posting);
                posting.post()
            };
            match threads::spawn("oxperf-lookout", move || lookout.keep_watch(look)) {
                Ok(thread) => self.threads.push(thread),
                Err(error) => return log::warn!("the frames of interpreters are not read on every CPU: {error}"),
            }
        }
    }

    fn dismiss_lookouts(self) {
        for lookout in &self.lookouts {
            lookout.dismiss();
        }
        for thread in self.threads {
            threads::join(thread);
        }
    }
}
