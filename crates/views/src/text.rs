//! Small pieces of text that several views need.

use std::ops::Range;

/// Text as a JSON string.
pub fn json(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Where a word is in the text that it is a slice of.
pub fn span_of(word: &str, text: &str) -> Range<usize> {
    let start = word.as_ptr().addr() - text.as_ptr().addr();
    start..start + word.len()
}
