//! The kernel's locks: what a name means, who holds them and who waits for them.

mod addresses;
pub mod contention;
mod family;
mod held;
pub mod holds;
mod hooks;
pub mod kinds;
mod naming;
mod plan;
pub mod real_time;
mod selector;
mod state;
pub mod sums;
mod takers;
#[cfg(test)]
mod tests;
mod tracker;
mod waits;

pub use family::Family;
pub use naming::{Lock, Mode, Names, OneLock, Place};
pub use plan::Question;
pub(crate) use tracker::RcuDepth;
pub use tracker::Tracker;
