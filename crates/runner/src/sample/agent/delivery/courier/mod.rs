//! A thread that takes parcels to one destination, in order, and tries again when that may help.

use crate::threads;
use oxperf_analysis::parallel::lock;
use oxperf_base::{ByteSize, Diagnostic, Result};
use oxperf_fleet::health::Deliveries;
use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// What a parcel takes besides its contents.
const OVERHEAD: usize = 256;
/// For a failure that may be the parcel's own, and would then keep all others waiting.
const FEW_ATTEMPTS: u32 = 4;

pub struct Parcel {
    /// Whatever its destination needs: a path, or a query.
    pub address: String,
    pub body: Vec<u8>,
}

impl Parcel {
    fn size(&self) -> usize {
        self.body.len() + OVERHEAD
    }
}

/// Whether another attempt may work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    Never,
    FewTimes,
    UntilDropped,
    /// The same, but no earlier than this.
    After(Duration),
}

pub struct Failure {
    pub why: Diagnostic,
    pub retry: Retry,
}

pub trait Destination: Send + 'static {
    /// What one parcel is, and where it goes: `file for DIR`.
    fn describe(&self, parcels: u64) -> String;

    fn deliver(&mut self, parcel: &Parcel) -> Result<(), Failure>;
}

#[derive(Clone, Copy)]
pub struct Patience {
    /// It doubles with each failure.
    pub first_pause: Duration,
    pub longest_pause: Duration,
    /// Past this the oldest parcels are dropped.
    pub most_bytes: usize,
    /// Past this a parcel is given up, since the failure may be its own.
    pub longest_trying: Duration,
}

/// Another number each time.
pub fn random() -> u64 {
    std::hash::RandomState::new().hash_one(())
}

impl Patience {
    /// Between a half and all of the due length, so that a fleet does not come back all at once.
    fn pause_after(&self, failures: u32) -> Duration {
        let due = self.first_pause.saturating_mul(2u32.saturating_pow(failures - 1)).min(self.longest_pause);
        due.mul_f64(0.5 + (random() % 512) as f64 / 1024.0)
    }
}

#[derive(Default)]
struct State {
    /// The oldest first, without the one that is on its way.
    waiting: VecDeque<Parcel>,
    bytes: usize,
    is_under_way: bool,
    counts: Deliveries,
    last_failure: Option<Diagnostic>,
    has_overflowed: bool,
    /// Whether a newer parcel than that on its way has been dropped, so that it gets no further attempt.
    is_displaced: bool,
    /// From when it is closed: no attempt is repeated later than this.
    deadline: Option<Instant>,
    has_ended: bool,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    patience: Patience,
    /// For one parcel, and for several.
    descriptions: [String; 2],
}

impl Shared {
    /// `None` waits for ever.
    fn wait_while<'a>(
        &self,
        state: MutexGuard<'a, State>,
        until: Option<Instant>,
        condition: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'a, State> {
        let longest = until.map_or(Duration::MAX, |until| until.saturating_duration_since(Instant::now()));
        self.changed.wait_timeout_while(state, longest, condition).unwrap_or_else(PoisonError::into_inner).0
    }

    /// `None` once it is closed and empty.
    fn next_parcel(&self) -> Option<Parcel> {
        let mut state =
            self.wait_while(lock(&self.state), None, |state| state.waiting.is_empty() && state.deadline.is_none());
        let parcel = state.waiting.pop_front()?;
        state.bytes -= parcel.size();
        (state.is_under_way, state.is_displaced) = (true, false);
        Some(parcel)
    }

    /// Says whether there is time for another attempt. Unless it `was_closed` before the last one, closing cuts our own
    /// pause short, but not one that was asked for.
    fn pause(&self, own: Duration, asked: Duration, was_closed: bool) -> bool {
        let start = Instant::now();
        let mut state = lock(&self.state);
        let mut until = start + own.max(asked);
        if !was_closed {
            state = self.wait_while(state, Some(until), |state| state.deadline.is_none());
            until = start + asked;
        }
        let has_time = !was_closed && asked.is_zero() || state.deadline.is_none_or(|deadline| until <= deadline);
        drop(self.wait_while(state, Some(until), |_| has_time));
        has_time
    }

    /// Says whether it has news: the first failure after a success, or one of another kind.
    fn count_failure(&self, why: &Diagnostic) -> bool {
        let mut state = lock(&self.state);
        state.counts.failures += 1;
        state.last_failure.replace(why.clone()).as_ref() != Some(why)
    }

    /// `None` if time has run out, and otherwise whether it has arrived.
    fn carry(&self, parcel: &Parcel, destination: &mut dyn Destination) -> Option<bool> {
        let started = Instant::now();
        let mut failures_since_closing = 0;
        for failures in 1.. {
            let was_closed = lock(&self.state).deadline.is_some();
            failures_since_closing += u32::from(was_closed);
            let Err(Failure { why, retry }) = destination.deliver(parcel) else { return Some(true) };
            let is_too_old = lock(&self.state).is_displaced || started.elapsed() > self.patience.longest_trying;
            if self.count_failure(&why) {
                let fate = if retry == Retry::Never { "is given up" } else { "will be tried again" };
                log::warn!("a {} {fate}: {why}", self.descriptions[0]);
            }
            if retry == Retry::Never || retry == Retry::FewTimes && failures == FEW_ATTEMPTS {
                break;
            }
            let asked = if let Retry::After(length) = retry { length } else { Duration::ZERO };
            let own = self.patience.pause_after(if was_closed { failures_since_closing } else { failures });
            if !self.pause(own, asked, was_closed) {
                return None;
            }
            // Only now, since the pause is owed to the destination.
            if is_too_old {
                break;
            }
        }
        Some(false)
    }

    fn work(&self, destination: &mut dyn Destination) {
        let mut is_troubled = false;
        while let Some(parcel) = self.next_parcel() {
            let failures = lock(&self.state).counts.failures;
            let Some(has_arrived) = self.carry(&parcel, destination) else { break };
            let mut state = lock(&self.state);
            is_troubled |= state.counts.failures > failures;
            state.is_under_way = false;
            state.counts.dropped += u64::from(!has_arrived);
            if has_arrived {
                state.counts.done += 1;
                state.counts.bytes += parcel.body.len() as u64;
                if std::mem::take(&mut is_troubled) {
                    (state.last_failure, state.has_overflowed) = (None, false);
                    drop(state);
                    log::info!("{} arrive again", self.descriptions[1]);
                }
            }
        }
        lock(&self.state).has_ended = true;
        self.changed.notify_all();
    }
}

/// Where its counts can be read.
pub struct Account(Arc<Shared>);

impl Account {
    pub fn now(&self) -> Deliveries {
        let state = lock(&self.0.state);
        Deliveries { waiting: state.waiting.len() as u64 + u64::from(state.is_under_way), ..state.counts.clone() }
    }
}

/// The side that hands parcels over.
pub struct Courier(Arc<Shared>);

impl Courier {
    pub fn start(thread: &str, mut destination: impl Destination, patience: Patience) -> Result<Self> {
        let descriptions = [1, 2].map(|parcels| destination.describe(parcels));
        let shared = Arc::new(Shared { state: Mutex::default(), changed: Condvar::new(), patience, descriptions });
        let of_thread = shared.clone();
        // It is never joined, since a server may keep it waiting.
        threads::spawn(thread, move || of_thread.work(&mut destination))?;
        Ok(Self(shared))
    }

    pub fn account(&self) -> Account {
        Account(self.0.clone())
    }

    /// Returns at once.
    pub fn take(&self, parcel: Parcel) {
        let Shared { state, changed, patience, descriptions } = &*self.0;
        let mut state = lock(state);
        let had_overflowed = state.has_overflowed;
        state.bytes += parcel.size();
        while state.bytes > patience.most_bytes
            && let Some(oldest) = state.waiting.pop_front()
        {
            state.bytes -= oldest.size();
            state.counts.dropped += 1;
            (state.has_overflowed, state.is_displaced) = (true, true);
        }
        state.waiting.push_back(parcel);
        let is_news = state.has_overflowed && !had_overflowed;
        drop(state);
        changed.notify_all();
        if is_news {
            log::warn!(
                "{} of {} are waiting, so the oldest are dropped",
                ByteSize(patience.most_bytes as u64),
                descriptions[1]
            );
        }
    }

    /// No parcel follows. Those that wait are tried at once, and again until the deadline.
    pub fn close(&self, deadline: Instant) {
        lock(&self.0.state).deadline = Some(deadline);
        self.0.changed.notify_all();
    }

    /// For one that is closed. Says what has never arrived, if anything.
    pub fn wait(self, until: Option<Instant>) -> Option<Diagnostic> {
        let mut state = self.0.wait_while(lock(&self.0.state), until, |state| !state.has_ended);
        let left = std::mem::take(&mut state.waiting).len() as u64 + u64::from(std::mem::take(&mut state.is_under_way));
        state.counts.dropped += left;
        let missing = Some(state.counts.dropped).filter(|missing| *missing > 0)?;
        let what = format!("{missing} {} never arrived", self.0.descriptions[usize::from(missing > 1)]);
        Some(match state.last_failure.clone() {
            Some(Diagnostic { cause, cures }) => Diagnostic { cause: format!("{what}: {cause}"), cures },
            None if left > 0 => Diagnostic::without_help(format!("{what}: there was no answer in time")),
            None => Diagnostic::without_help(what),
        })
    }
}

#[cfg(test)]
mod tests;
