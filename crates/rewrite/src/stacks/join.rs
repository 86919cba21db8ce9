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
use oxperf_base::{Address, Tid};

/// How many frames must agree.
const OVERLAP: usize = 3;
/// Bounds the memory for one thread.
const MOST_NODES: usize = 1 << 18;
/// Past this many threads, only those with deep stacks are remembered.
const MOST_THREADS: usize = 256;
/// A stack of this many bytes is deep enough to be cut some day.
const DEEP_STACK: u64 = 8 << 10;

/// The place of a node in its thread's history.
#[derive(Clone, Copy, PartialEq, Eq)]
struct NodeId(u32);

/// A frame in the tree of all the calls that a thread has been seen in.
#[derive(Clone, Copy)]
struct Node {
    frame: UnwoundFrame,
    caller: Option<NodeId>,
}

/// A function at one depth of the stack, whichever call it is making.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Activation {
    function: Address,
    stack_pointer: Address,
}

impl Activation {
    fn of(frame: &UnwoundFrame) -> Self {
        Self { function: frame.function, stack_pointer: frame.stack_pointer }
    }
}

#[derive(Default)]
struct History {
    nodes: Vec<Node>,
    /// The latest node of each frame.
    latest: HashMap<UnwoundFrame, NodeId>,
    /// The node that called a function there, or `None` once there has been another.
    sole_callers: HashMap<Activation, Option<NodeId>>,
    /// The last stack, the outermost first. Most of it is also in the next.
    path: Vec<NodeId>,
}

impl History {
    fn node(&self, id: NodeId) -> Node {
        self.nodes[id.0 as usize]
    }

    /// The frame of a node, and those of its callers.
    fn frames_from(&self, id: NodeId) -> impl Iterator<Item = UnwoundFrame> {
        std::iter::successors(Some(self.node(id)), |node| Some(self.node(node.caller?))).map(|node| node.frame)
    }

    /// The node that most likely called the last of `frames`.
    fn caller_of(&self, frames: &[UnwoundFrame]) -> Option<NodeId> {
        if let Some(caller) = self.caller_by_overlap(frames) {
            return Some(caller);
        }
        *self.sole_callers.get(&Activation::of(frames.last()?))?
    }

    fn caller_by_overlap(&self, frames: &[UnwoundFrame]) -> Option<NodeId> {
        // The leaf made no call, so it cannot be part of the overlap.
        let overlap: &[UnwoundFrame; OVERLAP] = frames.get(1..)?.last_chunk()?;
        let mut id = *self.latest.get(&overlap[0])?;
        for frame in overlap {
            let node = self.node(id);
            if node.frame != *frame {
                return None;
            }
            id = node.caller?;
        }
        Some(id)
    }

    /// Takes in a whole stack, without its leaf.
    fn add(&mut self, frames: &[UnwoundFrame]) {
        if self.nodes.len() > MOST_NODES {
            *self = Self::default();
        }
        let calls = frames.iter().skip(1).rev();
        let shared = calls.clone().zip(&self.path).take_while(|(frame, id)| **frame == self.node(**id).frame).count();
        self.path.truncate(shared);
        for frame in calls.skip(shared) {
            let id = self.node_for(*frame, self.path.last().copied());
            self.path.push(id);
        }
    }

    /// The frame's latest node, if that has this caller, or else a new one.
    fn node_for(&mut self, frame: UnwoundFrame, caller: Option<NodeId>) -> NodeId {
        if let Some(&latest) = self.latest.get(&frame)
            && self.node(latest).caller == caller
        {
            return latest;
        }
        let id = NodeId(self.nodes.len() as u32);
        self.nodes.push(Node { frame, caller });
        self.latest.insert(frame, id);
        let sole_caller = self.sole_callers.entry(Activation::of(&frame)).or_insert(caller);
        if *sole_caller != caller {
            *sole_caller = None;
        }
        id
    }
}

/// Remembers each thread's earlier stacks, for later ones to be completed from.
#[derive(Default)]
pub struct Joiner {
    histories: HashMap<Tid, History>,
}

fn is_deep(frames: &[UnwoundFrame]) -> bool {
    let [leaf, .., root] = frames else { return false };
    leaf.stack_pointer.end_of(DEEP_STACK) < root.stack_pointer
}

impl Joiner {
    pub fn forget(&mut self, tid: Tid) {
        self.histories.remove(&tid);
    }

    /// `frames` are a whole stack, the innermost first.
    pub fn remember(&mut self, tid: Tid, frames: &[UnwoundFrame]) {
        if self.histories.len() < MOST_THREADS || is_deep(frames) || self.histories.contains_key(&tid) {
            self.histories.entry(tid).or_default().add(frames);
        }
    }

    /// The addresses of the callers beyond a cut stack.
    pub fn complete(&mut self, tid: Tid, frames: &[UnwoundFrame]) -> Option<Vec<Address>> {
        let history = self.histories.get_mut(&tid)?;
        let mut whole = frames.to_vec();
        whole.extend(history.frames_from(history.caller_of(frames)?));
        history.add(&whole);
        Some(whole[frames.len()..].iter().map(|frame| frame.address).collect())
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    const THREAD: Tid = Tid(1);

    /// Each frame is an address and a stack pointer. The last two digits of the address tell its function.
    pub fn stack(frames: &[(u64, u64)]) -> Vec<UnwoundFrame> {
        let frame = |&(address, stack_pointer): &(u64, u64)| UnwoundFrame {
            address: Address(address),
            stack_pointer: Address(stack_pointer),
            function: Address(address % 100),
        };
        frames.iter().map(frame).collect()
    }

    fn callers(addresses: &[u64]) -> Option<Vec<Address>> {
        Some(addresses.iter().copied().map(Address).collect())
    }

    #[test]
    fn frames_and_stack_addresses_must_both_agree_and_the_latest_callers_win() {
        let mut joiner = Joiner::default();
        joiner.remember(THREAD, &stack(&[(1, 10), (2, 20), (3, 30), (4, 40), (5, 50), (9, 90)]));
        joiner.remember(THREAD, &stack(&[(1, 10), (2, 20), (3, 30), (4, 40), (6, 50), (9, 90)]));
        let cut = stack(&[(7, 5), (2, 20), (3, 30), (4, 40)]);
        assert_eq!(joiner.complete(THREAD, &cut), callers(&[6, 9]));
        assert_eq!(joiner.complete(Tid(2), &cut), None);
        assert_eq!(joiner.complete(THREAD, &stack(&[(7, 5), (2, 20), (3, 30), (4, 48)])), None);
        assert_eq!(joiner.complete(THREAD, &stack(&[(7, 5), (2, 20), (8, 30), (4, 40)])), None);
        // The leaf is no evidence, even where it stands at a call.
        assert_eq!(joiner.complete(THREAD, &cut[1..]), None);
    }

    #[test]
    fn one_frame_is_enough_while_its_function_has_had_one_caller_there() {
        let mut joiner = Joiner::default();
        joiner.remember(THREAD, &stack(&[(1, 30), (104, 40), (5, 50), (9, 90)]));
        let cut = stack(&[(7, 20), (8, 30), (204, 40)]);
        assert_eq!(joiner.complete(THREAD, &cut), callers(&[5, 9]));
        assert_eq!(joiner.complete(THREAD, &stack(&[(8, 30), (204, 48)])), None);
        joiner.remember(THREAD, &stack(&[(1, 30), (104, 40), (6, 50), (9, 90)]));
        assert_eq!(joiner.complete(THREAD, &stack(&[(2, 30), (304, 40)])), None);
    }

    #[test]
    fn a_completed_stack_serves_a_deeper_one_until_its_thread_is_forgotten() {
        let mut joiner = Joiner::default();
        joiner.remember(THREAD, &stack(&[(1, 30), (4, 40), (9, 90)]));
        assert_eq!(joiner.complete(THREAD, &stack(&[(1, 20), (3, 30), (4, 40)])), callers(&[9]));
        let deeper = stack(&[(1, 10), (2, 20), (3, 30)]);
        assert_eq!(joiner.complete(THREAD, &deeper), callers(&[4, 9]));
        joiner.forget(THREAD);
        assert_eq!(joiner.complete(THREAD, &deeper), None);
    }

    #[test]
    fn past_the_limit_on_threads_only_deep_stacks_are_remembered() {
        let mut joiner = Joiner::default();
        let shallow = stack(&[(1, 30), (4, 40), (9, 30 + DEEP_STACK)]);
        for tid in 0..=MOST_THREADS as u32 {
            joiner.remember(Tid(tid), &shallow);
        }
        let cut = &shallow[..2];
        let one_too_many = Tid(MOST_THREADS as u32);
        assert_eq!(joiner.complete(Tid(one_too_many.0 - 1), cut), callers(&[9]));
        assert_eq!(joiner.complete(one_too_many, cut), None);
        joiner.remember(one_too_many, &stack(&[(1, 30), (4, 40), (9, 31 + DEEP_STACK)]));
        assert_eq!(joiner.complete(one_too_many, cut), callers(&[9]));
    }
}
