//! Completes a cut stack from an earlier stack of its thread.
//!
//! If the outermost frames that we could unwind made the same calls at the same stack addresses as some frames of an
//! earlier whole stack, they were most likely called by the same callers. That is an inference, not a fact: another
//! path with frames of the same total size would look the same.
//!
//! A function with a huge frame hides its callers from nearly all that it calls, so there only the outermost frame can
//! agree. That is enough if its function has always had the same callers when it was at that stack address.

use foldhash::HashMap;
use oxperf_analysis::stacks::UnwoundFrame;
use oxperf_base::Address;

/// How many frames must agree.
const OVERLAP: usize = 3;
/// Bounds the memory for one thread, and for all.
const MOST_NODES: usize = 1 << 18;
const MOST_THREADS: usize = 256;

#[derive(Clone, Copy)]
struct Node {
    frame: UnwoundFrame,
    caller: Option<u32>,
}

#[derive(Default)]
struct History {
    nodes: Vec<Node>,
    /// The latest node of each frame.
    latest: HashMap<UnwoundFrame, u32>,
    /// By function and stack address: the node that called it there, or `None` once there has been another.
    sole_callers: HashMap<(Address, Address), Option<u32>>,
    /// The last stack, the outermost first. Most of it is also in the next.
    path: Vec<u32>,
}

impl History {
    fn callers(&self, node: u32) -> impl Iterator<Item = UnwoundFrame> {
        std::iter::successors(Some(self.nodes[node as usize]), |node| Some(self.nodes[node.caller? as usize]))
            .map(|node| node.frame)
    }

    /// The node that most likely called the last of `frames`.
    fn caller_of(&self, frames: &[UnwoundFrame]) -> Option<u32> {
        let by_overlap = || {
            let overlap = &frames[frames.len().checked_sub(OVERLAP).filter(|first| *first > 0)?..];
            overlap.iter().try_fold(*self.latest.get(&overlap[0])?, |node, frame| {
                Some(self.nodes[node as usize]).filter(|node| node.frame == *frame)?.caller
            })
        };
        let outermost = frames.last()?;
        by_overlap().or_else(|| *self.sole_callers.get(&(outermost.function, outermost.stack_pointer))?)
    }

    /// The leaf is left out: it made no call.
    fn add(&mut self, frames: &[UnwoundFrame]) {
        if self.nodes.len() > MOST_NODES {
            *self = Self::default();
        }
        let calls = frames.iter().skip(1).rev();
        let shared = calls
            .clone()
            .zip(&self.path)
            .take_while(|(frame, node)| **frame == self.nodes[**node as usize].frame)
            .count();
        self.path.truncate(shared);
        for frame in calls.skip(shared) {
            let (caller, fresh) = (self.path.last().copied(), self.nodes.len() as u32);
            let node = self.latest.entry(*frame).or_insert(fresh);
            if self.nodes.get(*node as usize).is_none_or(|known| known.caller != caller) {
                *node = fresh;
                self.nodes.push(Node { frame: *frame, caller });
                let sole_caller = self.sole_callers.entry((frame.function, frame.stack_pointer)).or_insert(caller);
                sole_caller.take_if(|sole| Some(*sole) != caller);
            }
            self.path.push(*node);
        }
    }
}

#[derive(Default)]
pub struct Joiner(HashMap<u32, History>);

impl Joiner {
    pub fn forget(&mut self, tid: u32) {
        self.0.remove(&tid);
    }

    /// `frames` are a whole stack, the innermost first.
    pub fn remember(&mut self, tid: u32, frames: &[UnwoundFrame]) {
        // Only a thread whose stack is deep enough to be cut some day is worth the memory.
        const DEEP: u64 = 8 << 10;
        let depth = frames
            .last()
            .zip(frames.first())
            .map_or(0, |(root, leaf)| root.stack_pointer.0.saturating_sub(leaf.stack_pointer.0));
        if self.0.len() < MOST_THREADS || depth > DEEP || self.0.contains_key(&tid) {
            self.0.entry(tid).or_default().add(frames);
        }
    }

    /// The addresses of the callers beyond a cut stack.
    pub fn complete(&mut self, tid: u32, frames: &[UnwoundFrame]) -> Option<Vec<u64>> {
        let history = self.0.get_mut(&tid)?;
        let earlier = history.callers(history.caller_of(frames)?);

        let whole: Vec<UnwoundFrame> = frames.iter().copied().chain(earlier).collect();
        history.add(&whole);
        Some(whole[frames.len()..].iter().map(|frame| frame.address.0).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stack(frames: &[(u64, u64)]) -> Vec<UnwoundFrame> {
        frames
            .iter()
            .map(|&(address, stack_pointer)| UnwoundFrame {
                address: Address(address),
                stack_pointer: Address(stack_pointer),
                function: Address(address % 100),
            })
            .collect()
    }

    #[test]
    fn frames_and_stack_addresses_must_both_agree_and_the_latest_callers_win() {
        let mut joiner = Joiner::default();
        joiner.remember(1, &stack(&[(1, 10), (2, 20), (3, 30), (4, 40), (5, 50), (9, 90)]));
        joiner.remember(1, &stack(&[(1, 10), (2, 20), (3, 30), (4, 40), (6, 50), (9, 90)]));
        let cut = stack(&[(7, 5), (2, 20), (3, 30), (4, 40)]);
        assert_eq!(joiner.complete(1, &cut), Some(vec![6, 9]));
        assert_eq!(joiner.complete(2, &cut), None);
        assert_eq!(joiner.complete(1, &stack(&[(7, 5), (2, 20), (3, 30), (4, 48)])), None);
        assert_eq!(joiner.complete(1, &stack(&[(7, 5), (2, 20), (8, 30), (4, 40)])), None);
    }

    #[test]
    fn one_frame_is_enough_while_its_function_has_had_one_caller_there() {
        let mut joiner = Joiner::default();
        joiner.remember(1, &stack(&[(1, 30), (104, 40), (5, 50), (9, 90)]));
        let cut = stack(&[(7, 20), (8, 30), (204, 40)]);
        assert_eq!(joiner.complete(1, &cut), Some(vec![5, 9]));
        assert_eq!(joiner.complete(1, &stack(&[(8, 30), (204, 48)])), None);
        joiner.remember(1, &stack(&[(1, 30), (104, 40), (6, 50), (9, 90)]));
        assert_eq!(joiner.complete(1, &stack(&[(2, 30), (304, 40)])), None);
    }
}
