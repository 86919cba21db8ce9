//! Sums samples by context and stack.
//!
//! While samples are collected nothing is named, and code is a site. In a finished profile it is a frame. The types
//! here have a parameter for which of the two they hold.

mod collector;
mod dimension;
mod quanta;
mod request;
mod sum;
mod sum_index;

pub use collector::Collector;
pub use collector::ListedSample;
pub use dimension::{Access, CACHE_LINE_SIZE, Dimension, Value};
pub use quanta::Quantum;
pub(crate) use quanta::check_divisions;
pub use request::{ProfileRequest, Weighting};
pub(crate) use sum::SumsOf;
pub use sum::{ContextId, ContextOf, SumOf, Weight};

#[cfg(test)]
mod tests;
