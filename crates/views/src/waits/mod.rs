//! `waits`: the longest waits with their wakers, and their sums.

pub mod json;
pub mod list;
pub mod parties;
pub mod summary;

/// Past this many links a chain of wakers is not followed.
pub const LONGEST_CHAIN: usize = 16;
