//! The kernel's locks: what a name means, who holds them and who waits for them.

mod addresses;
pub mod contention;
mod family;
mod held;
mod naming;
mod state;
#[cfg(test)]
mod tests;
mod tracker;

pub use family::Family;
pub use naming::{Lock, Mode, Names, Place};
pub use tracker::{Question, Tracker};
