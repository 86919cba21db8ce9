//! The figures of nodes, from those of forks.

use super::forks::Fork;
use super::nodes::Tally;
use std::collections::BTreeMap;

/// By part.
pub(super) type Tallies = BTreeMap<u32, Tally>;

pub(super) fn tally_of(tallies: &mut Tallies, part: u32) -> &mut Tally {
    tallies.entry(part).or_insert(Tally { part, ..Tally::default() })
}

pub(super) fn add(sum: &mut u64, period: u64) {
    *sum = sum.saturating_add(period);
}

/// Of the node that some forks lead to.
pub(super) fn tallies_of_branch(forks: &[(Fork, u64)]) -> Tallies {
    let mut tallies = Tallies::new();
    for (fork, period) in forks {
        let tally = tally_of(&mut tallies, fork.part);
        add(&mut tally.total, *period);
        if fork.own_depth == fork.depth + 1 {
            add(&mut tally.own, *period);
        }
        if fork.ends_at_next {
            add(&mut tally.ending, *period);
        }
    }
    tallies
}

/// Of the nodes on a guide that begins at `depth`, from that one on as far as any member goes. `forks` are in order.
pub(super) fn tallies_along(forks: &[(Fork, u64)], depth: u32) -> Vec<Tallies> {
    let deepest = forks.last().map_or(depth, |(fork, _)| fork.depth);
    let mut along = vec![Tallies::new(); (deepest - depth) as usize + 1];
    for (fork, period) in forks {
        let tally = tally_of(&mut along[(fork.depth - depth) as usize], fork.part);
        add(&mut tally.total, *period);
        if fork.next.is_none() {
            add(&mut tally.ending, *period);
        }
        if (depth + 1..=fork.depth).contains(&fork.own_depth) {
            add(&mut tally_of(&mut along[(fork.own_depth - depth) as usize], fork.part).own, *period);
        }
    }
    for index in (1..along.len()).rev() {
        let (callers, callees) = along.split_at_mut(index);
        for tally in callees[0].values() {
            add(&mut tally_of(&mut callers[index - 1], tally.part).total, tally.total);
        }
    }
    along
}

pub(super) fn period_of(tallies: &Tallies) -> u64 {
    tallies.values().fold(0, |sum, tally| sum.saturating_add(tally.total))
}
