//! `script`: a recording's samples, records or counts as text, one after another.

mod code;
pub mod counts;
mod draft;
mod dump;
mod extras;
mod fields;
mod frames;
mod options;
mod plan;
pub mod python;
mod records;
mod sample;
mod split;

pub use dump::Dump;
pub use fields::Fields;
pub use options::{Script, TimeBase};
pub use split::EventSplitter;
