//! The sink that hands records to a thread which analyses them.

use crate::sample::drain::{OpenEvents, SamplingRun, Sink};
use crate::sample::handover::{BacklogLimits, Closed, Handover};
use crate::sample::losses;
use crate::threads;
use oxperf_analysis::engine::language_warnings;
use oxperf_analysis::feed::EventSwitch;
use oxperf_analysis::{Analysis, Options};
use oxperf_base::{Ledger, Result};
use oxperf_capture::wait::{Driver, TimerId, Wakeup};
use oxperf_capture::{Notice, Notify};
use oxperf_rewrite::{Runtimes, describe_unwound, unwind_live};
use oxperf_symbols::Finder;
use oxperf_symbols::cache::Cache;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Tells the thread that analyses when a result is wanted.
#[derive(Default)]
pub struct RefreshFlag(AtomicBool);

impl RefreshFlag {
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Says whether a result is wanted, and lowers the flag.
    pub fn take(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}

/// What a live view does on the thread that drains the rings, which must be quick. The defaults do nothing.
pub trait Foreground {
    /// Is called once the run has started.
    fn begin(&mut self, _driver: &mut Driver) -> Result<()> {
        Ok(())
    }

    /// Is told of every wakeup. Says whether the run goes on.
    fn after_wakeup(&mut self, _wakeup: &Wakeup) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// Is called when the run is over, before any notice is given and the command is waited for.
    fn end(&mut self) -> Result<()> {
        Ok(())
    }
}

/// For a view that does all its work on the thread that analyses.
pub struct NoForeground;

impl Foreground for NoForeground {}

/// How often things happen in a live run.
#[derive(Clone, Copy)]
pub struct Pace {
    /// Between drains, however empty the rings are. The analysis gets a batch at each.
    pub tick: Duration,
    /// Between the times that the [`RefreshFlag`] is raised.
    pub refresh: Option<Duration>,
}

/// How a live run ended.
pub struct LiveOutcome<T> {
    /// What the analysis came to.
    pub result: T,
    /// The status of the command, or success.
    pub exit_code: u8,
}

struct LiveSink<'a> {
    handover: Handover,
    /// Whether the analysis has ended, which ends the run.
    is_closed: bool,
    refresh: &'a RefreshFlag,
    refresh_timer: Option<TimerId>,
    foreground: &'a mut dyn Foreground,
}

impl Sink for LiveSink<'_> {
    fn write(&mut self, records: &[u8]) -> Result<()> {
        self.is_closed |= self.handover.write(records).is_err();
        Ok(())
    }

    fn write_round(&mut self, records: &mut Vec<u8>) -> Result<()> {
        self.is_closed |= self.handover.write_round(records).is_err();
        Ok(())
    }

    fn after_wakeup(&mut self, wakeup: &Wakeup, _: &mut OpenEvents, _: Notify) -> Result<ControlFlow<()>> {
        if self.is_closed {
            return Ok(ControlFlow::Break(()));
        }
        if matches!(wakeup, Wakeup::Timer(timer) if Some(*timer) == self.refresh_timer) {
            self.refresh.raise();
        }
        Ok(self.foreground.after_wakeup(wakeup))
    }
}

impl LiveSink<'_> {
    /// Takes all records of a run, and then ends the recording for the analysis. Gives the exit code.
    fn feed(mut self, run: &mut SamplingRun, pace: Pace, notify: Notify) -> Result<u8> {
        if let Some(interval) = pace.refresh {
            self.refresh_timer = Some(run.driver.every(interval)?);
        }
        self.foreground.begin(&mut run.driver)?;
        // The screen is not ours meanwhile.
        let mut held_back = Vec::new();
        let hold_back = &mut |notice| held_back.push(notice);
        let drained = run.drain_until_over(pace.tick, &mut self, hold_back);
        let stopped = drained.and_then(|()| run.stop(&mut self, hold_back));
        let ended = self.foreground.end();
        for notice in held_back {
            notify(notice);
        }
        let mut ledger = stopped?;
        ended?;
        ledger.add(&self.handover.close());
        if let Some(warning) = losses::stack_warning(&ledger) {
            notify(Notice::Warning(warning));
        }
        Ok(run.driver.finish().map_or(0, |exit| exit.code))
    }
}

/// How the records of a live run are read.
#[derive(Default)]
pub struct Reading {
    /// Where names are.
    pub finder: Finder,
    /// Whether stacks keep the native frames of an interpreter.
    pub keeps_plumbing: bool,
    /// The most frames of a stack to keep.
    pub max_stack: Option<usize>,
    /// Whether stacks start with the branches that led to their sample.
    pub has_branch_history: bool,
    /// Leaves out the samples that come while it is off.
    pub switch: Option<EventSwitch>,
}

impl Reading {
    /// As usual, with copies of files in a cache.
    pub fn with(cache: Option<Cache>) -> Self {
        Self::with_finder(Finder { cache, ..Finder::from_environment() })
    }

    /// As usual, with names from wherever a finder looks.
    pub fn with_finder(finder: Finder) -> Self {
        Self { finder, ..Self::default() }
    }
}

/// The frames of languages are added on a thread of their own, which then ends the recording for the analysis.
fn unwind_into(snapshots: &Analysis, runtimes: Arc<dyn Runtimes>, mut unwound: Handover) -> Result<Ledger> {
    unwind_live(snapshots, runtimes, |records| match unwound.write_round(records) {
        Ok(()) => ControlFlow::Continue(()),
        Err(Closed) => ControlFlow::Break(()),
    })
}

/// Runs to the end. `analyse` has a thread of its own, and the run ends if it does.
pub fn run_live<T: Send>(
    mut run: SamplingRun,
    pace: Pace,
    Reading { finder, keeps_plumbing, max_stack, has_branch_history, switch }: Reading,
    analyse: impl FnOnce(&Analysis, &RefreshFlag) -> Result<T> + Send,
    foreground: &mut dyn Foreground,
    notify: Notify,
) -> Result<LiveOutcome<T>> {
    let limits = BacklogLimits::default();
    let cache = finder.cache.clone();
    let mut unwinding = None;
    let (handover, mut analysis) = match run.events.runtimes() {
        Some(runtimes) => {
            let (handover, of_snapshots) = Handover::new(&run.events.metadata, cache, limits);
            let (unwound, of_unwound) = Handover::with_finder(&describe_unwound(&run.events.metadata), finder, limits);
            unwinding = Some(threads::spawn("oxperf-unwind", move || unwind_into(&of_snapshots, runtimes, unwound))?);
            (handover, of_unwound)
        }
        None => Handover::with_finder(&run.events.metadata, finder, limits),
    };
    let max_stack = max_stack.unwrap_or(usize::MAX);
    analysis.options = Options { keeps_plumbing, max_stack, has_branch_history, ..analysis.options };
    if let Some(switch) = switch {
        analysis.switch_by(switch);
    }
    analysis.keep_all_records();
    let refresh = &RefreshFlag::default();
    let mut sink = LiveSink { handover, is_closed: false, refresh, refresh_timer: None, foreground };
    run.start(&mut sink, notify)?;
    std::thread::scope(|scope| {
        // The thread owns the analysis, so that the handover closes when it ends.
        let builder = threads::with_large_stack("oxperf-analyse");
        let thread = builder.spawn_scoped(scope, move || analyse(&analysis, refresh)).map_err(threads::cannot_start)?;
        let exit_code = sink.feed(&mut run, pace, notify)?;
        let result = threads::join_scoped(thread)?;
        if let Some(thread) = unwinding {
            for warning in language_warnings(&threads::join(thread)?.languages) {
                notify(Notice::Warning(warning));
            }
        }
        Ok(LiveOutcome { result, exit_code })
    })
}
