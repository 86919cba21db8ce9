//! Values with units.

use oxperf_base::{Error, Result};
use std::time::Duration;

/// A whole number and one of some units, each with what it stands for.
pub fn with_unit(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    digits.parse::<u64>().ok()?.checked_mul(units.iter().find(|(own, _)| *own == unit)?.1)
}

/// Bytes, such as `512K` or `2G`.
pub fn size(text: &str) -> Result<u64> {
    let bytes = with_unit(text, &[("", 1), ("B", 1), ("K", 1 << 10), ("M", 1 << 20), ("G", 1 << 30)]);
    bytes.ok_or_else(|| {
        Error::at("invalid size", text, 0..text.len()).help("write a whole number with B, K, M or G, such as `16M`")
    })
}

/// Such as `30s` or `2h`.
pub fn duration(text: &str) -> Option<Duration> {
    with_unit(text, &[("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)])
        .filter(|length| *length > 0)
        .map(Duration::from_millis)
}

/// Such as `0,2-5`.
pub fn numbers(text: Option<&str>) -> Result<Vec<u32>> {
    let text = text.unwrap_or_default();
    oxperf_base::machine::parse_list(text)
        .ok_or_else(|| Error::at("invalid list", text, 0..text.len()).help("write numbers and ranges, such as `0,2-5`"))
}

/// The sum of the bits that a list of names stands for.
pub fn named_bits<T>(text: &str, what: &str, known: &[(&str, T)]) -> Result<T>
where
    T: Copy + Default + std::ops::BitOr<Output = T>,
{
    text.split(',').try_fold(T::default(), |bits, word| {
        let (names, start) = (known.iter().map(|(name, _)| *name), word.as_ptr() as usize - text.as_ptr() as usize);
        let unknown = || {
            Error::at(format_args!("unknown {what}"), text, start..start + word.len()).suggest(
                word,
                names.clone(),
                &format!("use {}", names.clone().collect::<Vec<_>>().join(", ")),
            )
        };
        Ok(bits | known.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).ok_or_else(unknown)?.1)
    })
}

/// A positive number of seconds, which may have a fraction.
pub fn seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    text.parse()
        .ok()
        .filter(|seconds| (0.01..1e6).contains(seconds))
        .map(Duration::from_secs_f64)
        .ok_or("give seconds, at least 0.01")
}

pub fn percent(text: &str) -> std::result::Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|percent| (0.0..1e9).contains(percent))
        .ok_or("give a percentage, such as 2.5")
}

/// What the kernel has summed, as the tables take it.
pub fn durations(lengths: &oxperf_bpf::totals::Lengths) -> oxperf_analysis::tracing::Durations {
    let oxperf_bpf::totals::Lengths { count, total, shortest, longest, .. } = *lengths;
    let [total, shortest, longest] = [total, shortest, longest].map(oxperf_base::Nanos);
    oxperf_analysis::tracing::Durations { count, total, shortest, longest, sum_of_squares: 0.0 }
}
