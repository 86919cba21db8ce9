//! Makes nodes of forks, the heaviest first.

use super::extent::{Extent, PathHash};
use super::forks::{Comparison, Forked, Reader, deal, sorted_forks};
use super::nodes::{Node, Tree};
use super::tallies::{Tallies, add, period_of, tallies_along, tallies_of_branch, tally_of};
use crate::explore::labels::{LabelId, LabelKey, Labels};
use crate::explore::paths::{Direction, Member};
use crate::sums::Weight;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

/// An outline has the children of the nodes with this part of the whole, or more. The page opens the same ones.
const PART_THAT_IS_OPEN: u64 = 5;
/// An outline has only the heaviest children of a node.
const MOST_CHILDREN: usize = 2000;

/// A node, with what its children are made from.
#[derive(Clone, Copy)]
struct Place {
    node: usize,
    depth: u32,
    hash: PathHash,
}

/// A node whose children are not yet known.
struct Bud {
    place: Place,
    period: u64,
    members: Vec<Member>,
}

struct Grower<'a> {
    labels: &'a Labels,
    extent: Extent<'a>,
    tree: Tree,
    /// The period of the node that all others grow from.
    whole: u64,
    /// No lighter node is kept. It rises when there are too many.
    least: u64,
    most_nodes: usize,
    /// Those of the nodes that are kept so far.
    periods: BinaryHeap<Reverse<u64>>,
}

impl Grower<'_> {
    fn add_node(&mut self, parent: Place, label: LabelId, tallies: &Tallies) -> Place {
        let first = self.tree.tallies.len();
        self.tree.tallies.extend(tallies.values());
        self.tree.nodes.push(Node { parent: parent.node, label, tallies: first..self.tree.tallies.len() });
        Place {
            node: self.tree.nodes.len() - 1,
            depth: parent.depth + 1,
            hash: parent.hash.then(self.labels.get(label).key),
        }
    }

    /// Nodes of one period stay or go together, so that it does not matter in which order they came.
    fn count_node(&mut self, period: u64) {
        self.periods.push(Reverse(period));
        if self.periods.len() > self.most_nodes
            && let Some(Reverse(lightest)) = self.periods.pop()
        {
            self.least = self.least.max(lightest.saturating_add(1).min(self.whole));
        }
    }

    fn is_open(&self, place: Place, period: u64) -> bool {
        match self.extent {
            Extent::Flame { .. } => true,
            Extent::Outline { opened } => period >= self.whole / PART_THAT_IS_OPEN || opened.contains(&place.hash),
        }
    }

    /// Adds those of a node's children that are kept, and gives those whose own children are wanted.
    fn add_children(&mut self, parent: Place, mut children: Vec<(LabelId, Tallies)>) -> Vec<(LabelId, Place, u64)> {
        let count = children.len();
        children.retain(|(_, tallies)| period_of(tallies) >= self.least);
        if matches!(self.extent, Extent::Outline { .. }) && children.len() > MOST_CHILDREN {
            children.sort_by_cached_key(|(label, tallies)| (Reverse(period_of(tallies)), *label));
            children.truncate(MOST_CHILDREN);
        }
        let mut open = Vec::new();
        for (label, tallies) in &children {
            let (place, period) = (self.add_node(parent, *label, tallies), period_of(tallies));
            self.count_node(period);
            if self.is_open(place, period) {
                open.push((*label, place, period));
            }
        }
        self.tree.is_whole &= open.len() == count;
        open
    }

    /// Adds the nodes along a guide from `start` on, and those next to it, which are the new buds.
    fn follow_guide(&mut self, start: Place, guide: &[LabelId], pieces: &[Forked]) -> Vec<Bud> {
        let forks = sorted_forks(pieces);
        let mut further = guide.iter().copied().zip(tallies_along(&forks, start.depth).into_iter().skip(1));
        let mut branches = forks.chunk_by(|(a, _), (b, _)| (a.depth, a.next) == (b.depth, b.next)).peekable();
        let mut buds = BTreeMap::new();
        let mut reached = Some(start);
        while let Some(parent) = reached.take() {
            let mut children = Vec::from_iter(further.next());
            let guided = children.first().map(|(label, _)| *label);
            while let Some(branch) = branches.next_if(|branch| branch[0].0.depth == parent.depth) {
                let Some(label) = branch[0].0.next else { continue };
                if branch.iter().fold(0u64, |sum, (_, period)| sum.saturating_add(*period)) >= self.least {
                    children.push((label, tallies_of_branch(branch)));
                } else {
                    self.tree.is_whole = false;
                }
            }
            for (label, place, period) in self.add_children(parent, children) {
                if Some(label) == guided {
                    reached = Some(place);
                } else {
                    buds.insert((parent.depth, Some(label)), (place, period));
                }
            }
        }
        let forks: Vec<_> = buds.keys().copied().collect();
        let groups = deal(pieces, forks.len(), |fork| forks.binary_search(&(fork.depth, fork.next)).ok());
        buds.into_values().zip(groups).map(|((place, period), members)| Bud { place, period, members }).collect()
    }

    fn add_root(&mut self, tallies: &Tallies) -> Place {
        self.tree.tallies.extend(tallies.values());
        self.tree.nodes.push(Node { parent: 0, label: LabelId::default(), tallies: 0..tallies.len() });
        Place { node: 0, depth: 0, hash: PathHash::default() }
    }

    /// Adds the root, which needs no stacks.
    fn begin_at_root<F: Fn(Member) -> u32>(&mut self, Reader { slice, part_of, .. }: &Reader<F>) -> Bud {
        let mut tallies = Tallies::new();
        for alike in slice.members.chunk_by(|a, b| part_of(*a) == part_of(*b)) {
            let weight: Weight = alike.iter().map(|member| slice.weight(*member)).sum();
            add(&mut tally_of(&mut tallies, part_of(alike[0])).total, weight.period);
        }
        self.tree.is_whole = true;
        Bud { place: self.add_root(&tallies), period: period_of(&tallies), members: slice.members.to_vec() }
    }

    /// Adds the root and the way of a zoom, as far as that exists, and gives its end.
    fn follow_zoom<F: Fn(Member) -> u32 + Sync>(&mut self, reader: &Reader<F>, zoom: &[LabelKey]) -> Bud {
        let members = reader.slice.members;
        let compare =
            |guide: &[LabelId]| reader.compare(&[Comparison { members, depth: 0, guide: guide.to_vec() }]).remove(0);
        let mut guide: Vec<LabelId> = zoom.iter().map_while(|key| self.labels.find(*key)).collect();
        let mut pieces = compare(&guide);
        let mut forks = sorted_forks(&pieces);
        if reader.direction == Direction::FromThreads
            && !guide.is_empty()
            && forks.iter().all(|(fork, _)| fork.depth == 0)
        {
            let threads = forks.chunk_by(|(a, _), (b, _)| a.next == b.next);
            let busiest = threads.min_by_key(|forks| Reverse(period_of(&tallies_of_branch(forks))));
            guide[0] = busiest.and_then(|forks| forks[0].0.next).unwrap_or(guide[0]);
            pieces = compare(&guide);
            forks = sorted_forks(&pieces);
        }
        let along = tallies_along(&forks, 0);
        let mut place = self.add_root(&along[0]);
        for (label, tallies) in guide.iter().zip(&along[1..]) {
            place = self.add_node(place, *label, tallies);
        }
        let members = deal(&pieces, 1, |fork| (fork.depth == place.depth).then_some(0)).remove(0);
        Bud { place, period: period_of(&along[along.len() - 1]), members }
    }
}

pub(super) fn grow<F: Fn(Member) -> u32 + Sync>(reader: &Reader<F>, extent: Extent, most_nodes: usize) -> Tree {
    let labels = reader.slice.labels;
    let mut grower =
        Grower { labels, extent, tree: Tree::default(), whole: 0, least: 0, most_nodes, periods: BinaryHeap::new() };
    let (zoom, least_part) = match extent {
        Extent::Flame { zoom, least_part } => (zoom, least_part),
        Extent::Outline { .. } => (&[][..], None),
    };
    let first = if zoom.is_empty() { grower.begin_at_root(reader) } else { grower.follow_zoom(reader, zoom) };
    grower.whole = first.period;
    grower.least = least_part.map_or(0, |part| first.period / part.max(1));
    let mut buds = Vec::from_iter(Some(first).filter(|bud| !bud.members.is_empty()));
    while !buds.is_empty() {
        buds.sort_by_key(|bud| bud.period);
        let grown = std::mem::take(&mut buds);
        let comparisons: Vec<Comparison> =
            grown.iter().map(|bud| reader.with_any_guide(&bud.members, bud.place.depth as usize)).collect();
        for ((bud, comparison), pieces) in grown.iter().zip(&comparisons).zip(reader.compare(&comparisons)).rev() {
            buds.extend(grower.follow_guide(bud.place, &comparison.guide, &pieces));
        }
        buds.retain(|bud| bud.period >= grower.least);
    }
    grower.tree.settle(grower.least)
}
