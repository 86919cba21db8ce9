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

/// The eight digits of a number below 10^8, the first in the lowest byte, worked out side by side in one word.
#[inline]
fn eight_digits(value: u64) -> u64 {
    let halves = (value / 10_000) | ((value % 10_000) << 32);
    let hundreds = (halves * 10_486) >> 20 & 0x0000_007f_0000_007f;
    let pairs = hundreds | (halves - hundreds * 100) << 16;
    let tens = (pairs * 103) >> 10 & 0x000f_000f_000f_000f;
    tens | (pairs - tens * 10) << 8
}

/// Appends a number, filled on the left to a width. It mostly calls nothing, since a line of `script` has a dozen of them.
#[inline(always)]
pub fn append_decimal(out: &mut Vec<u8>, value: u64, width: usize, fill: u8) {
    if value >= 100_000_000 || width > 8 {
        return append_long_decimal(out, value, width, fill);
    }
    let digits = eight_digits(value);
    let leading = (digits | 1 << 56).trailing_zeros() / 8;
    let text =
        digits ^ u64::from_ne_bytes([b'0'; 8]) ^ u64::from_ne_bytes([fill ^ b'0'; 8]) & !(u64::MAX << (8 * leading));
    let unused = (leading as usize).min(8 - width);
    let end = out.len() + 8 - unused;
    out.extend_from_slice(&(text >> (8 * unused)).to_le_bytes());
    out.truncate(end);
}

fn append_long_decimal(out: &mut Vec<u8>, value: u64, width: usize, fill: u8) {
    let (high, low) = (value / 100_000_000, value % 100_000_000);
    if high == 0 {
        out.extend(std::iter::repeat_n(fill, width - 8));
    } else {
        append_decimal(out, high, width.saturating_sub(8), fill);
    }
    append_decimal(out, low, 8, if high == 0 { fill } else { b'0' });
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
    fn decimals_read_as_the_formatter_writes_them() {
        let powers = (0..20).map(|power| 10u64.pow(power)).flat_map(|power| [power - 1, power, power / 7]);
        for value in powers.chain((0..10_000).map(|small| small * 10_001)).chain([u64::MAX]) {
            for width in [0, 1, 5, 8, 9, 16, 24] {
                let mut out = Vec::new();
                [b' ', b'0'].into_iter().for_each(|fill| append_decimal(&mut out, value, width, fill));
                assert_eq!(String::from_utf8(out).unwrap(), format!("{value:width$}{value:0width$}"));
            }
        }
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
