//! Runs workers over the batches of a recording.

use crate::feed::{Batch, Feed, Tally};
use crate::module::Module;
use crate::order::Orderer;
use crate::parallel::{self, lock};
use crate::quality::Quality;
use crate::site::Sites;
use crate::sources::Sources;
use crate::stack::Resolver;
use crate::timeline::Timeline;
use crate::unwinder::Unwinder;
use oxperf_base::Result;
use oxperf_format::features::feature;
use oxperf_format::metadata::Metadata;
use oxperf_format::read::Reader;
use oxperf_symbols::Finder;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

/// Is told what is being done, and the share of it that is done.
pub type Progress = Arc<dyn Fn(&'static str, f64) + Send + Sync>;

#[derive(Clone)]
pub struct Options {
    pub threads: usize,
    pub finder: Arc<Finder>,
    /// The most frames of a stack to keep, counted from the innermost.
    pub max_stack: usize,
    /// Whether the recording is being made right now, on this machine.
    pub is_live: bool,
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
            is_live: false,
            progress: None,
        }
    }
}

/// One pass over one recording.
pub struct Analysis {
    pub options: Options,
    pub sites: Arc<Sites>,
    feed: Mutex<Feed>,
    unmapped: [Arc<Module>; 2],
    arch: String,
    quality: Mutex<Quality>,
}

/// Lets workers act in the order of their batches.
struct Turns<C> {
    state: Mutex<(u64, C)>,
    changed: Condvar,
    is_abandoned: AtomicBool,
}

/// Releases the workers that wait for one that has failed or panicked.
struct Abandon<'a, C>(&'a Turns<C>, bool);

impl<C> Drop for Abandon<'_, C> {
    fn drop(&mut self) {
        if self.1 {
            let _turn = lock(&self.0.state);
            self.0.is_abandoned.store(true, Ordering::Relaxed);
            self.0.changed.notify_all();
        }
    }
}

impl Analysis {
    pub fn new(mut reader: Reader, options: Options) -> Self {
        let sources = Arc::new(Sources::new(&mut reader, options.finder.clone(), options.is_live));
        let arch =
            reader.metadata().features.string(feature::ARCH).unwrap_or_else(|| std::env::consts::ARCH.to_owned());
        Self {
            options,
            sites: Arc::default(),
            unmapped: [false, true].map(|is_kernel| Arc::new(Module::unmapped(is_kernel, sources.clone()))),
            feed: Mutex::new(Feed::new(Orderer::new(reader), Timeline::new(sources))),
            arch,
            quality: Mutex::default(),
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

    pub fn keep_file_order(&self) {
        lock(&self.feed).orderer.is_unordered = true;
    }

    pub fn name(&self) -> String {
        lock(&self.feed).orderer.reader.name().to_owned()
    }

    pub fn metadata(&self) -> Arc<Metadata> {
        lock(&self.feed).orderer.reader.metadata().clone()
    }

    pub fn layout(&self) -> Option<oxperf_format::read::Layout> {
        lock(&self.feed).orderer.reader.layout()
    }

    pub fn tally(&self) -> Tally {
        lock(&self.feed).tally.clone()
    }

    /// All that was lost while the recording was made, and in reading it so far.
    pub fn ledger(&self) -> oxperf_base::Ledger {
        self.tally().ledger
    }

    /// Every file that has been mapped so far.
    pub fn modules(&self) -> Vec<Arc<Module>> {
        lock(&self.feed).timeline.modules()
    }

    pub fn unwinder(&self) -> Unwinder {
        Unwinder::new(&self.arch)
    }

    pub fn resolver(&self) -> Resolver {
        Resolver::new(self.sites.clone(), self.unmapped.clone(), self.unwinder(), self.options.max_stack)
    }

    /// Adds what a resolver has seen to [`Self::quality`].
    pub fn retire(&self, resolver: &Resolver) {
        let mut quality = lock(&self.quality);
        quality.unwound.add(resolver.unwound);
        quality.chained.add(resolver.chained);
        quality.unreadable_samples += resolver.unreadable;
    }

    /// Counts frames that were shown, and how many of them had no name.
    pub fn count_frames(&self, total: u64, unnamed: u64) {
        let mut quality = lock(&self.quality);
        quality.frames += total;
        quality.unnamed_frames += unnamed;
    }

    pub fn next_batch(&self) -> Result<Option<Batch>> {
        let mut feed = parallel::spin(|| self.feed.try_lock().ok()).unwrap_or_else(|| lock(&self.feed));
        if let Some((report, share)) = self.options.progress.as_ref().zip(feed.orderer.reader.progress()) {
            report("reading", share);
        }
        feed.next_batch()
    }

    /// Gives each batch to one of the workers, in no order, and returns the workers.
    pub fn run<W: Send>(
        &self,
        start: impl Fn() -> W + Sync,
        work: impl Fn(&mut W, &mut Resolver, &Batch) + Sync,
    ) -> Result<Vec<W>> {
        let workers = parallel::on_each(self.options.threads, |_| {
            let (mut worker, mut resolver) = (start(), self.resolver());
            while let Some(batch) = self.next_batch()? {
                work(&mut worker, &mut resolver, &batch);
            }
            self.retire(&resolver);
            Ok(worker)
        });
        workers.into_iter().collect()
    }

    /// Like [`Self::run`], but after each batch its worker calls `commit`, in the order of the batches.
    pub fn run_in_order<W: Send>(
        &self,
        start: impl Fn() -> W + Sync,
        work: impl Fn(&mut W, &mut Resolver, &Batch) + Sync,
        commit: impl FnMut(&mut W, &Batch) -> Result<()> + Send,
    ) -> Result<Vec<W>> {
        let turns =
            Turns { state: Mutex::new((0, commit)), changed: Condvar::new(), is_abandoned: AtomicBool::new(false) };
        let is_abandoned = || turns.is_abandoned.load(Ordering::Relaxed);
        let workers = parallel::on_each(self.options.threads, |_| {
            let mut abandon = Abandon(&turns, true);
            let (mut worker, mut resolver) = (start(), self.resolver());
            while !is_abandoned()
                && let Some(batch) = self.next_batch()?
            {
                work(&mut worker, &mut resolver, &batch);
                let state = parallel::spin(|| turns.state.try_lock().ok().filter(|state| state.0 == batch.sequence));
                let waited = turns.changed.wait_while(state.unwrap_or_else(|| lock(&turns.state)), |(turn, _)| {
                    *turn != batch.sequence && !is_abandoned()
                });
                let (turn, commit) = &mut *waited.unwrap_or_else(PoisonError::into_inner);
                if !is_abandoned() {
                    commit(&mut worker, &batch)?;
                    *turn += 1;
                    turns.changed.notify_all();
                }
            }
            abandon.1 = false;
            self.retire(&resolver);
            Ok(worker)
        });
        workers.into_iter().collect()
    }

    /// Goes through the batches on this thread, for work that depends on all that came before.
    pub fn run_sequentially(&self, mut work: impl FnMut(&mut Resolver, &Batch) -> Result<()>) -> Result<()> {
        let mut resolver = self.resolver();
        while let Some(batch) = self.next_batch()? {
            work(&mut resolver, &batch)?;
        }
        self.retire(&resolver);
        Ok(())
    }

    /// The times of the first and the last sample, found by reading them all.
    pub fn time_span(&self) -> Result<(u64, u64)> {
        let mut span = (u64::MAX, 0);
        self.run_sequentially(|_, batch| {
            let times = batch
                .items
                .iter()
                .filter_map(|item| batch.observe(item))
                .map(|observation| observation.sample.origin.time.0);
            span = times.fold(span, |(first, last), time| (first.min(time), last.max(time)));
            Ok(())
        })?;
        Ok((span.0.min(span.1), span.1))
    }

    /// What the user should know about all that has been read and named so far.
    pub fn quality(&self) -> Quality {
        let (feed, mut quality) = (lock(&self.feed), lock(&self.quality).clone());
        quality.complete(&feed.orderer.reader, &feed.tally, feed.orderer.unreadable_records, &self.sites.all());
        quality
    }
}
