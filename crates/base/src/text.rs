//! Text that comes from users and files.

use std::borrow::Cow;
use std::fmt::Write;
use std::path::Path;

/// Escapes whatever could move a terminal's cursor or break a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) || !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            '\n' | '\t' | '\r' => escaped.extend(c.escape_default()),
            c if c.is_ascii_control() => _ = write!(escaped, "\\x{:02x}", u32::from(c)),
            c if is_unsafe(c) => escaped.extend(c.escape_unicode()),
            c => escaped.push(c),
        }
    }
    Cow::Owned(escaped)
}

/// [`printable`] for bytes that need not be UTF-8.
pub fn printable_bytes(bytes: &[u8]) -> String {
    printable(&String::from_utf8_lossy(bytes)).into_owned()
}

/// [`printable`] for a path.
pub fn printable_path(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}

/// Appends what [`printable_bytes`] gives.
#[inline]
pub fn append_printable(out: &mut Vec<u8>, bytes: &[u8]) {
    if bytes.iter().all(|byte| (b' '..=b'~').contains(byte)) {
        out.extend_from_slice(bytes);
    } else {
        out.extend(printable_bytes(bytes).bytes());
    }
}

/// The text of a file that people edit: UTF-8, or what its byte order mark says.
pub fn decode_text(bytes: &[u8]) -> String {
    let (text, _encoding, _had_errors) = encoding_rs::UTF_8.decode(bytes);
    text.into_owned()
}

/// A decimal or `0x` hexadecimal number.
pub fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// The candidate that `word` most likely misspells.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let tolerance = (word.len() / 3).clamp(1, 8);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= tolerance)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(printable("a\x1b[2J\nb\u{202e}é"), "a\\x1b[2J\\nb\\u{202e}é");
    }

    #[test]
    fn a_byte_order_mark_gives_the_encoding() {
        assert_eq!(decode_text(b"\xef\xbb\xbf\xc3\xa9"), "é");
        assert_eq!(decode_text(b"\xff\xfe\xe9\x00"), "é");
        assert_eq!(decode_text(b"\xfe\xff\x00\xe9"), "é");
    }

    #[test]
    fn a_bad_byte_spoils_only_itself() {
        assert_eq!(decode_text(b"\xc3\xa9 \xff"), "é \u{fffd}");
    }

    #[test]
    fn only_close_words_are_suggested() {
        assert_eq!(nearest("cylces", ["cs", "cycles"]), Some("cycles"));
        assert_eq!(nearest("banana", ["cs", "cycles"]), None);
    }
}
