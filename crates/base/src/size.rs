//! Sizes as people write and read them.

use crate::{Error, Result};
use std::fmt;

/// Shows bytes with three or four digits and a binary unit, such as `200 B`, `1.50 KiB` or `477 MiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteSize(pub u64);

impl fmt::Display for ByteSize {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        // What would be rounded up to 1024 has the next unit.
        let power = self.0.saturating_add(self.0 / 2047).max(1).ilog(1024);
        let number = self.0 as f64 / (1u64 << (10 * power)) as f64;
        let decimals = match number {
            _ if power == 0 => 0,
            ..9.995 => 2,
            ..99.95 => 1,
            _ => 0,
        };
        out.pad(&format!("{number:.decimals$} {}", UNITS[power as usize]))
    }
}

/// Bytes, such as `512K`, `8m` or `1.5G`. As in perf, the units are powers of 1024.
pub fn parse_size(text: &str) -> Result<u64> {
    bytes_in(text).ok_or_else(|| {
        Error::at("invalid size", text, 0..text.len()).help("write a number with B, K, M, G or T, such as `16M`")
    })
}

fn bytes_in(text: &str) -> Option<u64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit: u64 = match &*text[number.len()..].to_ascii_uppercase() {
        "" | "B" => return number.parse().ok(),
        "K" => 1 << 10,
        "M" => 1 << 20,
        "G" => 1 << 30,
        "T" => 1 << 40,
        _ => return None,
    };
    let bytes = number.parse::<f64>().ok()? * unit as f64;
    (0.0..u64::MAX as f64).contains(&bytes).then_some(bytes as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_shown_with_three_digits_in_the_largest_unit_that_it_fills() {
        let sizes = [0, 1023, 1024, 1_048_100, 10_239, 102_390, 500_000_000, u64::MAX];
        let expected = ["0 B", "1023 B", "1.00 KiB", "1.00 MiB", "10.0 KiB", "100 KiB", "477 MiB", "16.0 EiB"];
        assert_eq!(sizes.map(|bytes| ByteSize(bytes).to_string()), expected);
    }

    #[test]
    fn sizes_are_binary_in_either_case_and_may_have_a_fraction() {
        for (text, bytes) in [("7", 7), ("7B", 7), ("2k", 2048), ("8m", 8 << 20), ("1.5G", 3 << 29), ("2T", 2 << 40)] {
            assert_eq!(parse_size(text).unwrap(), bytes, "{text}");
        }
        for text in ["", "M", "1.5", "-1K", "8MiB", "8 M", "99999999T", "8é"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
