//! Stacks as a tree in which those with the same callers share them.

use foldhash::HashMap;

/// A stack: its innermost frame, and the stack of that frame's callers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node {
    pub callers: Option<u32>,
    pub frame: u32,
}

/// Numbers stacks. A node comes after that of its callers.
#[derive(Default)]
pub struct Tree {
    pub nodes: Vec<Node>,
    numbers: HashMap<Node, u32>,
    /// The nodes of the last stack, from the root. The next one mostly starts alike, which saves the lookups.
    last: Vec<u32>,
}

impl Tree {
    /// The number of the stack with these frames, the outermost first. An empty one has none.
    pub fn number(&mut self, frames: impl Iterator<Item = u32>) -> Option<u32> {
        let mut stack = None;
        for (depth, frame) in frames.enumerate() {
            if self.last.get(depth).is_none_or(|node| self.nodes[*node as usize].frame != frame) {
                self.last.truncate(depth);
                let node = Node { callers: stack, frame };
                self.last.push(*self.numbers.entry(node).or_insert_with(|| {
                    self.nodes.push(node);
                    self.nodes.len() as u32 - 1
                }));
            }
            stack = Some(self.last[depth]);
        }
        stack
    }
}

#[cfg(test)]
mod tests {
    use super::Tree;

    #[test]
    fn equal_stacks_have_one_number_whatever_came_between() {
        let mut tree = Tree::default();
        let stacks: [&[u32]; 7] = [&[7, 8, 9], &[7], &[7, 8, 9], &[6, 8, 9], &[7, 8], &[], &[7, 8, 9]];
        let numbers = stacks.map(|stack| tree.number(stack.iter().copied()));
        assert_eq!(numbers, [Some(2), Some(0), Some(2), Some(5), Some(1), None, Some(2)]);
    }
}
