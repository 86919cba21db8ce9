//! The recorder's side of the library that `record --heap` loads into programs, whose source is in `preload/`.
//!
//! The [`library`] is put where the loader finds it. Each program knocks at the [`Door`], and is given the [`Channel`],
//! which its forks inherit.

mod channel;
mod door;
mod layout;
pub mod library;

pub use channel::{Channel, Drained};
pub use door::Door;
