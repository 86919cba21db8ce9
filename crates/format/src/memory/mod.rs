//! A sample's `data_src`: where in the memory hierarchy an access was served.

mod breakdown;
mod fields;
mod source;
mod words;

pub use breakdown::Breakdown;
pub use source::{DataSource, Level, Operation};
pub use words::{Aspect, describe_page_size};
