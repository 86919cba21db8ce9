//! What stretches of one thread add up to, and the long runs of them whose sums are kept.

use crate::profile::{FunctionId, Waiting};
use foldhash::HashMap;
use oxperf_base::{Nanos, Tid};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

/// Some stretches of one thread, added up.
#[derive(Default)]
pub(super) struct Digest {
    /// By the user's own function, and the state.
    pub totals: BTreeMap<(Option<FunctionId>, Option<Waiting>), Nanos>,
    /// The first of the longest single waits: its length, and its place among the thread's stretches.
    pub longest_wait: Option<(Nanos, usize)>,
}

impl Digest {
    pub fn note_wait(&mut self, length: Nanos, place: usize) {
        if self.longest_wait.is_none_or(|(most, _)| length > most) {
            self.longest_wait = Some((length, place));
        }
    }

    pub fn add(&mut self, later: &Self) {
        for (key, length) in &later.totals {
            *self.totals.entry(*key).or_default() += *length;
        }
        if let Some((length, place)) = later.longest_wait {
            self.note_wait(length, place);
        }
    }
}

/// Whole stretches that follow each other.
pub(super) struct Run {
    /// The earliest of any. Stretches are ordered by their ends, and may overlap.
    pub start: Nanos,
    pub digest: Digest,
}

/// A run's thread, and its places among the stretches of that.
type RunKey = (Tid, Range<usize>);

/// The runs that have been asked for.
#[derive(Default)]
pub(super) struct Runs(pub Mutex<HashMap<RunKey, Arc<Run>>>);
