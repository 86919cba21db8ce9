//! Flags that several commands have.

pub mod events;
pub mod input;
pub mod listing;
pub mod name_lists;
pub mod opened;
mod recorded_times;
pub mod rows;
pub mod screen;
pub mod selection;
pub mod server;
pub mod sources;
pub mod switching;
pub mod tables;
pub mod target;
pub mod values;
