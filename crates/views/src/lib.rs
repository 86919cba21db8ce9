//! Results as text, pages and exports.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.
#![forbid(unsafe_code)]

pub mod annotate;
pub mod bench;
pub mod browser;
pub mod diff;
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
