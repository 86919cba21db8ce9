//! Runs workers over the batches of a recording, and keeps the account of what they could not do.

mod diagnosis;
mod frame_counts;
mod quality;
mod span;
mod text;
mod turns;
mod warnings;
mod writing;

pub use diagnosis::{Yield, heap_warning, heap_warnings, language_warnings, why_no_allocations};
pub use frame_counts::FrameCounts;
pub use quality::Quality;
pub use text::{BatchPrinter, TextView, Walk};

use crate::code::{MarkedFrames, Module, NameSources};
use crate::feed::{Batch, EventSwitch, Feed, Step, Tally};
use crate::listed::{self, ListedStacks};
use crate::order::Orderer;
use crate::parallel::{self, lock};
use crate::source::Source;
use crate::stacks::{Resolver, Sites, StackForm, UnmappedModules, Unwinder};
use crate::timeline::Timeline;
use diagnosis::{NameEvidence, missed_stacks_note};
use oxperf_base::{Ledger, Loss, Nanos, Result};
use oxperf_fleet::input::Input;
use oxperf_format::features::feature;
use oxperf_format::metadata::Metadata;
use oxperf_format::read::{Layout, Reader};
use oxperf_format::record::Record;
use oxperf_format::sideband::Sideband;
use oxperf_symbols::Finder;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use turns::Turns;

/// Is told what is being done, and the share of it that is done.
pub type Progress = Arc<dyn Fn(&'static str, f64) + Send + Sync>;

/// How to read a recording, whatever is asked of it.
#[derive(Clone)]
pub struct Options {
    /// How many workers there are. No result depends on it.
    pub threads: usize,
    /// Where to look for the recorded files.
    pub finder: Arc<Finder>,
    /// The most frames of a stack to keep, counted from the innermost.
    pub max_stack: usize,
    /// Whether stacks keep the native frames of an interpreter beside those of its language.
    pub keeps_plumbing: bool,
    /// Whether stacks start with the branches that led to their sample.
    pub has_branch_history: bool,
    /// Whether the recording is being made right now, on this machine.
    pub is_live: bool,
    /// For a progress bar.
    pub progress: Option<Progress>,
}

impl Default for Options {
    fn default() -> Self {
        // Past this the one thread that reads cannot keep the others busy.
        const MOST_THREADS: usize = 16;
        Self {
            threads: std::thread::available_parallelism().map_or(1, |count| count.get().min(MOST_THREADS)),
            finder: Arc::new(Finder::from_environment()),
            max_stack: usize::MAX,
            keeps_plumbing: false,
            has_branch_history: false,
            is_live: false,
            progress: None,
        }
    }
}

/// One pass over one recording.
pub struct Analysis {
    /// What it was made with.
    pub options: Options,
    /// The places in code that its workers have come across.
    pub sites: Arc<Sites>,
    /// For a table, which then stands in for all records.
    pub(crate) listed: Option<ListedStacks>,
    feed: Mutex<Feed>,
    unmapped: UnmappedModules,
    marked_frames: Arc<MarkedFrames>,
    arch: String,
    /// The ledgers of the resolvers that have been retired.
    stack_ledger: Mutex<Ledger>,
    /// Whether any of them has followed a callchain. Until then, how the stacks ended is of no concern.
    has_resolved_stacks: AtomicBool,
    shown_frames: Mutex<FrameCounts>,
}

impl Analysis {
    /// Reads no records yet.
    pub fn new(mut reader: Reader, options: Options) -> Self {
        let sources = Arc::new(NameSources::new(&mut reader, options.finder.clone(), options.is_live));
        let arch =
            reader.metadata().features.string(feature::ARCH).unwrap_or_else(|| std::env::consts::ARCH.to_owned());
        let timeline = Timeline::new(sources.clone());
        Self {
            options,
            sites: Arc::default(),
            listed: None,
            unmapped: UnmappedModules::new(&sources),
            marked_frames: timeline.marked_frames.clone(),
            feed: Mutex::new(Feed::new(Orderer::new(Source::new(reader)), timeline)),
            arch,
            stack_ledger: Mutex::default(),
            has_resolved_stacks: AtomicBool::new(false),
            shown_frames: Mutex::default(),
        }
    }

    /// For a table that has been read. Only a [`crate::profile::Profile`] can be made of it. `name` is for messages.
    pub fn of_table(input: Input, name: &str, options: Options) -> Result<Self> {
        let input = input.with_whole_weights(name)?;
        let reader = Reader::without_records(listed::describe(&input.contents)?, name);
        let analysis = Self::new(reader, options);
        let sources = lock(&analysis.feed).timeline.sources();
        Ok(Self { listed: Some(ListedStacks { input, sources }), ..analysis })
    }

    /// For a run that this one takes over from an earlier analysis, whose counters go on counting.
    pub fn go_on_from(&self, earlier: &Self) {
        lock(&self.feed).go_on_from(&mut lock(&earlier.feed));
    }

    /// Takes in records that describe marks, for a caller that makes callchains with them itself.
    pub fn describe_marks(&self, records: &[u8]) {
        let metadata = self.metadata();
        for record in Record::split(records) {
            if let Some(mark @ Sideband::LanguageFrame { .. }) = Sideband::parse(record) {
                lock(&self.feed).timeline.apply(mark, record, Nanos::ZERO, &metadata);
            }
        }
    }

    /// Makes batches hold every record, not only samples.
    pub fn keep_all_records(&self) {
        lock(&self.feed).keeps_all_records = true;
    }

    /// Leaves samples as they were written: groups are not split up, and deferred callchains are not merged.
    pub fn keep_samples_verbatim(&self) {
        lock(&self.feed).is_verbatim = true;
    }

    /// Leaves out of batches the samples that come while a switch is off.
    pub fn switch_by(&self, switch: EventSwitch) {
        lock(&self.feed).switch = Some(switch);
    }

    /// What messages call the recording.
    pub fn name(&self) -> String {
        lock(&self.feed).reader().name().to_owned()
    }

    /// The recording's header. That of a pipe can grow as it is read.
    pub fn metadata(&self) -> Arc<Metadata> {
        lock(&self.feed).reader().metadata().clone()
    }

    /// Where the parts of its file are; `None` for a pipe.
    pub fn layout(&self) -> Option<Layout> {
        lock(&self.feed).reader().layout()
    }

    /// The records that have been read so far.
    pub fn tally(&self) -> Tally {
        lock(&self.feed).tally.clone()
    }

    /// All that was lost while the recording was made, and in reading it so far. Stacks count once their resolver is
    /// retired.
    pub fn ledger(&self) -> Ledger {
        let mut ledger = lock(&self.feed).ledger();
        ledger.add(&lock(&self.stack_ledger));
        ledger.enter(Loss::CountedByEvent, self.listed.as_ref().map_or(0, |listed| listed.input.contents.table.lost));
        let features = &self.metadata().features;
        if self.has_resolved_stacks.load(Ordering::Relaxed)
            && let Some(counts) = features.unwinding()
        {
            ledger.unwound.add(counts);
            ledger.flaws.add(&features.stack_flaws().unwrap_or_default());
        }
        ledger.languages.add(&features.language_gaps().unwrap_or_default());
        ledger
    }

    /// The stacks that the recorder unwound read like chains of frame pointers, but it knew better how they ended.
    fn is_unwound_by_recorder(&self) -> bool {
        self.metadata().features.has(feature::UNWINDING)
    }

    /// What the user should know about all that has been read and named so far.
    pub fn quality(&self) -> Quality {
        let ledger = self.ledger();
        let is_unwound_by_recorder = self.is_unwound_by_recorder();
        let shown = lock(&self.shown_frames);
        let (names, missed_stacks) = (NameEvidence::new(&shown, &self.sites.all()), missed_stacks_note(&shown));
        drop(shown);
        let mut quality = Quality::new(&lock(&self.feed), ledger, is_unwound_by_recorder, names, missed_stacks);
        if let Some(listed) = &self.listed {
            quality.add_table(&listed.input);
        }
        quality
    }

    /// Every file that has been mapped so far.
    pub fn modules(&self) -> Vec<Arc<Module>> {
        lock(&self.feed).timeline.modules()
    }

    /// An unwinder for the recorded machine.
    pub fn unwinder(&self) -> Unwinder {
        Unwinder::new(&self.arch)
    }

    /// A resolver for a caller that takes batches itself, and in the end calls [`Self::retire`].
    pub fn resolver(&self) -> Resolver {
        self.resolver_judging(!self.is_unwound_by_recorder())
    }

    pub(crate) fn resolver_judging(&self, judges_chains: bool) -> Resolver {
        let Options { max_stack, keeps_plumbing, has_branch_history, .. } = self.options;
        let form = StackForm { max_stack, keeps_plumbing, has_branch_history };
        let (sites, unmapped) = (self.sites.clone(), self.unmapped.clone());
        Resolver::new(sites, unmapped, self.marked_frames.clone(), self.unwinder(), judges_chains, form)
    }

    /// Moves what a resolver has counted into the ledger.
    pub fn retire(&self, resolver: &mut Resolver) {
        lock(&self.stack_ledger).add(&std::mem::take(&mut resolver.ledger));
        self.has_resolved_stacks.fetch_or(resolver.has_met_chains, Ordering::Relaxed);
    }

    /// Counts frames that were shown, for [`Self::quality`].
    pub fn count_frames(&self, counts: &FrameCounts) {
        lock(&self.shown_frames).add(counts);
    }

    /// The next records in time order, or `None` at the end.
    pub fn next_batch(&self) -> Result<Option<Batch>> {
        let mut block = None;
        loop {
            let mut feed = parallel::spin(|| self.feed.try_lock().ok()).unwrap_or_else(|| lock(&self.feed));
            if let Some(block) = block.take() {
                feed.orderer.source.deliver(block);
            }
            if let Some(report) = &self.options.progress
                && let Some(share) = feed.reader().progress()
            {
                report("reading", share);
            }
            let step = feed.step()?;
            drop(feed);
            match step {
                Step::Work(batch) => return Ok(Some(batch)),
                Step::Read(request) => block = Some(request.read()),
                Step::End => return Ok(None),
            }
        }
    }

    /// Gives each batch to one of the workers, in no order, and returns the workers.
    pub fn run<W: Send>(
        &self,
        start: impl Fn() -> W + Sync,
        work: impl Fn(&mut W, &mut Resolver, &Batch) + Sync,
    ) -> Result<Vec<W>> {
        let run_worker = || {
            let mut worker = start();
            self.run_sequentially(|resolver, batch| {
                work(&mut worker, resolver, batch);
                Ok(())
            })?;
            Ok(worker)
        };
        parallel::on_each(self.options.threads, run_worker).into_iter().collect()
    }

    /// Like [`Self::run`], but after each batch its worker calls `commit`, in the order of the batches.
    /// After a failure or a panic, no later batch is committed.
    pub fn run_in_order<W: Send>(
        &self,
        start: impl Fn() -> W + Sync,
        work: impl Fn(&mut W, &mut Resolver, &Batch) + Sync,
        commit: impl FnMut(&mut W, &Batch) -> Result<()> + Send,
    ) -> Result<Vec<W>> {
        let turns = Turns::new(commit);
        let run_worker = || {
            let mut worker = start();
            let mut resolver = self.resolver();
            while !turns.is_abandoned()
                && let Some(batch) = self.next_batch()?
            {
                work(&mut worker, &mut resolver, &batch);
                turns.take(batch.sequence, |commit| commit(&mut worker, &batch))?;
            }
            self.retire(&mut resolver);
            Ok(worker)
        };
        parallel::on_each(self.options.threads, || turns.abandon_on_failure(run_worker)).into_iter().collect()
    }

    /// Goes through the batches on this thread, for work that depends on all that came before.
    pub fn run_sequentially(&self, mut work: impl FnMut(&mut Resolver, &Batch) -> Result<()>) -> Result<()> {
        let mut resolver = self.resolver();
        while let Some(batch) = self.next_batch()? {
            work(&mut resolver, &batch)?;
        }
        self.retire(&mut resolver);
        Ok(())
    }

    /// Reads the recording only for its tally and its ledger.
    pub fn read_to_end(&self) -> Result<()> {
        self.run_sequentially(|_, _| Ok(()))
    }
}

#[cfg(test)]
mod tests;
