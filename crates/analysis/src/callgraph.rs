//! The call graph under a row. It is grown from the root, and never into branches that are too light to show.

use crate::histogram::Occurrence;
use crate::profile::{Profile, Weight};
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
    Absolute(f64),
    /// A fraction of what its parent passes on.
    Relative(f64),
}

/// A stretch of calls without a fork.
#[derive(Clone, Debug, Default)]
pub struct Node {
    /// The classes of its frames. Empty for the root.
    pub steps: Vec<u32>,
    pub total: Weight,
    /// The stacks that end here.
    pub own: Weight,
    /// The heaviest first.
    pub children: Vec<Node>,
}

/// What is left of one stack.
#[derive(Clone, Copy)]
struct Path<'a> {
    frames: &'a [u32],
    weight: Weight,
    /// The class of its next frame, kept here because stacks lie all over memory.
    next: u32,
}

const END: u32 = u32::MAX;

pub struct Builder<'a> {
    pub profile: &'a Profile,
    /// By frame. Frames of one class are one step.
    pub classes: &'a [u32],
    pub order: Order,
    pub threshold: Threshold,
}

impl<'a> Builder<'a> {
    pub fn build(&self, occurrences: &[Occurrence]) -> Node {
        let path = |occurrence: &Occurrence| {
            let sum = &self.profile.sums[occurrence.sum as usize];
            let stack = self.profile.stack_or_leaf(sum);
            let frames = match (occurrence.depth, self.order) {
                (Occurrence::OWN, _) => stack,
                (depth, Order::Caller) => &stack[..=usize::from(depth)],
                (depth, Order::Callee) => &stack[usize::from(depth)..],
            };
            self.advanced(Path { frames, weight: sum.weight, next: END }, 0)
        };
        self.fork(Vec::new(), &mut occurrences.iter().map(path).collect::<Vec<_>>())
    }

    /// The class of the frame that is `skip` steps along a path.
    fn step(&self, path: &Path, skip: usize) -> Option<u32> {
        let index = if self.order == Order::Callee { skip } else { path.frames.len().checked_sub(skip + 1)? };
        Some(self.classes[*path.frames.get(index)? as usize])
    }

    fn advanced(&self, path: Path<'a>, steps: usize) -> Path<'a> {
        let frames =
            if self.order == Order::Callee { &path.frames[steps..] } else { &path.frames[..path.frames.len() - steps] };
        Path { frames, next: self.step(&path, steps).unwrap_or(END), ..path }
    }

    /// Takes the steps that all paths share, of which there is at least one, and then forks.
    fn follow(&self, paths: &mut [Path<'a>]) -> Node {
        let mut steps: Vec<u32> = (0..).map_while(|skip| self.step(&paths[0], skip)).collect();
        for path in &paths[1..] {
            let shared = (1..steps.len()).find(|skip| self.step(path, *skip) != Some(steps[*skip]));
            steps.truncate(shared.unwrap_or(steps.len()));
            if steps.len() == 1 {
                break;
            }
        }
        paths.iter_mut().for_each(|path| *path = self.advanced(*path, steps.len()));
        self.fork(steps, paths)
    }

    fn fork(&self, steps: Vec<u32>, paths: &mut [Path<'a>]) -> Node {
        let weigh = |paths: &[Path]| {
            let mut weight = Weight::default();
            paths.iter().for_each(|path| weight += path.weight);
            weight
        };
        paths.sort_unstable_by_key(|path| path.next);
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
