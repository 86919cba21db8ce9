//! `stat`'s results, for people, as CSV, as JSON and for Prometheus.

mod counts;
mod entry_line;
mod layout;
mod lines;
mod print;
pub mod prometheus;
pub mod topdown;
pub mod tree;

pub use counts::{Counts, Moment};
pub use layout::{Stat, Style};
pub use print::Times;
