//! The heaviest part of a call tree. The figures of every node that it has are exact, whatever is left out.
//!
//! Reading stacks is what takes time, so each is read as seldom as can be. The members at a node are compared with one of
//! them, the *guide*, which most likely takes the heaviest way. That one pass gives all nodes along the guide, and all that
//! fork off it. Only the forks that are heavy enough are read again.

mod extent;
mod forks;
mod grower;
mod nodes;
mod tallies;

pub use extent::{Extent, PathHash};
pub use nodes::{Node, Tally, Tree};

use super::explorer::Slice;
use super::paths::{Direction, Member};
use forks::Reader;

impl Slice<'_> {
    /// Has at each node a tally for each part that `part_of` puts members in. Past `most_nodes`, the lightest are left out.
    pub fn tree(
        &self,
        direction: Direction,
        extent: Extent,
        most_nodes: usize,
        part_of: impl Fn(Member) -> u32 + Sync,
    ) -> Tree {
        grower::grow(&Reader { slice: self, direction, part_of }, extent, most_nodes)
    }
}
