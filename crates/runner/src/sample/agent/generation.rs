//! Keeps memory flat by starting afresh every few minutes.
//!
//! An analysis only ever learns more: files, addresses, cgroups, functions of languages. So each lasts for one
//! *generation*, and the next starts from a new look at the processes. That also lets go of deleted files, and mends
//! what lost records have left wrong. Generations have nothing to do with intervals.

use super::settings::AgentSettings;
use crate::sample::drain::OpenEvents;
use crate::sample::handover::{BacklogLimits, Handover};
use crate::sample::held_file::HeldFile;
use crate::sample::live_memory::LiveMemory;
use crate::threads;
use oxperf_analysis::Analysis;
use oxperf_analysis::timeline::{is_generated_code, is_jitdump};
use oxperf_base::proc::paths_to_mapped_file;
use oxperf_base::{Machine, Result};
use oxperf_capture::sample::Survey;
use oxperf_format::metadata::Metadata;
use oxperf_format::record::{Record, kind, misc};
use oxperf_format::sideband::{PROT_EXEC, Sideband};
use oxperf_rewrite::{Rewrite, Runtimes, StackEnds};
use oxperf_symbols::cache::Cache;
use oxperf_symbols::{Finder, HeldFiles};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Reading the files anew costs about a tenth of a second for the kernel, and as much for each large program.
const LONGEST_LIFE: Duration = Duration::from_secs(300);
/// Even for one whose analysis would like to end.
const SHORTEST_LIFE: Duration = Duration::from_secs(30);
/// Beside those that it began with.
const MOST_NEW_FILES: usize = 256;
/// Each is one of the 65,530 mappings that a process may have. Others are looked for when they are sampled.
const MOST_FILES: usize = 16 << 10;

/// How each generation is made.
#[derive(Clone)]
pub struct Recipe {
    metadata: Metadata,
    machine: Machine,
    runtimes: Option<Arc<dyn Runtimes>>,
    cache: Option<Cache>,
    keeps_plumbing: bool,
    joins_stacks: bool,
}

impl Recipe {
    pub fn new(settings: &AgentSettings, events: &OpenEvents, machine: &Machine) -> Self {
        Self {
            metadata: events.metadata.clone(),
            machine: machine.clone(),
            runtimes: events.runtimes(),
            cache: settings.cache.clone(),
            keeps_plumbing: settings.keeps_plumbing,
            joins_stacks: settings.joins_stacks,
        }
    }

    /// Some seconds of snapshots at the usual rate.
    fn backlog_limits(&self) -> BacklogLimits {
        let with_snapshots = (24 + self.machine.online_cpus().len()) << 20;
        BacklogLimits { with_snapshots, with_samples: with_snapshots + (8 << 20) }
    }
}

/// A generation as the thread that analyses has it.
pub struct Work {
    pub analysis: Analysis,
    pub unwinding: Rewrite,
    pub held: Arc<HeldFiles>,
    /// To be set when it has grown large, or has missed records.
    pub is_worn: Arc<AtomicBool>,
}

/// A generation as the thread that drains has it.
pub struct Generation {
    pub handover: Handover,
    pub stack_ends: StackEnds,
    machine: Machine,
    held: Arc<HeldFiles>,
    files_at_start: usize,
    started: Instant,
    is_worn: Arc<AtomicBool>,
}

impl Generation {
    pub fn new(recipe: &Recipe) -> (Self, Work) {
        let held = Arc::new(HeldFiles::default());
        let finder = Finder { cache: recipe.cache.clone(), held: Some(held.clone()), ..Finder::from_environment() };
        let (handover, mut analysis) = Handover::with_finder(&recipe.metadata, finder, recipe.backlog_limits());
        analysis.options.keeps_plumbing = recipe.keeps_plumbing;
        analysis.keep_all_records();
        let unwinding = Rewrite {
            unwinds: true,
            joins: recipe.joins_stacks,
            memory: Some(Arc::new(LiveMemory(recipe.machine.clone()))),
            runtimes: recipe.runtimes.clone(),
            ..Rewrite::default()
        };
        let generation = Self {
            handover,
            stack_ends: unwinding.stack_ends.clone(),
            machine: recipe.machine.clone(),
            held,
            files_at_start: 0,
            started: Instant::now(),
            is_worn: Arc::default(),
        };
        let (held, is_worn) = (generation.held.clone(), generation.is_worn.clone());
        (generation, Work { analysis, unwinding, held, is_worn })
    }

    /// Opens the files that some records map, while their processes can still show them.
    pub fn hold_files(&self, records: &[u8]) {
        for record in Record::split(records).filter(|record| record.mode() != misc::KERNEL) {
            let Some(Sideband::Mmap(mmap)) = Sideband::parse(record) else { continue };
            let is_of_binary = mmap.protection & PROT_EXEC != 0 && mmap.path.starts_with(b"/");
            if !is_of_binary || is_generated_code(&mmap) || is_jitdump(mmap.path) {
                continue;
            }
            let key = mmap.file_key();
            if self.held.has(&key) || self.held.count() >= MOST_FILES {
                continue;
            }
            let addresses = mmap.start..mmap.start.end_of(mmap.length);
            let paths = paths_to_mapped_file(&self.machine.proc, mmap.pid, &addresses, mmap.path);
            if let Some(file) = HeldFile::open(&mmap, paths, &self.machine)
                && let Some(binary) = file.read_unchanged(mmap.path)
            {
                self.held.add(key, &binary, file.debug_file.as_ref());
            }
        }
    }

    /// To be called once it has been told of all that exists.
    pub fn begin(&mut self) {
        self.files_at_start = self.held.count();
        self.started = Instant::now();
    }

    pub fn is_due(&self) -> bool {
        let life = if self.is_worn.load(Ordering::Relaxed) { SHORTEST_LIFE } else { LONGEST_LIFE };
        self.started.elapsed() >= life || self.held.count() > self.files_at_start + MOST_NEW_FILES
    }
}

/// The next generation, while a thread of its own looks at the processes. Samples still go to the last one.
pub struct Successor {
    thread: JoinHandle<(Generation, Work)>,
    /// All that has changed since before the look began. Whatever that has missed, or seen half done, is in these.
    changes: Vec<u8>,
}

impl Successor {
    pub fn start(recipe: Recipe, survey: Survey) -> Result<Self> {
        let thread = threads::spawn("oxperf-survey", move || {
            let (mut generation, work) = Generation::new(&recipe);
            let mut records = Vec::new();
            survey.take(&mut records);
            generation.hold_files(&records);
            // The other end is right here.
            _ = generation.handover.write(&records);
            (generation, work)
        })?;
        Ok(Self { thread, changes: Vec::new() })
    }

    pub fn follow(&mut self, records: &[u8]) {
        let is_change = |record: &Record| {
            use kind::{CGROUP, COMM, EXIT, FORK, KSYMBOL, MMAP, MMAP2};
            matches!(record.kind, MMAP | MMAP2 | COMM | FORK | EXIT | KSYMBOL | CGROUP)
        };
        for record in Record::split(records).filter(is_change) {
            self.changes.extend_from_slice(record.bytes);
        }
    }

    pub fn is_ready(&self) -> bool {
        self.thread.is_finished()
    }

    /// One that is up to date, and can take the next round.
    pub fn take_over(self) -> (Generation, Work) {
        let (mut generation, work) = threads::join(self.thread);
        generation.hold_files(&self.changes);
        _ = generation.handover.write(&self.changes);
        generation.begin();
        (generation, work)
    }
}
