//! What all answers are made from.

use super::labels::{LabelId, Labels};
use super::paths::Member;
use super::query::Query;
use super::recording::{Recording, Side};
use super::shape::{Stack, Stacks};
use crate::profile::{Estimate, Measure, Sum};
use crate::samples::{Sample, ThreadSamples};
use crate::sums::Weight;
use std::ops::Range;

/// The samples that a query has chosen.
pub struct Slice<'a> {
    /// By [`Side`].
    pub recordings: &'a [Recording],
    /// What their steps are called.
    pub labels: &'a Labels,
    /// What was asked.
    pub query: &'a Query,
    /// What is measured in the current recording.
    pub measure: Measure,
    /// By side: all threads' samples in the range, which `report` takes its percentages of.
    pub totals: [Weight; 2],
    /// By side: the samples of the members.
    pub chosen: [Weight; 2],
    /// The sums that have chosen samples, in order.
    pub members: &'a [Member],
    pub(super) threads: usize,
    pub(super) stacks: &'a Stacks,
    pub(super) weights: &'a [Weight],
    pub(super) first_of_base: usize,
}

impl Slice<'_> {
    /// The recording that is looked at.
    pub fn current(&self) -> &Recording {
        &self.recordings[Side::Current as usize]
    }

    /// Whether there is a base.
    pub fn is_comparison(&self) -> bool {
        self.recordings.len() > 1
    }

    /// The recording that a member is of.
    #[inline]
    pub fn side(&self, member: Member) -> Side {
        if member.index() < self.first_of_base { Side::Current } else { Side::Base }
    }

    /// A member's sum, with the weight that it has in the range.
    pub fn sum(&self, member: Member) -> Sum {
        let side = self.side(member) as usize;
        let sum = self.recordings[side].profile().sums[member.index() - side * self.first_of_base];
        Sum { weight: self.weight(member), ..sum }
    }

    /// What those of some members add up to that are of the current recording. `None` unless that is of a heap.
    pub fn estimate(&self, members: &[Member]) -> Option<Estimate> {
        let current = members.iter().filter(|member| self.side(**member) == Side::Current);
        self.current().profile().estimate(&self.measure.events, current.map(|member| self.sum(*member)))
    }

    /// The name of a member's thread.
    #[inline]
    pub fn thread_name(&self, member: Member) -> LabelId {
        self.labels.of(self.stack(member).steps[0])
    }

    #[inline]
    pub(super) fn weight(&self, member: Member) -> Weight {
        self.weights[member.index()]
    }

    #[inline]
    pub(super) fn stack(&self, member: Member) -> Stack<'_> {
        self.stacks.get(member.index())
    }

    /// Brings the stacks and the weights of some sums into the cache, which is quick in their order.
    pub(super) fn fetch(&self, sums: Range<usize>) {
        let sums = sums.start..sums.end.min(self.weights.len());
        let touched = sums.map(|sum| {
            self.weights[sum].period ^ self.stacks.get(sum).steps.first().map_or(0, |step| step.index() as u64)
        });
        std::hint::black_box(touched.fold(0, |all, one| all ^ one));
    }

    /// Those of a thread of the current recording that it has taken while it was a chosen one, since its name may
    /// change.
    pub(super) fn chosen_samples<'t>(&'t self, thread: &'t ThreadSamples) -> impl Iterator<Item = Sample> + Clone + 't {
        let (profile, choice) = (self.current().profile(), &self.query.threads);
        let is_chosen = choice.names.is_empty().then(|| choice.has(thread.pid, thread.tid, &thread.name));
        self.current().table.samples(thread).filter(move |sample| {
            is_chosen.unwrap_or_else(|| {
                let context = profile.context(&profile.sums[sample.sum.index()]);
                choice.has(context.pid, context.tid, &context.comm)
            })
        })
    }

    /// The members that are of the current recording.
    pub(super) fn current_members(&self) -> &[Member] {
        &self.members[..self.members.partition_point(|member| self.side(*member) == Side::Current)]
    }
}
