//! Text that comes from users and files.

use std::borrow::Cow;
use std::fmt::Write;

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

/// Appends what [`printable_bytes`] gives.
#[inline]
pub fn append_printable(out: &mut Vec<u8>, bytes: &[u8]) {
    if bytes.iter().all(|byte| (b' '..=b'~').contains(byte)) {
        out.extend_from_slice(bytes);
    } else {
        out.extend(printable_bytes(bytes).bytes());
    }
}

/// Appends a number, filled on the left to a width. It calls nothing, since a line of `script` has a dozen of them.
#[inline]
pub fn append_decimal(out: &mut Vec<u8>, mut value: u64, width: usize, fill: u8) {
    const MOST_DIGITS: usize = 20;
    let digits = value.checked_ilog10().unwrap_or(0) as usize + 1;
    let end = out.len() + width.max(digits);
    out.extend_from_slice(&[fill; MOST_DIGITS]);
    out.resize(end, fill);
    for place in out[end - digits..].iter_mut().rev() {
        *place = b'0' + (value % 10) as u8;
        value /= 10;
    }
}

/// The text of a file as editors save it: UTF-8 with or without a byte order mark, UTF-16 with one, or Latin-1.
pub fn decode_text(bytes: &[u8]) -> String {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => {
            str::from_utf8(rest).map_or_else(|_| rest.iter().copied().map(char::from).collect(), str::to_owned)
        }
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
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

/// Matches `*`, `?` and `[...]`.
pub fn glob_matches(pattern: &[u8], text: &[u8]) -> bool {
    let (mut p, mut t, mut last_star) = (0, 0, None);
    while t < text.len() {
        if pattern.get(p) == Some(&b'*') {
            p += 1;
            last_star = Some((p, t));
        } else if let Some(length) = matches_one(&pattern[p..], text[t]) {
            (p, t) = (p + length, t + 1);
        } else if let Some((after_star, start)) = last_star {
            (p, t, last_star) = (after_star, start + 1, Some((after_star, start + 1)));
        } else {
            return false;
        }
    }
    pattern[p..].iter().all(|byte| *byte == b'*')
}

/// The length of the pattern's first element, if that matches the byte.
fn matches_one(pattern: &[u8], byte: u8) -> Option<usize> {
    match (pattern.first()?, pattern.iter().position(|byte| *byte == b']')) {
        (b'[', Some(end)) => {
            let (is_negated, set) =
                pattern[1..end].strip_prefix(b"!").map_or((false, &pattern[1..end]), |set| (true, set));
            let in_range = set.windows(3).any(|range| range[1] == b'-' && (range[0]..=range[2]).contains(&byte));
            ((in_range || set.contains(&byte)) != is_negated).then_some(end + 1)
        }
        (first, _) => (*first == b'?' || *first == byte).then_some(1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(printable("a\x1b[2J\nb\u{202e}é"), "a\\x1b[2J\\nb\\u{202e}é");
    }

    #[test]
    fn globs() {
        assert!(glob_matches(b"sched_*s?itch", b"sched_x_switch") && glob_matches(b"*[a-c]", b"xxb"));
        assert!(!glob_matches(b"*[!a-c]", b"xxb") && !glob_matches(b"a*b", b"abc"));
    }

    #[test]
    fn only_close_words_are_suggested() {
        assert_eq!(nearest("cylces", ["cs", "cycles"]), Some("cycles"));
        assert_eq!(nearest("banana", ["cs", "cycles"]), None);
    }
}
