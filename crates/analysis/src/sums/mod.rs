//! Sums samples by context and stack.
//!
//! While samples are collected nothing is named, and code is a site. In a finished profile it is a frame. The types
//! here have a parameter for which of the two they hold.

mod collector;
mod dimension;
mod sum;
mod sum_index;

pub use collector::{Collector, ProfileRequest, Weighting};
pub use dimension::{Access, CACHE_LINE_SIZE, Dimension, Value};
pub(crate) use sum::SumsOf;
pub use sum::{ContextId, ContextOf, SumOf, Weight};

#[cfg(test)]
mod tests;
