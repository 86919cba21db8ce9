//! The call graph under a row. It is grown from the root, and never into branches that are too light to show.

use crate::profile::Profile;
use crate::query::histogram::Occurrence;
use crate::sums::Weight;

/// Which way a call graph grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// From callers down to what they call.
    Caller,
    /// From the sampled function up to its callers.
    Callee,
}

/// The least period that a branch needs in order to be kept.
#[derive(Clone, Copy, Debug)]
pub enum Threshold {
    /// The same for every branch.
    Absolute(f64),
    /// A fraction of what its parent passes on.
    Relative(f64),
}

/// A stretch of calls without a fork.
#[derive(Clone, Debug, Default)]
pub struct Node {
    /// The classes of its frames. Empty for the root.
    pub steps: Vec<u32>,
    /// The stacks that pass through it.
    pub total: Weight,
    /// The stacks that end here.
    pub own: Weight,
    /// The heaviest first.
    pub children: Vec<Node>,
}

/// What is left of one stack. It is small, since a million of them are sorted at each fork.
#[derive(Clone, Copy)]
struct Path {
    period: u64,
    samples: u32,
    /// The class of its next frame, kept here because stacks lie all over memory.
    next: u32,
    /// Where that frame is among all stacks, and how many come after it.
    position: u32,
    further: u16,
}

/// The next step of a path that has none.
const END: u32 = u32::MAX;

/// Sorts by the next step: by counting where there are more paths than classes, as there are near the root.
fn sort_by_step(paths: &mut [Path]) {
    const FEW: usize = 256;
    // `END` wraps around to 0.
    let classes = || paths.iter().map(|path| path.next.wrapping_add(1) as usize).max().unwrap_or(0);
    let Some(last) = (paths.len() > FEW).then(classes).filter(|classes| *classes < paths.len()) else {
        return paths.sort_unstable_by_key(|path| path.next);
    };
    let bucket = |path: &Path| (path.next as usize).min(last);
    let mut places = vec![0..0; last + 1];
    for path in paths.iter() {
        places[bucket(path)].end += 1;
    }
    let mut start = 0;
    for place in &mut places {
        *place = start..start + place.end;
        start = place.end;
    }
    // Each swap puts one path into its bucket for good. Those of one pass do not wait for each other.
    let mut unfinished: Vec<usize> = (0..=last).collect();
    while !unfinished.is_empty() {
        for index in &unfinished {
            for from in places[*index].clone() {
                let place = &mut places[bucket(&paths[from])];
                paths.swap(from, place.start);
                place.start += 1;
            }
        }
        unfinished.retain(|index| !places[*index].is_empty());
    }
}

/// Grows call graphs of one profile.
pub struct Builder<'a> {
    /// Whose stacks are followed.
    pub profile: &'a Profile,
    /// By frame. Frames of one class are one step.
    pub classes: &'a [u32],
    /// Which way they are followed.
    pub order: Order,
    /// Which branches are too light.
    pub threshold: Threshold,
}

impl Builder<'_> {
    /// The graph of all the stacks that a row appears in, each from that place on.
    pub fn build(&self, occurrences: &[Occurrence]) -> Node {
        let path = |occurrence: &Occurrence| {
            let sum = &self.profile.sums[occurrence.sum.index()];
            let stack = sum.stack_range();
            let Weight { samples, period } = sum.weight;
            let samples = samples.try_into().unwrap_or(u32::MAX);
            let Some(outermost) = stack.len().checked_sub(1) else {
                return Path { period, samples, next: self.classes[sum.leaf.index()], position: 0, further: 0 };
            };
            let (first, further) = match (occurrence.depth().map(usize::from), self.order) {
                (None, Order::Caller) => (outermost, outermost),
                (None, Order::Callee) => (0, outermost),
                (Some(depth), Order::Caller) => (depth, depth),
                (Some(depth), Order::Callee) => (depth, outermost - depth),
            };
            let position = (stack.start + first) as u32;
            Path { period, samples, next: self.class_at(position), position, further: further as u16 }
        };
        self.fork(Vec::new(), &mut occurrences.iter().map(path).collect::<Vec<_>>())
    }

    fn class_at(&self, position: u32) -> u32 {
        self.classes[self.profile.stacks[position as usize].index()]
    }

    /// The path without its next steps, of which there is at least one.
    #[inline]
    fn advanced(&self, path: Path, steps: usize) -> Path {
        let Some(further) = usize::from(path.further).checked_sub(steps) else { return Path { next: END, ..path } };
        let position =
            if self.order == Order::Callee { path.position + steps as u32 } else { path.position - steps as u32 };
        Path { next: self.class_at(position), position, further: further as u16, ..path }
    }

    /// Takes the steps that all paths share, of which there is at least one, and then forks.
    fn follow(&self, paths: &mut [Path]) -> Node {
        let step = |path: &Path, skip| if skip == 0 { path.next } else { self.advanced(*path, skip).next };
        let mut shared = usize::from(paths[0].further) + 1;
        for path in &paths[1..] {
            shared = (1..shared).find(|skip| step(path, *skip) != step(&paths[0], *skip)).unwrap_or(shared);
            if shared == 1 {
                break;
            }
        }
        let steps = (0..shared).map(|skip| step(&paths[0], skip)).collect();
        for path in paths.iter_mut() {
            *path = self.advanced(*path, shared);
        }
        self.fork(steps, paths)
    }

    fn fork(&self, steps: Vec<u32>, paths: &mut [Path]) -> Node {
        let weigh = |paths: &[Path]| -> Weight {
            paths.iter().map(|path| Weight { samples: path.samples.into(), period: path.period }).sum()
        };
        sort_by_step(paths);
        let going_on = paths.partition_point(|path| path.next != END);
        let (total, own) = (weigh(paths), weigh(&paths[going_on..]));
        let least = match self.threshold {
            Threshold::Absolute(period) => period,
            Threshold::Relative(share) => share * (total.period - own.period) as f64,
        };
        let branches = paths[..going_on]
            .chunk_by_mut(|a, b| a.next == b.next)
            .filter(|branch| weigh(branch).period as f64 >= least.floor());
        let mut children: Vec<Node> = branches.map(|branch| self.follow(branch)).collect();
        children.sort_unstable_by_key(|child| (std::cmp::Reverse(child.total.period), child.steps[0]));
        Node { steps, total, own, children }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counting_sorts_as_comparing_does() {
        for classes in [1, 7, 300, 5000] {
            let path = |index: u32| {
                let next = (index.wrapping_mul(2_654_435_761) >> 8) % (classes + 1);
                Path {
                    period: 0,
                    samples: 0,
                    next: if next == classes { END } else { next },
                    position: index,
                    further: 0,
                }
            };
            let mut paths: Vec<Path> = (0..1000).map(path).collect();
            sort_by_step(&mut paths);
            assert!(paths.is_sorted_by_key(|path| path.next));
            paths.sort_by_key(|path| path.position);
            assert!(paths.iter().map(|path| path.position).eq(0..1000));
        }
    }
}
