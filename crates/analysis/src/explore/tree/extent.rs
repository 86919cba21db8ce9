//! How much of a tree is wanted.

use crate::explore::labels::LabelKey;

/// Stands for the way to a node. The page computes the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PathHash(pub u32);

impl PathHash {
    /// Of a child.
    pub fn then(self, key: LabelKey) -> Self {
        Self(self.0.wrapping_mul(16_777_619).wrapping_add(key.0))
    }
}

/// Which nodes a tree is to have.
#[derive(Clone, Copy)]
pub enum Extent<'a> {
    /// What a flame graph can draw: the way to one node, and below it the nodes with a part of its weight.
    Flame {
        /// It is followed as far as it exists. For a thread that is not there, the busiest is taken.
        zoom: &'a [LabelKey],
        /// The part. With `None`, every node.
        least_part: Option<u64>,
    },
    /// What a table can show: the children of the heavy nodes, and of some others.
    Outline {
        /// Those others.
        opened: &'a [PathHash],
    },
}
