//! Counting: sets of counters, and how they are laid out over places and cgroups.

mod affinity;
mod config;
mod core_kinds;
mod counters;
mod layout;
mod opening;
mod reading;
mod set;
mod shared;

pub use affinity::Affinity;
pub use config::CountConfig;
pub use counters::Counters;
pub use layout::CounterLayout;
pub use set::CounterSet;
pub use shared::SharedCounters;
