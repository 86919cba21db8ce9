//! The frames that a view has shown, each as often as it was sampled.

use crate::stacks::SiteId;
use oxperf_base::Nanos;

/// How often one place without a name was shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Showings {
    /// As the innermost frame.
    pub leaves: u64,
    /// As any other.
    pub callers: u64,
}

impl std::ops::AddAssign for Showings {
    fn add_assign(&mut self, other: Self) {
        self.leaves = self.leaves.saturating_add(other.leaves);
        self.callers = self.callers.saturating_add(other.callers);
    }
}

impl Showings {
    pub fn total(self) -> u64 {
        self.leaves.saturating_add(self.callers)
    }
}

/// The evidence for what is said of names that are missing or in doubt.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FrameCounts {
    pub(super) all: Showings,
    /// By site.
    unnamed: Vec<Showings>,
    /// By site. Only the views that sum their samples count these.
    named_leaves: Vec<u64>,
    /// What the samples of clocks and waits stand for, in those views too.
    pub(super) time: Nanos,
    /// The part of that whose stacks were missed.
    pub(super) time_without_stack: Nanos,
}

impl FrameCounts {
    /// Counts a stack that stands for so many samples.
    #[inline]
    pub fn add_stack(&mut self, depth: usize, samples: u64) {
        if let Some(callers) = (depth as u64).checked_sub(1) {
            self.all += Showings { leaves: samples, callers: samples.saturating_mul(callers) };
        }
    }

    /// Notes that a frame of such a stack has no name. `depth` counts from the innermost.
    #[inline]
    pub fn add_unnamed(&mut self, site: SiteId, depth: usize, samples: u64) {
        if self.unnamed.len() <= site.index() {
            self.unnamed.resize(site.index() + 1, Showings::default());
        }
        let showings = &mut self.unnamed[site.index()];
        *if depth == 0 { &mut showings.leaves } else { &mut showings.callers } += samples;
    }

    /// Notes that the sampled instruction of such a stack has a name.
    #[inline]
    pub(crate) fn add_named_leaf(&mut self, site: SiteId, samples: u64) {
        if self.named_leaves.len() <= site.index() {
            self.named_leaves.resize(site.index() + 1, 0);
        }
        self.named_leaves[site.index()] = self.named_leaves[site.index()].saturating_add(samples);
    }

    /// Counts the time that some samples stand for.
    #[inline]
    pub(crate) fn add_time(&mut self, time: Nanos, lacks_stack: bool) {
        self.time += time;
        if lacks_stack {
            self.time_without_stack += time;
        }
    }

    /// Takes in the counts of another worker.
    pub fn add(&mut self, other: &Self) {
        self.all += other.all;
        self.time += other.time;
        self.time_without_stack += other.time_without_stack;
        self.unnamed.resize(self.unnamed.len().max(other.unnamed.len()), Showings::default());
        for (known, more) in self.unnamed.iter_mut().zip(&other.unnamed) {
            *known += *more;
        }
        for (index, samples) in other.named_leaves.iter().enumerate() {
            self.add_named_leaf(SiteId::at(index), *samples);
        }
    }

    pub(super) fn named_leaves_at(&self, site: SiteId) -> u64 {
        self.named_leaves.get(site.index()).copied().unwrap_or_default()
    }

    pub(super) fn of(&self, site: SiteId) -> Showings {
        self.unnamed.get(site.index()).copied().unwrap_or_default()
    }
}
