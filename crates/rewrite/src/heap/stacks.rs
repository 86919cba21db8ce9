//! Keeps each distinct stack once, for as long as a lot has it.

use foldhash::HashSet;
use oxperf_analysis::timeline::Space;
use oxperf_base::Address;
use oxperf_format::language_frames::FrameMark;
use oxperf_format::sample::context;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

const FEWEST_TO_SWEEP: usize = 4096;

/// A callchain. Two of one [`Stacks`] are equal if they are the same, which is quick to tell.
#[derive(Clone, Debug)]
pub struct Stack(pub Rc<[u64]>);

impl PartialEq for Stack {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Stack {}

impl Hash for Stack {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_ptr().hash(state);
    }
}

#[derive(Default)]
pub struct Stacks {
    known: HashSet<Rc<[u64]>>,
    /// How many were in use at the last sweep.
    survivors: usize,
    scratch: Vec<u64>,
}

impl Stacks {
    /// Leaves out the frames of our own `library`, so that the stack starts with the caller of the allocator.
    pub fn keep(&mut self, callchain: &[u64], library: &str, space: &Space) -> Stack {
        let entries = callchain.iter().copied().filter(|entry| *entry < context::FIRST);
        let leaf = entries.clone().next().and_then(|leaf| space.find(Address(leaf)));
        let ours = leaf.filter(|mapping| mapping.module.name == library).map(|mapping| mapping.start..mapping.end);
        self.scratch.clear();
        self.scratch.push(context::USER);
        self.scratch.extend(entries.filter(|entry| !ours.as_ref().is_some_and(|ours| ours.contains(&Address(*entry)))));
        // Readers step back from every address but the first, which was one to return to as well.
        if let Some(first) = self.scratch.get_mut(1)
            && ours.is_some()
            && FrameMark::at(Address(*first)).is_none()
        {
            *first = first.saturating_sub(1);
        }

        if let Some(known) = self.known.get(&self.scratch[..]) {
            return Stack(known.clone());
        }
        if self.known.len() >= FEWEST_TO_SWEEP.max(2 * self.survivors) {
            self.known.retain(|stack| Rc::strong_count(stack) > 1);
            self.survivors = self.known.len();
        }
        let stack = Rc::<[u64]>::from(&self.scratch[..]);
        self.known.insert(stack.clone());
        Stack(stack)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stacks_that_nothing_holds_are_let_go() {
        let mut stacks = Stacks::default();
        let mut keep = |address| stacks.keep(&[context::USER, address], "", &Space::default());
        let held = keep(0);
        for address in 1..10 * FEWEST_TO_SWEEP as u64 {
            keep(address);
        }
        assert_eq!(keep(0), held);
        assert!(stacks.known.len() <= FEWEST_TO_SWEEP);
    }
}
