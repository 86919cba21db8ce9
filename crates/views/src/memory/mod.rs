//! Accesses to memory: each by itself, and the cache lines that cores contend for.

mod dump;
mod grid;
mod lines;
mod offsets;
mod sharing;
mod statistics;

pub use dump::AccessDump;
pub use sharing::{NodeDetail, SharingReport};
