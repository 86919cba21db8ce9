//! Results as text, pages and exports.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod annotate;
pub mod bench;
pub mod browser;
pub mod diff;
mod digits;
pub mod events;
pub mod export;
pub mod flame;
pub mod header;
mod labels;
pub mod list;
pub mod report;
pub mod script;
pub mod stat;
pub mod tracing;

/// Text as a JSON string.
fn json(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Where a word is in the text that it is a slice of.
fn span_of(word: &str, text: &str) -> std::ops::Range<usize> {
    let start = word.as_ptr().addr() - text.as_ptr().addr();
    start..start + word.len()
}
