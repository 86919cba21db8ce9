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

/// How much a text lacks of a width.
fn room(text: &str, width: usize) -> usize {
    width.saturating_sub(text.chars().count())
}

/// As `{text:>width$}`, for a width that has no bound. The formatter panics on one above 65,535.
pub fn align_right(text: &str, width: usize) -> String {
    " ".repeat(room(text, width)) + text
}

/// The same for `{text:<width$}`.
pub fn align_left(text: &str, width: usize) -> String {
    text.to_owned() + &" ".repeat(room(text, width))
}

/// The same for `{text:-^width$}`.
pub fn between_dashes(text: &str, width: usize) -> String {
    let room = room(text, width);
    format!("{}{text}{}", "-".repeat(room / 2), "-".repeat(room.div_ceil(2)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_aligned_as_the_formatter_does() {
        for width in 0..9 {
            assert_eq!(align_right("café", width), format!("{:>width$}", "café"));
            assert_eq!(align_left("café", width), format!("{:<width$}", "café"));
            assert_eq!(between_dashes("café", width), format!("{:-^width$}", "café"));
        }
    }
}
