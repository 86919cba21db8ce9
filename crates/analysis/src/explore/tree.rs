//! The heaviest part of a call tree. The figures of every node that it has are exact, whatever is left out.

use super::explorer::Slice;
use super::labels::{LabelId, LabelKey};
use super::paths::{Direction, Member, Path};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;

/// An outline has the children of the nodes with this part of the whole, or more. The page opens the same ones.
const PART_THAT_IS_OPEN: u64 = 5;
/// An outline has only the heaviest children of a node.
const MOST_CHILDREN: usize = 2000;

/// Stands for the way to a node. The page computes the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PathHash(pub u32);

impl PathHash {
    /// Of a child.
    pub fn then(self, key: LabelKey) -> Self {
        Self(self.0.wrapping_mul(16_777_619).wrapping_add(key.0))
    }
}

/// How much of a tree is wanted.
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
    /// Its place in the tree's tallies. A node without any has its parent's totals, and nothing of its own.
    pub tallies: Range<usize>,
}

/// The children of a node are in the order of their labels.
#[derive(Debug, Default)]
pub struct Tree {
    /// The root is the first.
    pub nodes: Vec<Node>,
    /// Those of all nodes.
    pub tallies: Vec<Tally>,
    /// Whether nothing is left out.
    pub is_whole: bool,
}

/// A node whose children are not yet known.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Bud {
    period: u64,
    node: Reverse<usize>,
    depth: usize,
    hash: u32,
    members: Vec<Member>,
}

struct Grower<'a, F> {
    slice: &'a Slice<'a>,
    direction: Direction,
    part_of: F,
    tree: Tree,
    buds: BinaryHeap<Bud>,
    /// By label: how many of a bud's members go on to it, and their period. All zero between buds.
    onward: Vec<(u32, u64)>,
}

impl<F: Fn(Member) -> u32> Grower<'_, F> {
    #[inline]
    fn path(&self, member: Member) -> Path<'_> {
        Path::new(self.slice.stack(member), self.direction)
    }

    #[inline]
    fn label(&self, member: Member, depth: usize) -> Option<LabelId> {
        self.path(member).step(depth).map(|step| self.slice.labels.of(step))
    }

    fn add_node(&mut self, parent: usize, label: LabelId, depth: usize, members: &[Member]) -> usize {
        let mut by_part = BTreeMap::<u32, Tally>::new();
        for alike in members.chunk_by(|a, b| (self.part_of)(*a) == (self.part_of)(*b)) {
            let part = (self.part_of)(alike[0]);
            let mut tally = by_part.get(&part).copied().unwrap_or(Tally { part, ..Tally::default() });
            for member in alike {
                let (path, period) = (self.path(*member), self.slice.weight(*member).period);
                tally.total = tally.total.saturating_add(period);
                tally.own = tally.own.saturating_add(if depth > 0 && path.own_length == depth { period } else { 0 });
                tally.ending = tally.ending.saturating_add(if path.length() == depth { period } else { 0 });
            }
            by_part.insert(part, tally);
        }
        let first = self.tree.tallies.len();
        self.tree.tallies.extend(by_part.into_values());
        self.tree.nodes.push(Node { parent, label, tallies: first..self.tree.tallies.len() });
        self.tree.nodes.len() - 1
    }

    /// How many further steps all members take together, with none of them ending or having its own samples there.
    fn shared_steps(&self, Bud { depth, members, .. }: &Bud) -> usize {
        let first = self.path(members[0]);
        let mut end = usize::MAX;
        for member in members {
            let path = self.path(*member);
            end = end.min(if path.own_length > *depth { path.own_length } else { path.length() } - 1);
            let label = |path: &Path, taken| path.step(taken).map(|step| self.slice.labels.of(step));
            end = (*depth..end).find(|taken| label(&path, *taken) != label(&first, *taken)).unwrap_or(end);
            if end <= *depth {
                return 0;
            }
        }
        end - depth
    }

    /// Adds the nodes of those steps in one pass over the members, however deep a recursion is.
    fn follow_shared_steps(&mut self, bud: &mut Bud) {
        for _ in 0..self.shared_steps(bud) {
            let label = self.label(bud.members[0], bud.depth).unwrap_or_default();
            self.tree.nodes.push(Node { parent: bud.node.0, label, tallies: 0..0 });
            bud.node = Reverse(self.tree.nodes.len() - 1);
            bud.hash = PathHash(bud.hash).then(self.slice.labels.get(label).key).0;
            bud.depth += 1;
        }
    }

    /// Adds the children that `choose` leaves of all, which it gets with their periods.
    fn branch(&mut self, bud: &Bud, choose: impl FnOnce(&mut Vec<(LabelId, u64)>)) -> Vec<Bud> {
        let next: Vec<Option<LabelId>> = bud.members.iter().map(|member| self.label(*member, bud.depth)).collect();
        let mut met = Vec::new();
        for (label, member) in next.iter().zip(&bud.members) {
            let Some(label) = label else { continue };
            let (count, period) = &mut self.onward[label.index()];
            if *count == 0 {
                met.push(*label);
            }
            *count += 1;
            *period = period.saturating_add(self.slice.weight(*member).period);
        }
        let mut chosen: Vec<(LabelId, u64)> = met.iter().map(|label| (*label, self.onward[label.index()].1)).collect();
        choose(&mut chosen);
        chosen.sort_unstable();
        self.tree.is_whole &= chosen.len() == met.len();

        let mut groups: Vec<Vec<Member>> =
            chosen.iter().map(|(label, _)| Vec::with_capacity(self.onward[label.index()].0 as usize)).collect();
        for label in met {
            self.onward[label.index()] = (0, 0);
        }
        // While members are dealt out, the count of a chosen label is one more than the place of its group.
        for ((label, _), number) in chosen.iter().zip(1..) {
            self.onward[label.index()].0 = number;
        }
        for (label, member) in next.iter().zip(&bud.members) {
            if let Some(number @ 1..) = label.map(|label| self.onward[label.index()].0) {
                groups[number as usize - 1].push(*member);
            }
        }
        let mut children = Vec::new();
        for ((label, period), members) in chosen.into_iter().zip(groups) {
            self.onward[label.index()].0 = 0;
            let node = Reverse(self.add_node(bud.node.0, label, bud.depth + 1, &members));
            let hash = PathHash(bud.hash).then(self.slice.labels.get(label).key).0;
            children.push(Bud { period, node, depth: bud.depth + 1, hash, members });
        }
        children
    }

    fn follow_zoom(&mut self, mut bud: Bud, zoom: &[LabelKey]) -> Bud {
        for key in zoom {
            let wanted = self.slice.labels.find(*key);
            let is_any_thread = bud.depth == 0 && self.direction == Direction::FromThreads;
            let mut children = self.branch(&bud, |children| {
                let busiest = children.iter().copied().max_by_key(|(label, period)| (*period, Reverse(*label)));
                children.retain(|(label, _)| Some(*label) == wanted);
                if children.is_empty() && is_any_thread {
                    children.extend(busiest);
                }
            });
            let Some(child) = children.pop() else { break };
            bud = child;
        }
        bud
    }

    /// The heaviest buds grow first, so that it is the light ones which the limit leaves out.
    fn grow(mut self, root: Bud, extent: Extent, most_nodes: usize) -> Tree {
        let whole = root.period;
        let (first, least) = match extent {
            Extent::Flame { zoom, least_part } => {
                let zoomed = self.follow_zoom(root, zoom);
                let least = least_part.map_or(0, |part| zoomed.period / part.max(1));
                (zoomed, least)
            }
            Extent::Outline { .. } => (root, 0),
        };
        self.buds.push(first);
        while let Some(mut bud) = self.buds.pop() {
            let is_open = match extent {
                Extent::Outline { opened } => {
                    bud.period >= whole / PART_THAT_IS_OPEN || opened.contains(&PathHash(bud.hash))
                }
                Extent::Flame { .. } => true,
            };
            if !is_open || self.tree.nodes.len() >= most_nodes {
                self.tree.is_whole = false;
                continue;
            }
            if matches!(extent, Extent::Flame { .. }) || bud.period >= whole / PART_THAT_IS_OPEN {
                self.follow_shared_steps(&mut bud);
            }
            let children = self.branch(&bud, |children| {
                children.retain(|(_, period)| *period >= least);
                if matches!(extent, Extent::Outline { .. }) {
                    children.sort_unstable_by_key(|(label, period)| (Reverse(*period), *label));
                    children.truncate(MOST_CHILDREN);
                }
            });
            self.buds.extend(children);
        }
        self.tree
    }
}

impl Slice<'_> {
    /// Has about `most_nodes` at most, and at each a tally for each part that `part_of` puts members in.
    pub fn tree(
        &self,
        direction: Direction,
        extent: Extent,
        most_nodes: usize,
        part_of: impl Fn(Member) -> u32,
    ) -> Tree {
        let mut grower = Grower {
            slice: self,
            direction,
            part_of,
            tree: Tree { is_whole: true, ..Tree::default() },
            buds: BinaryHeap::new(),
            onward: vec![(0, 0); self.labels.all.len()],
        };
        let node = Reverse(grower.add_node(0, LabelId::default(), 0, self.members));
        if self.members.is_empty() {
            return grower.tree;
        }
        let period = self.chosen[0].period.saturating_add(self.chosen[1].period);
        grower.grow(Bud { period, node, depth: 0, hash: 0, members: self.members.to_vec() }, extent, most_nodes)
    }
}
