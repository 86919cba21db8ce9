//! Lets workers act one at a time, in the order of their batches.

use crate::parallel::{self, lock};
use oxperf_base::Result;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};

/// A value that each batch's worker gets once, after the worker of the batch before.
pub(super) struct Turns<T> {
    shared: Mutex<T>,
    has_changed: Condvar,
    /// The batch whose turn it is. Both this and the next are set only while `shared` is locked, so that no worker can
    /// begin to wait and miss it.
    current: AtomicU64,
    is_abandoned: AtomicBool,
}

impl<T> Turns<T> {
    pub fn new(shared: T) -> Self {
        Self {
            shared: Mutex::new(shared),
            has_changed: Condvar::new(),
            current: AtomicU64::new(0),
            is_abandoned: AtomicBool::new(false),
        }
    }

    /// How many turns come before that of a batch that has not had its own.
    pub fn until(&self, sequence: u64) -> u64 {
        sequence - self.current.load(Ordering::Relaxed)
    }

    /// Whether a worker has failed, so that its turn will never pass.
    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Ordering::Relaxed)
    }

    /// Waits for a batch's turn, acts, and passes the turn on. It does nothing once the turns are abandoned.
    pub fn take(&self, sequence: u64, act: impl FnOnce(&mut T) -> Result<()>) -> Result<()> {
        // The turn mostly comes sooner than a sleeping thread could be woken.
        let spun = parallel::spin(|| (self.until(sequence) == 0).then(|| self.shared.try_lock().ok())?);
        let shared = spun.unwrap_or_else(|| lock(&self.shared));
        let must_wait = |_: &mut T| self.until(sequence) > 0 && !self.is_abandoned();
        let mut shared = self.has_changed.wait_while(shared, must_wait).unwrap_or_else(PoisonError::into_inner);
        // A panic in another turn poisons the lock, which ends the wait before the turns are marked as abandoned.
        if self.until(sequence) == 0 && !self.is_abandoned() {
            act(&mut shared)?;
            self.current.store(sequence + 1, Ordering::Relaxed);
            self.has_changed.notify_all();
        }
        Ok(())
    }

    /// Runs one worker. If that fails or panics, the others stop waiting for it.
    pub fn abandon_on_failure<R>(&self, worker: impl FnOnce() -> Result<R>) -> Result<R> {
        let mut guard = AbandonOnDrop { turns: self, is_armed: true };
        let result = worker();
        guard.is_armed = result.is_err();
        result
    }
}

/// A guard, since only those run during a panic.
struct AbandonOnDrop<'a, T> {
    turns: &'a Turns<T>,
    is_armed: bool,
}

impl<T> Drop for AbandonOnDrop<'_, T> {
    fn drop(&mut self) {
        if self.is_armed {
            let _locked = lock(&self.turns.shared);
            self.turns.is_abandoned.store(true, Ordering::Relaxed);
            self.turns.has_changed.notify_all();
        }
    }
}
