//! A tree as a list.

use crate::explore::labels::LabelId;
use std::ops::Range;

/// The periods that one part of the members has at a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// As the caller has numbered it.
    pub part: u32,
    /// Of the stacks that go through it.
    pub total: u64,
    /// Of those whose samples are its function's own.
    pub own: u64,
    /// Of those that go no further.
    pub ending: u64,
}

/// A function, as it was reached in one way.
#[derive(Clone, Debug)]
pub struct Node {
    /// Its place in the tree, which is before this one's. The root is its own parent.
    pub parent: usize,
    /// The root's means nothing.
    pub label: LabelId,
    /// Its place in the tree's tallies.
    pub tallies: Range<usize>,
}

/// Each node is followed by all that is below it, and children are in the order of their labels.
#[derive(Debug, Default)]
pub struct Tree {
    /// The root is the first.
    pub nodes: Vec<Node>,
    /// Those of all nodes.
    pub tallies: Vec<Tally>,
    /// Whether nothing is left out.
    pub is_whole: bool,
}

impl Tree {
    /// Those of a node, in the order of their parts.
    pub fn tallies_of(&self, node: &Node) -> &[Tally] {
        &self.tallies[node.tallies.clone()]
    }

    /// Of a node, in all parts.
    pub(super) fn period(&self, node: &Node) -> u64 {
        self.tallies_of(node).iter().fold(0, |sum, tally| sum.saturating_add(tally.total))
    }

    /// Leaves out the nodes under a period, and brings the rest from the order in which they grew into the one above.
    pub(super) fn settle(mut self, least: u64) -> Self {
        let mut kept: Vec<usize> =
            (1..self.nodes.len()).filter(|node| self.period(&self.nodes[*node]) >= least).collect();
        self.is_whole &= kept.len() + 1 == self.nodes.len();
        kept.sort_unstable_by_key(|node| (self.nodes[*node].parent, self.nodes[*node].label));
        let mut children = vec![&kept[..0]; self.nodes.len()];
        for siblings in kept.chunk_by(|a, b| self.nodes[*a].parent == self.nodes[*b].parent) {
            children[self.nodes[siblings[0]].parent] = siblings;
        }
        let mut nodes = Vec::with_capacity(kept.len() + 1);
        let mut pending = vec![(0, 0)];
        while let Some((node, parent)) = pending.pop() {
            pending.extend(children[node].iter().rev().map(|child| (*child, nodes.len())));
            nodes.push(Node { parent, ..self.nodes[node].clone() });
        }
        Self { nodes, ..self }
    }
}
