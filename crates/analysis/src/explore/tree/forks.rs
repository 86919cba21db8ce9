//! Compares members with a guide, and sums them by where they leave it.

use crate::explore::labels::LabelId;
use crate::explore::paths::{Direction, Member, Path};
use crate::explore::slice::Slice;
use crate::parallel;
use foldhash::HashMap;

/// Fewer members are not worth a thread.
const FEWEST_PER_THREAD: usize = 32_768;
/// The stacks of so many sums in a row fit the cache.
const NEIGHBOURS: usize = 2048;
/// To read this part of the members or more, it pays to fetch all stacks in their order first.
const SPARSEST_TO_FETCH: usize = 16;
const MOST_WAITING: usize = 1024;
/// Fewer members are not worth a hash table, and each has a fork of its own.
const FEWEST_TO_MERGE: usize = 64;

/// All that the nodes on a guide and next to it need to know of a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

impl Fork {
    /// One number is hashed far sooner than five. No stack is deep enough to need the highest bit of a depth.
    #[inline]
    fn packed(self) -> u128 {
        let next = self.next.map_or(0, |label| label.index() as u32 + 1);
        let words = [self.depth << 1 | u32::from(self.ends_at_next), next, self.part, self.own_depth];
        words.into_iter().fold(0, |packed, word| packed << 32 | u128::from(word))
    }
}

/// Some members, by their forks.
pub(super) struct Forked<'a> {
    pub members: &'a [Member],
    /// With their periods.
    pub forks: Vec<(Fork, u64)>,
    /// By member: the place of its fork.
    pub places: Vec<u32>,
}

/// A piece that is being read.
struct Piece<'a, 'c> {
    comparison: &'c Comparison<'a>,
    unread: &'a [Member],
    /// Read, and yet to be added. Adding many at once finds the table in the cache.
    waiting: Vec<(Fork, u64)>,
    known: HashMap<u128, u32>,
    forked: Forked<'a>,
}

impl<'a, 'c> Piece<'a, 'c> {
    fn new(comparison: &'c Comparison<'a>, members: &'a [Member]) -> Self {
        let forked = Forked { members, forks: Vec::new(), places: Vec::with_capacity(members.len()) };
        let waiting = Vec::with_capacity(members.len().min(MOST_WAITING));
        Self { comparison, unread: members, waiting, known: HashMap::default(), forked }
    }

    fn add_waiting(&mut self) {
        let Forked { forks, places, .. } = &mut self.forked;
        for (fork, period) in self.waiting.drain(..) {
            let place = *self.known.entry(fork.packed()).or_insert(forks.len() as u32);
            match forks.get_mut(place as usize) {
                Some((_, sum)) => *sum = sum.saturating_add(period),
                None => forks.push((fork, period)),
            }
            places.push(place);
        }
    }

    fn finish(mut self) -> Forked<'a> {
        if self.forked.members.len() < FEWEST_TO_MERGE {
            return Forked { places: (0..self.waiting.len() as u32).collect(), forks: self.waiting, ..self.forked };
        }
        self.add_waiting();
        self.forked
    }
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

    /// Stacks that lie together are read together, whichever pieces they are of. Reading each piece whole would miss
    /// the cache at every member.
    fn read<'a>(&self, mut pieces: Vec<Piece<'a, '_>>) -> Vec<Forked<'a>> {
        let member_count: usize = pieces.iter().map(|piece| piece.unread.len()).sum();
        let are_scattered = pieces.len() > 1 && member_count > self.slice.members.len() / SPARSEST_TO_FETCH;
        while let Some(first) = pieces.iter().filter_map(|piece| piece.unread.first()).min() {
            let neighbours = first.index()..first.index() + NEIGHBOURS.max(2 * pieces.len());
            if are_scattered {
                self.slice.fetch(neighbours.clone());
            }
            for piece in &mut pieces {
                while let Some((member, rest)) = piece.unread.split_first()
                    && neighbours.contains(&member.index())
                {
                    piece.waiting.push((self.fork(*member, piece.comparison), self.slice.weight(*member).period));
                    piece.unread = rest;
                    if piece.waiting.len() == MOST_WAITING {
                        piece.add_waiting();
                    }
                }
            }
        }
        pieces.into_iter().map(Piece::finish).collect()
    }

    /// Gives for each comparison its members in pieces. A fork may be in several, or several times in one.
    pub fn compare<'a>(&self, comparisons: &[Comparison<'a>]) -> Vec<Vec<Forked<'a>>> {
        let member_count: usize = comparisons.iter().map(|comparison| comparison.members.len()).sum();
        let share = member_count.div_ceil(self.slice.threads.max(1)).max(FEWEST_PER_THREAD);
        let mut jobs = vec![Vec::new()];
        let mut room = share;
        let mut piece_counts = Vec::new();
        for comparison in comparisons {
            let mut rest = comparison.members;
            let mut count = 0;
            while let Some(members) = rest.split_off(..room.min(rest.len())).filter(|members| !members.is_empty()) {
                let last = jobs.len() - 1;
                jobs[last].push(Piece::new(comparison, members));
                count += 1;
                room -= members.len();
                if room == 0 {
                    jobs.push(Vec::new());
                    room = share;
                }
            }
            piece_counts.push(count);
        }
        let mut pieces = parallel::map(self.slice.threads, jobs, |pieces| self.read(pieces)).into_iter().flatten();
        piece_counts.into_iter().map(|count| pieces.by_ref().take(count).collect()).collect()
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
