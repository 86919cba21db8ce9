//! What follows from the lots and the notes of a recording of a heap.

mod facts;
mod holdings;

pub use facts::HeapFacts;
pub use holdings::{ClosedLot, Holdings};
