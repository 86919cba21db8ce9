//! The call graph under a row. It is grown from the root, and never into branches that are too light to show.

use crate::histogram::Occurrence;
use crate::profile::{Profile, Weight};
use foldhash::HashMap;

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
    weight: &'a Weight,
}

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
            Path { frames, weight: &sum.weight }
        };
        self.fork(Vec::new(), occurrences.iter().map(path).collect())
    }

    /// The class of the frame that is `skip` steps along a path.
    #[inline]
    fn step(&self, path: &Path, skip: usize) -> Option<u32> {
        let index = if self.order == Order::Callee { skip } else { path.frames.len().checked_sub(skip + 1)? };
        Some(self.classes[*path.frames.get(index)? as usize])
    }

    /// Takes the steps that all paths share, of which there is at least one, and then forks.
    fn follow(&self, mut paths: Vec<Path<'a>>) -> Node {
        let mut steps: Vec<u32> = (0..).map_while(|skip| self.step(&paths[0], skip)).collect();
        for path in &paths[1..] {
            let shared = (1..steps.len()).find(|skip| self.step(path, *skip) != Some(steps[*skip]));
            steps.truncate(shared.unwrap_or(steps.len()));
        }
        for Path { frames, .. } in &mut paths {
            *frames = if self.order == Order::Callee {
                &frames[steps.len()..]
            } else {
                &frames[..frames.len() - steps.len()]
            };
        }
        self.fork(steps, paths)
    }

    fn fork(&self, steps: Vec<u32>, paths: Vec<Path<'a>>) -> Node {
        let mut node = Node { steps, ..Node::default() };
        let mut branches: HashMap<u32, (u64, Option<Vec<Path>>)> = HashMap::default();
        for path in &paths {
            node.total += *path.weight;
            match self.step(path, 0) {
                Some(class) => {
                    let (period, _) = branches.entry(class).or_default();
                    *period = period.saturating_add(path.weight.period);
                }
                None => node.own += *path.weight,
            }
        }
        let least = match self.threshold {
            Threshold::Absolute(period) => period,
            Threshold::Relative(share) => share * (node.total.period - node.own.period) as f64,
        };
        let is_only_branch = branches.len() == 1 && node.own.samples == 0;
        branches.retain(|_, (period, _)| *period as f64 >= least.floor());
        if is_only_branch && !branches.is_empty() {
            node.children = vec![self.follow(paths)];
        } else if !branches.is_empty() {
            for path in paths {
                if let Some((_, kept)) = self.step(&path, 0).and_then(|class| branches.get_mut(&class)) {
                    kept.get_or_insert_default().push(path);
                }
            }
            node.children = branches.into_values().filter_map(|(_, paths)| Some(self.follow(paths?))).collect();
            node.children.sort_unstable_by_key(|child| (std::cmp::Reverse(child.total.period), child.steps[0]));
        }
        node
    }
}
