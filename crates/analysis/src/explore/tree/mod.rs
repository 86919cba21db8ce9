//! The heaviest part of a call tree. The figures of every node that it has are exact, whatever is left out.
//!
//! Reading stacks is what takes time, so each is read as seldom as can be. The members at a node are compared with one
//! of them, the *guide*, which most likely takes the heaviest way. That one pass gives all nodes along the guide, and
//! all that fork off it. Only the forks that are heavy enough are read again.

mod extent;
mod forks;
mod grower;
mod nodes;
mod tallies;

pub use extent::{Extent, PathHash};
pub use nodes::{Node, Tally, Tree};

use super::labels::LabelId;
use super::paths::{Direction, Member, Path};
use super::slice::Slice;
use forks::Reader;

impl Slice<'_> {
    /// The way of the heaviest stack that has a function, as far as that function. Empty if none has it.
    pub fn heaviest_way(&self, direction: Direction, function: LabelId) -> Vec<LabelId> {
        let labels_of = |member: Member| {
            let path = Path::new(self.stack(member), direction);
            (0..).map_while(move |taken| path.step(taken)).map(|step| self.labels.of(step))
        };
        let mut heaviest: Option<Member> = None;
        for member in self.members {
            let is_heavier = heaviest.is_none_or(|heaviest| self.weight(*member).period > self.weight(heaviest).period);
            if is_heavier && labels_of(*member).any(|label| label == function) {
                heaviest = Some(*member);
            }
        }
        let way = |member| labels_of(member).take_while(|label| *label != function).chain([function]).collect();
        heaviest.map(way).unwrap_or_default()
    }

    /// Has at each node a tally for each part that `part_of` puts members in. Past `most_nodes`, the lightest are left
    /// out.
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
