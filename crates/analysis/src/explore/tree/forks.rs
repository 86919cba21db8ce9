//! Compares members with a guide, and sums them by where they leave it.

use crate::explore::explorer::Slice;
use crate::explore::labels::LabelId;
use crate::explore::paths::{Direction, Member, Path};
use crate::parallel;
use foldhash::HashMap;

const MEMBERS_PER_JOB: usize = 65_536;

/// All that the nodes on a guide and next to it need to know of a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Fork {
    /// That of the last node that it shares with the guide.
    pub depth: u32,
    /// Where it goes from there. `None` if it ends.
    pub next: Option<LabelId>,
    pub part: u32,
    /// The depth of the function whose own samples these are. 0 if that is further on than `next`.
    pub own_depth: u32,
    pub ends_at_next: bool,
}

/// Some members, by their forks.
pub(super) struct Forked<'a> {
    pub members: &'a [Member],
    /// With their periods.
    pub forks: Vec<(Fork, u64)>,
    /// By member: the place of its fork.
    pub places: Vec<u32>,
}

/// Members that have the first `depth` steps in common, and the labels to compare their next steps with.
pub(super) struct Comparison<'a> {
    pub members: &'a [Member],
    pub depth: usize,
    pub guide: Vec<LabelId>,
}

/// Reads the paths of a slice.
pub(super) struct Reader<'a, F> {
    pub slice: &'a Slice<'a>,
    pub direction: Direction,
    pub part_of: F,
}

impl<F: Fn(Member) -> u32 + Sync> Reader<'_, F> {
    /// With one of the members as their guide.
    pub fn with_any_guide<'a>(&self, members: &'a [Member], depth: usize) -> Comparison<'a> {
        let path = Path::new(self.slice.stack(members[members.len() / 2]), self.direction);
        let guide = (depth..).map_while(|taken| path.step(taken)).map(|step| self.slice.labels.of(step)).collect();
        Comparison { members, depth, guide }
    }

    #[inline]
    fn fork(&self, member: Member, Comparison { depth, guide, .. }: &Comparison) -> Fork {
        let path = Path::new(self.slice.stack(member), self.direction);
        let label = |taken| path.step(taken).map(|step| self.slice.labels.of(step));
        let shared = (*depth..).zip(guide).take_while(|(taken, wanted)| label(*taken) == Some(**wanted)).count();
        let depth = depth + shared;
        Fork {
            depth: depth as u32,
            next: label(depth),
            part: (self.part_of)(member),
            own_depth: if path.own_length <= depth + 1 { path.own_length as u32 } else { 0 },
            ends_at_next: path.length() == depth + 1,
        }
    }

    fn read<'a>(&self, members: &'a [Member], comparison: &Comparison) -> Forked<'a> {
        /// Members lie far apart. In a short loop of its own, the processor waits for many of them at once.
        const BATCH: usize = 256;
        let mut forked = Forked { members, forks: Vec::new(), places: Vec::with_capacity(members.len()) };
        let mut known = HashMap::<Fork, u32>::default();
        let mut periods = [0; BATCH];
        for batch in members.chunks(BATCH) {
            for (member, period) in batch.iter().zip(&mut periods) {
                *period = self.slice.weight(*member).period;
                std::hint::black_box(Path::new(self.slice.stack(*member), self.direction).step(comparison.depth));
            }
            for (member, period) in batch.iter().zip(periods) {
                let place = *known.entry(self.fork(*member, comparison)).or_insert_with_key(|fork| {
                    forked.forks.push((*fork, 0));
                    forked.forks.len() as u32 - 1
                });
                let (_, sum) = &mut forked.forks[place as usize];
                *sum = sum.saturating_add(period);
                forked.places.push(place);
            }
        }
        forked
    }

    /// Gives for each comparison its members in pieces. A fork may be in several.
    pub fn compare<'a>(&self, comparisons: &[Comparison<'a>]) -> Vec<Vec<Forked<'a>>> {
        let mut jobs = Vec::new();
        for (index, comparison) in comparisons.iter().enumerate() {
            jobs.extend(comparison.members.chunks(MEMBERS_PER_JOB).map(|members| (index, members)));
        }
        let member_count: usize = comparisons.iter().map(|comparison| comparison.members.len()).sum();
        let threads = self.slice.threads.min(member_count.div_ceil(MEMBERS_PER_JOB));
        let mut by_comparison: Vec<Vec<Forked>> = comparisons.iter().map(|_| Vec::new()).collect();
        for (index, piece) in
            parallel::map(threads, jobs, |(index, members)| (index, self.read(members, &comparisons[index])))
        {
            by_comparison[index].push(piece);
        }
        by_comparison
    }
}

/// All forks of some pieces, in order.
pub(super) fn sorted_forks(pieces: &[Forked]) -> Vec<(Fork, u64)> {
    let mut forks: Vec<(Fork, u64)> = pieces.iter().flat_map(|piece| piece.forks.iter().copied()).collect();
    forks.sort_unstable();
    forks
}

/// Puts the members into so many groups, or into none, by their forks.
pub(super) fn deal(pieces: &[Forked], groups: usize, group_of: impl Fn(&Fork) -> Option<usize>) -> Vec<Vec<Member>> {
    let mut dealt = vec![Vec::new(); groups];
    for Forked { members, forks, places } in pieces.iter().filter(|_| groups > 0) {
        let by_place: Vec<Option<usize>> = forks.iter().map(|(fork, _)| group_of(fork)).collect();
        for (member, place) in members.iter().zip(places) {
            if let Some(group) = by_place[*place as usize] {
                dealt[group].push(*member);
            }
        }
    }
    dealt
}
