//! Stacks as a tree in which those with the same callers share them.
//!
//! A million stacks have ten million nodes, so the tree keeps none. What each new stack adds is a chain of them, with
//! consecutive numbers, whose frames are read from that stack when they are needed.

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::BuildHasher;

/// A stack: its innermost frame, and the stack of that frame's callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub callers: Option<u32>,
    pub frame: u32,
}

/// A node in two words, since there is one for each distinct stack.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FirstNode {
    /// One more than the number of its callers, or zero.
    after_callers: u32,
    frame: u32,
}

/// The nodes that one stack has added.
struct Chain<Stack> {
    stack: Stack,
    first: FirstNode,
    /// That of the first, and how many frames of the stack come before it.
    number: u32,
    depth: u32,
}

/// Numbers stacks. A node comes after that of its callers.
pub struct Tree<Stack, FramesOf> {
    frames_of: FramesOf,
    chains: Vec<Chain<Stack>>,
    /// Indices of chains, by their first node.
    by_first: HashTable<u32>,
    hasher: RandomState,
    node_count: u32,
}

impl<Stack: Copy, Frames: Iterator<Item = u32>, FramesOf: Fn(Stack) -> Frames> Tree<Stack, FramesOf> {
    /// `frames_of` gives the frames of a stack, the outermost first.
    pub fn new(frames_of: FramesOf) -> Self {
        Self {
            frames_of,
            chains: Vec::new(),
            by_first: HashTable::new(),
            hasher: RandomState::default(),
            node_count: 0,
        }
    }

    /// The number of a stack's last node. An empty one has none.
    pub fn number(&mut self, stack: Stack) -> Option<u32> {
        let mut frames = (self.frames_of)(stack).peekable();
        let mut callers: Option<u32> = None;
        let mut depth = 0;
        while let Some(&frame) = frames.peek() {
            let first = FirstNode { after_callers: callers.map_or(0, |callers| callers + 1), frame };
            let hash = self.hasher.hash_one(first);
            let Some(index) = self.by_first.find(hash, |index| self.chains[*index as usize].first == first) else {
                self.chains.push(Chain { stack, first, number: self.node_count, depth });
                let rehash = |index: &u32| self.hasher.hash_one(self.chains[*index as usize].first);
                self.by_first.insert_unique(hash, self.chains.len() as u32 - 1, rehash);
                self.node_count += frames.count() as u32;
                return Some(self.node_count - 1);
            };
            let chain = &self.chains[*index as usize];
            let known = self.frames_in(chain);
            let shared = known.take_while(|known| frames.next_if_eq(known).is_some()).count() as u32;
            callers = Some(chain.number + shared - 1);
            depth += shared;
        }
        callers
    }

    fn frames_in(&self, chain: &Chain<Stack>) -> std::iter::Skip<Frames> {
        (self.frames_of)(chain.stack).skip(chain.depth as usize)
    }

    pub fn node_count(&self) -> u32 {
        self.node_count
    }

    /// In the order of their numbers.
    pub fn nodes(&self) -> impl Iterator<Item = Node> {
        self.chains.iter().flat_map(|chain| {
            let callers = [chain.first.after_callers.checked_sub(1)].into_iter().chain((chain.number..).map(Some));
            callers.zip(self.frames_in(chain)).map(|(callers, frame)| Node { callers, frame })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Tree;

    #[test]
    fn equal_stacks_have_one_number_whatever_came_between() {
        let mut tree = Tree::new(|stack: &'static [u32]| stack.iter().copied());
        let stacks: [&[u32]; 9] =
            [&[7, 8, 9], &[7], &[7, 8, 9], &[6, 8, 9], &[7, 8], &[], &[7, 8, 9], &[7, 5, 4], &[7, 5, 4, 3]];
        let numbers = stacks.map(|stack| tree.number(stack));
        assert_eq!(numbers, [Some(2), Some(0), Some(2), Some(5), Some(1), None, Some(2), Some(7), Some(8)]);
        let nodes: Vec<_> = tree.nodes().map(|node| (node.callers.map_or(-1, i64::from), node.frame)).collect();
        assert_eq!(nodes, [(-1, 7), (0, 8), (1, 9), (-1, 6), (3, 8), (4, 9), (0, 5), (6, 4), (7, 3)]);
        assert_eq!(tree.node_count(), 9);
    }
}
