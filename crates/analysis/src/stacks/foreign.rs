//! Lets a recorder step through the frames that only a live process can explain.

use crate::timeline::Mapping;
use oxperf_base::Address;
use oxperf_symbols::unwind::{End, Position, Walker};

/// Is asked about each frame before the unwinder's own rules are.
pub trait ForeignFrames {
    /// Moves the walker to the caller, or gives `None` to leave that to the unwinder. What it adds to `marks`, the
    /// innermost first, takes the place of the frame.
    fn step(
        &mut self,
        walker: &mut Walker,
        mapping: &Mapping,
        position: Position,
        marks: &mut Vec<Address>,
    ) -> Option<Result<(), End>>;
}

/// Knows none.
impl ForeignFrames for () {
    #[inline(always)]
    fn step(&mut self, _: &mut Walker, _: &Mapping, _: Position, _: &mut Vec<Address>) -> Option<Result<(), End>> {
        None
    }
}
