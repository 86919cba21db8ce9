//! The mappings that a process has recorded. A child shares with its parent all that neither has changed.

use oxperf_base::Address;
use std::sync::Arc;

/// One record of a mapping.
pub struct RecordedMap {
    /// In bytes.
    pub length: u64,
    /// As `mmap` takes it.
    pub protection: u32,
    /// As `mmap` takes them.
    pub flags: u32,
    /// In its file.
    pub offset: u64,
    /// Its build id, or else its inode.
    pub identity: String,
    /// Safe to print.
    pub path: String,
}

/// A binary trie of starts, so that a change copies only the forks above it.
#[derive(Clone)]
enum Node {
    Map(Address, Arc<RecordedMap>),
    Fork {
        /// Any of the starts below it. They all agree in the bits above `bit`.
        start: Address,
        bit: u32,
        /// By that bit.
        sides: [Arc<Node>; 2],
    },
}

fn side_of(start: Address, bit: u32) -> usize {
    (start.0 >> bit & 1) as usize
}

fn insert(node: &mut Arc<Node>, start: Address, map: Arc<RecordedMap>) {
    let (known, own_bit) = match **node {
        Node::Map(known, _) => (known, None),
        Node::Fork { start: known, bit, .. } => (known, Some(bit)),
    };
    if let Some(bit) = (known.0 ^ start.0).checked_ilog2().filter(|bit| Some(*bit) > own_bit) {
        let mut sides = [node.clone(), node.clone()];
        sides[side_of(start, bit)] = Arc::new(Node::Map(start, map));
        *node = Arc::new(Node::Fork { start, bit, sides });
        return;
    }
    match Arc::make_mut(node) {
        Node::Map(_, old) => *old = map,
        Node::Fork { bit, sides, .. } => insert(&mut sides[side_of(start, *bit)], start, map),
    }
}

/// The last mapping at each start. It is cheap to clone.
#[derive(Clone, Default)]
pub struct RecordedMaps {
    root: Option<Arc<Node>>,
}

impl RecordedMaps {
    pub(super) fn insert(&mut self, start: Address, map: RecordedMap) {
        match &mut self.root {
            Some(root) => insert(root, start, Arc::new(map)),
            None => self.root = Some(Arc::new(Node::Map(start, Arc::new(map)))),
        }
    }

    /// Each with its start, in the order of those.
    pub fn iter(&self) -> impl Iterator<Item = (Address, &RecordedMap)> {
        let mut pending = Vec::from_iter(self.root.as_deref());
        std::iter::from_fn(move || {
            loop {
                match pending.pop()? {
                    Node::Map(start, map) => return Some((*start, &**map)),
                    Node::Fork { sides: [low, high], .. } => pending.extend([&**high, &**low]),
                }
            }
        })
    }
}
