//! Counts rather than samples, as `stat` takes them and as a recording holds them.

mod recorded;
mod table;

pub use recorded::{CounterReading, Round, Setup, Unit, replay};
pub use table::{Aggregate, CountTable, mean_and_error};
