//! A row of a report, and where it appears in the sums.

use super::classes::RowKey;
use super::keys::Cell;
use crate::profile::{FrameId, SumId};
use crate::sums::Weight;

/// How much a row counts for, in each of the ways that a report can show.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RowWeights {
    /// Samples in this row's own code.
    pub own: Weight,
    /// Samples with this row anywhere on their stack. The same as `own` without children.
    pub total: Weight,
    /// The part of `own.period` that was in the kernel.
    pub kernel_period: u64,
    /// `own.period`, with each sample divided by the number of threads that were running.
    pub own_latency: f64,
    /// The same for `total.period`.
    pub total_latency: f64,
    /// The most frames below this row.
    pub(super) depth: u16,
}

impl RowWeights {
    /// Takes in the weights of other samples.
    pub fn add(&mut self, other: &Self) {
        self.own += other.own;
        self.total += other.total;
        self.kernel_period = self.kernel_period.saturating_add(other.kernel_period);
        self.own_latency += other.own_latency;
        self.total_latency += other.total_latency;
        self.depth = self.depth.max(other.depth);
    }
}

/// The samples that agree in all keys.
#[derive(Clone, Debug)]
pub struct Row {
    /// To ask for its occurrences with.
    pub key: RowKey,
    /// One for each of the grouping's keys.
    pub cells: Vec<Cell>,
    /// How much they count for.
    pub weights: RowWeights,
    /// One of the frames that it stands for.
    pub frame: FrameId,
}

/// A place where a row appears in a sum.
#[derive(Clone, Copy, Debug)]
pub struct Occurrence {
    /// The sum.
    pub sum: SumId,
    /// The index in the stack, or [`Self::LEAF`].
    pub(super) depth: u16,
}

impl Occurrence {
    /// No stack has a frame with this index.
    pub(super) const LEAF: u16 = u16::MAX;

    /// As the sampled function itself, which makes the whole stack part of a call graph.
    #[inline]
    pub fn as_leaf(sum: SumId) -> Self {
        Self { sum, depth: Self::LEAF }
    }

    /// The index in the stack; `None` for the sampled function itself.
    #[inline]
    pub fn depth(self) -> Option<u16> {
        (self.depth != Self::LEAF).then_some(self.depth)
    }
}
