//! A sum, and what tells it from others.

use super::dimension::Value;
use crate::index::index_type;
use oxperf_base::{Pid, Tid};
use oxperf_format::metadata::EventIndex;
use std::ops::{AddAssign, Range};
use std::sync::Arc;

/// How much some samples count for. It saturates, since periods come from a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    /// How many they are.
    pub samples: u64,
    /// The events that they stand for, or whatever else the profile weighs by.
    pub period: u64,
}

impl AddAssign for Weight {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.period = self.period.saturating_add(other.period);
    }
}

impl std::iter::Sum for Weight {
    #[inline]
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        let mut total = Self::default();
        for weight in weights {
            total += weight;
        }
        total
    }
}

index_type! {
    /// A context of one collector or profile.
    ContextId
}

/// All about a sample that is not its stack. Equal contexts may appear more than once.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ContextOf<Code> {
    /// The process.
    pub pid: Pid,
    /// The thread.
    pub tid: Tid,
    /// The thread's name at the time.
    pub comm: Arc<str>,
    /// Higher for a later name.
    pub comm_serial: u64,
    /// One for each of the profile's dimensions.
    pub values: Box<[Value<Code>]>,
}

/// Samples that agree in everything. Equal sums may appear more than once, and their order means nothing.
#[derive(Clone, Copy, Debug)]
pub struct SumOf<Code> {
    /// How much they count for.
    pub weight: Weight,
    /// Their thread, and their values of the dimensions.
    pub context: ContextId,
    /// The sampled instruction. As a frame, it is that of the function that has a symbol.
    pub leaf: Code,
    pub(crate) stack_start: u32,
    pub(crate) stack_length: u16,
    /// What was sampled.
    pub event: EventIndex,
}

impl<Code> SumOf<Code> {
    /// Where its stack is among all.
    #[inline]
    pub(crate) fn stack_range(&self) -> Range<usize> {
        self.stack_start as usize..self.stack_start as usize + usize::from(self.stack_length)
    }

    #[inline]
    pub(crate) fn stack_or_leaf<'a>(&'a self, stacks: &'a [Code]) -> &'a [Code] {
        if self.stack_length == 0 { std::slice::from_ref(&self.leaf) } else { &stacks[self.stack_range()] }
    }
}

/// Sums with the contexts and the stacks that they refer to.
#[derive(Clone, Default)]
pub(crate) struct SumsOf<Code> {
    pub contexts: Vec<ContextOf<Code>>,
    pub sums: Vec<SumOf<Code>>,
    /// One after another, each with its innermost frame first.
    pub stacks: Vec<Code>,
}
