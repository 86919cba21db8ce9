//! A profile that is renewed at intervals.

use super::run::{Foreground, Pace, RefreshFlag, run_live};
use crate::Launch;
use crate::sample::SamplingPlan;
use crate::sample::drain::SamplingRun;
use oxperf_analysis::Analysis;
use oxperf_analysis::profile::{self, Profile};
use oxperf_analysis::sums::{Collector, ProfileRequest};
use oxperf_base::Result;
use oxperf_capture::wait::{Driver, Wakeup};
use oxperf_capture::{Host, Notify};
use oxperf_symbols::cache::Cache;
use std::ops::ControlFlow;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

const LONGEST_TICK: Duration = Duration::from_millis(250);

/// What to sum, and how often to show it.
pub struct TopSettings {
    /// What the profiles have.
    pub request: ProfileRequest,
    /// Between profiles.
    pub interval: Duration,
    /// Whether the first comes at once, however empty.
    pub starts_at_once: bool,
    /// Whether each has only the samples since the last. Otherwise older ones fade.
    pub forgets: bool,
    /// Where copies of files are.
    pub cache: Option<Cache>,
}

/// Where the profiles go. It is called on the thread that drains the rings. The defaults suit a screen without keys.
pub trait ProfileScreen {
    /// Is called when the run has started. Gives the descriptor that keys come from, if any.
    fn open(&mut self) -> Result<Option<OwnedFd>> {
        Ok(None)
    }

    /// Shows the latest profile.
    fn show(&mut self, profile: Profile) -> Result<()>;

    /// There are keys to read. Says whether the run goes on.
    fn read_keys(&mut self) -> Result<ControlFlow<()>> {
        Ok(ControlFlow::Continue(()))
    }

    /// The terminal has another size.
    fn redraw(&mut self) -> Result<()> {
        Ok(())
    }

    /// Gives the terminal back, before the run has anything to say.
    fn close(&mut self) {}

    /// Gets the last profile, after all else.
    fn show_last(&mut self, _profile: Profile) -> Result<()> {
        Ok(())
    }
}

/// A `top` whose events are open.
pub struct TopRun(SamplingRun);

impl TopRun {
    /// Opens the events, but starts nothing.
    pub fn open(plan: SamplingPlan, host: &Host, launch: Launch, notify: Notify) -> Result<Self> {
        SamplingRun::open(plan, host, launch, notify).map(Self)
    }

    /// Whether the samples will have stacks.
    pub fn has_stacks(&self) -> bool {
        profile::records_stacks(&self.0.rings.metadata)
    }

    /// Runs to the end, and gives the command's exit code.
    pub fn show(self, settings: &TopSettings, screen: &mut dyn ProfileScreen, notify: Notify) -> Result<u8> {
        let pace = Pace { tick: (settings.interval / 4).min(LONGEST_TICK), refresh: Some(settings.interval) };
        let (sender, profiles) = channel();
        let analyse = move |analysis: &Analysis, refresh: &RefreshFlag| collect(analysis, settings, refresh, &sender);
        let mut foreground = TopForeground { screen, profiles };
        let outcome = run_live(self.0, pace, settings.cache.clone(), analyse, &mut foreground, notify)?;
        screen.show_last(outcome.result)?;
        Ok(outcome.exit_code)
    }
}

/// Sends a profile whenever one is wanted, and gives the last.
fn collect(
    analysis: &Analysis,
    settings: &TopSettings,
    refresh: &RefreshFlag,
    profiles: &Sender<Profile>,
) -> Result<Profile> {
    if settings.starts_at_once {
        refresh.raise();
    }
    let mut collector = Collector::default();
    analysis.run_sequentially(|resolver, batch| {
        collector.add_batch(&settings.request, resolver, batch);
        if refresh.take() {
            _ = profiles.send(Profile::from_collectors(analysis, &settings.request, vec![collector.clone()])?);
            if settings.forgets {
                collector = Collector::default();
            } else {
                collector.decay();
            }
        }
        Ok(())
    })?;
    Profile::from_collectors(analysis, &settings.request, vec![collector])
}

struct TopForeground<'a> {
    screen: &'a mut dyn ProfileScreen,
    profiles: Receiver<Profile>,
}

impl Foreground for TopForeground<'_> {
    fn begin(&mut self, driver: &mut Driver) -> Result<()> {
        if let Some(keyboard) = self.screen.open()? {
            driver.watch(Arc::new(keyboard))?;
        }
        Ok(())
    }

    fn after_wakeup(&mut self, wakeup: &Wakeup) -> Result<ControlFlow<()>> {
        if let Some(latest) = self.profiles.try_iter().last() {
            self.screen.show(latest)?;
        }
        match wakeup {
            Wakeup::Ready(_) => return self.screen.read_keys(),
            Wakeup::Resized => self.screen.redraw()?,
            _ => {}
        }
        Ok(ControlFlow::Continue(()))
    }

    fn end(&mut self) {
        self.screen.close();
    }
}
