//! Counts, and the records in which `stat record` stores them.

mod count;
mod records;

pub use count::{Aggregation, Count, Place, Slot};
pub use records::StatRecord;
