//! An address space at one moment. Copies share all that they have in common.

use crate::code::{Module, ModuleOffset};
use oxperf_base::Address;
use std::sync::Arc;

/// Bounds what a change has to copy while an older state is still in use.
const LARGEST_NODE: usize = 16;

/// A range of addresses, and what is there.
#[derive(Clone)]
pub struct Mapping {
    /// Its first address.
    pub start: Address,
    /// The first address after it.
    pub end: Address,
    /// The module's offset at `start`.
    pub offset: ModuleOffset,
    /// Whether it may be executed.
    pub is_code: bool,
    /// If other processes that map the same see what is written there.
    pub shared: Option<Arc<SharedMemory>>,
    /// What is mapped.
    pub module: Arc<Module>,
}

/// A file or a segment that is mapped shared.
pub struct SharedMemory {
    /// Its device and its inode.
    pub object: [u64; 2],
    /// Takes an address of the mapping to an offset of the object. It wraps around.
    pub bias: u64,
}

impl Mapping {
    /// The module's offset at one of its addresses.
    #[inline]
    pub fn offset_of(&self, address: Address) -> ModuleOffset {
        self.offset.plus(address.bytes_from(self.start))
    }
}

/// The mappings of a process, or of the kernel. It is cheap to clone.
#[derive(Clone, Default)]
pub struct Space {
    /// Differs between any two states that differ; 0 for an empty one.
    pub version: u32,
    root: Arc<Node>,
}

/// Part of a B-tree, of which a change copies only the path to it. Its items are in order, and do not overlap.
enum Node {
    Leaf(Vec<Mapping>),
    Branch(Vec<Child>),
}

/// A node that is not empty.
#[derive(Clone)]
struct Child {
    /// That of its first mapping.
    start: Address,
    node: Arc<Node>,
}

impl Clone for Node {
    /// A node is copied to be changed, which mostly adds to it.
    fn clone(&self) -> Self {
        fn with_room<T: Clone>(items: &[T]) -> Vec<T> {
            let mut copy = Vec::with_capacity(LARGEST_NODE + 2);
            copy.extend_from_slice(items);
            copy
        }
        match self {
            Self::Leaf(mappings) => Self::Leaf(with_room(mappings)),
            Self::Branch(children) => Self::Branch(with_room(children)),
        }
    }
}

impl Default for Node {
    fn default() -> Self {
        Self::Leaf(Vec::new())
    }
}

impl Space {
    /// The mapping that an address is in.
    pub fn find(&self, address: Address) -> Option<&Mapping> {
        let mut node = &*self.root;
        loop {
            match node {
                Node::Branch(children) => {
                    node = &children[..children.partition_point(|child| child.start <= address)].last()?.node;
                }
                Node::Leaf(mappings) => {
                    let before = &mappings[..mappings.partition_point(|mapping| mapping.start <= address)];
                    return before.last().filter(|mapping| address < mapping.end);
                }
            }
        }
    }

    /// All of them, by address.
    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        let leaves =
            self.nodes().filter_map(|node| if let Node::Leaf(mappings) = node { Some(mappings) } else { None });
        leaves.flatten()
    }

    /// Each before its children.
    fn nodes(&self) -> impl Iterator<Item = &Node> {
        let mut unvisited = vec![&*self.root];
        std::iter::from_fn(move || {
            let node = unvisited.pop()?;
            if let Node::Branch(children) = node {
                unvisited.extend(children.iter().rev().map(|child| &*child.node));
            }
            Some(node)
        })
    }

    /// The items of the nodes that it does not share with another.
    #[cfg(test)]
    pub(super) fn items_apart_from(&self, other: &Self) -> usize {
        let others: foldhash::HashSet<_> = other.nodes().map(std::ptr::from_ref).collect();
        self.nodes().filter(|node| !others.contains(&std::ptr::from_ref(*node))).map(Node::len).sum()
    }

    /// Puts `mapping`, or nothing, in the place of whatever is between `start` and `end`.
    pub(super) fn replace(&mut self, start: Address, end: Address, mapping: Option<Mapping>, version: u32) {
        if start >= end {
            return;
        }
        self.version = version;
        let root = Arc::make_mut(&mut self.root);
        root.replace(start, end, mapping);
        if let Some(upper) = root.split_if_large() {
            let halves = [std::mem::take(root), upper];
            *root = Node::Branch(halves.into_iter().filter_map(Child::of).collect());
        } else if root.len() == 0 {
            *root = Node::default();
        }
    }
}

impl Child {
    fn of(node: Node) -> Option<Self> {
        Some(Self { start: node.start()?, node: Arc::new(node) })
    }
}

impl Node {
    fn len(&self) -> usize {
        match self {
            Self::Leaf(mappings) => mappings.len(),
            Self::Branch(children) => children.len(),
        }
    }

    fn start(&self) -> Option<Address> {
        match self {
            Self::Leaf(mappings) => Some(mappings.first()?.start),
            Self::Branch(children) => Some(children.first()?.start),
        }
    }

    /// Gives its upper half.
    fn split_if_large(&mut self) -> Option<Self> {
        let half = Some(self.len()).filter(|length| *length > LARGEST_NODE)? / 2;
        Some(match self {
            Self::Leaf(mappings) => Self::Leaf(mappings.split_off(half)),
            Self::Branch(children) => Self::Branch(children.split_off(half)),
        })
    }

    /// It may leave the node empty, or a little too large.
    fn replace(&mut self, start: Address, end: Address, mapping: Option<Mapping>) {
        match self {
            Self::Leaf(mappings) => replace_in_leaf(mappings, start, end, mapping),
            Self::Branch(children) => {
                let first = children.partition_point(|child| child.start <= start).saturating_sub(1);
                let last = children.partition_point(|child| child.start < end).saturating_sub(1);
                if last > first {
                    children.drain(first + 1..last);
                    replace_in_child(children, first + 1, start, end, None);
                }
                replace_in_child(children, first, start, end, mapping);
            }
        }
    }
}

fn replace_in_child(children: &mut Vec<Child>, index: usize, start: Address, end: Address, mapping: Option<Mapping>) {
    let node = Arc::make_mut(&mut children[index].node);
    node.replace(start, end, mapping);
    let upper = node.split_if_large().and_then(Child::of);
    match node.start() {
        Some(start) => children[index].start = start,
        None => drop(children.remove(index)),
    }
    if let Some(upper) = upper {
        children.insert(index + 1, upper);
    }
}

fn replace_in_leaf(mappings: &mut Vec<Mapping>, start: Address, end: Address, mapping: Option<Mapping>) {
    let mut touched = mappings.partition_point(|old| old.end <= start)..mappings.partition_point(|old| old.start < end);
    let last = mappings[touched.clone()].last().filter(|old| old.end > end);
    let after = last.map(|old| Mapping { start: end, offset: old.offset_of(end), ..old.clone() });
    if let Some(first) = mappings[touched.clone()].first_mut().filter(|old| old.start < start) {
        first.end = start;
        touched.start += 1;
    }
    if let Some(after) = after {
        mappings.insert(touched.end, after);
    }
    // `splice` would do, and is several times slower.
    match mapping {
        Some(mapping) if touched.is_empty() => return mappings.insert(touched.start, mapping),
        Some(mapping) => {
            mappings[touched.start] = mapping;
            touched.start += 1;
        }
        None => {}
    }
    mappings.drain(touched);
}
