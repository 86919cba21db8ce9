//! A stack as the way that it takes through a tree.

use super::labels::Step;
use super::shape::Stack;
use crate::index::index_type;

index_type! {
    /// A sum of either recording. Those of the base come last.
    Member
}

/// Which end of the stacks a tree begins at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The outermost callers.
    TopDown,
    /// The names of the threads, and then the outermost callers.
    FromThreads,
    /// The functions that have samples of their own. Those of waits are below their markers.
    BottomUp,
}

#[derive(Clone, Copy)]
pub(super) struct Path<'a> {
    /// What comes before the frames, when those are reversed.
    marker: Option<Step>,
    frames: &'a [Step],
    is_reversed: bool,
    /// How many steps lead to the function whose own samples these are.
    pub own_length: usize,
}

impl<'a> Path<'a> {
    #[inline]
    pub fn new(Stack { steps, own_index }: Stack<'a>, direction: Direction) -> Self {
        let forwards = |frames, own_length| Self { marker: None, frames, is_reversed: false, own_length };
        match direction {
            Direction::TopDown => forwards(&steps[1..], own_index),
            Direction::FromThreads => forwards(steps, own_index + 1),
            Direction::BottomUp => {
                let marker = steps.last().copied().filter(|step| step.is_marker());
                let own_length = usize::from(marker.is_some()) + 1;
                Self { marker, frames: &steps[1..=own_index], is_reversed: true, own_length }
            }
        }
    }

    #[inline]
    pub fn length(&self) -> usize {
        self.frames.len() + usize::from(self.marker.is_some())
    }

    /// The step after `taken` others.
    #[inline]
    pub fn step(&self, taken: usize) -> Option<Step> {
        match self.marker {
            _ if !self.is_reversed => self.frames.get(taken).copied(),
            Some(marker) if taken == 0 => Some(marker),
            _ => Some(self.frames[self.length().checked_sub(taken + 1)?]),
        }
    }
}
