//! `script`: a recording's samples, records or counts as text, one after another.

pub mod counts;
mod dump;
mod extras;
mod fields;
mod frames;
mod options;
mod records;
mod sample;

pub use dump::Dump;
pub use fields::Fields;
pub use options::{Script, TimeBase};
