//! The text of `--time`.

use super::times::{Times, Window};
use oxperf_base::text::printable;
use oxperf_base::{Error, Nanos, Result};
use std::ops::RangeInclusive;

const SECOND: u64 = 1_000_000_000;
/// With their nanoseconds. Where one ends in another, it comes first.
const UNITS: [(&str, u64); 6] =
    [("ns", 1), ("us", 1000), ("ms", 1_000_000), ("s", SECOND), ("m", 60 * SECOND), ("h", 3600 * SECOND)];

/// When a recording was made. Finding out may take reading it, so it is asked only what is needed.
pub trait RecordedTimes {
    /// The time of its first sample, if that can be known in advance.
    fn first_sample(&self) -> Option<Nanos>;

    /// From its first sample, or the beginning of its earliest wait, to its last sample.
    fn span(&self) -> Result<RangeInclusive<Nanos>>;
}

/// `START,END`, as it was written.
struct Bounds {
    start: Nanos,
    end: Nanos,
    /// Whether either has a `+` or a unit, so that both count from the recording's start.
    is_relative: bool,
}

impl Bounds {
    fn parse(text: &str) -> Option<Self> {
        let (start, end) = text.split_once(',').unwrap_or((text, ""));
        let is_relative = |bound: &str| bound.starts_with('+') || bound.ends_with(char::is_alphabetic);
        let parse = |bound: &str, absent| match bound {
            "" => Some(absent),
            _ => parse_length(bound.strip_prefix('+').unwrap_or(bound), Nanos(SECOND)),
        };
        let bounds = Self {
            start: parse(start, Nanos::ZERO)?,
            end: parse(end, Nanos::MAX)?,
            is_relative: is_relative(start) || is_relative(end),
        };
        (bounds.start <= bounds.end).then_some(bounds)
    }

    /// As in perf, it includes its end.
    fn on_clock(&self) -> Window {
        (self.start..=self.end).into()
    }

    fn after(&self, origin: Nanos) -> Window {
        (origin + self.start..origin + self.end).into()
    }
}

/// Parses `--time`: ranges of the clock's seconds such as `8041.5,8042`, ranges from the recording's start such as
/// `+0.5,+1.5` and `500ms,2s`, or shares of the recording such as `10%/2` and `0%-10%`.
pub fn parse_times(text: &str, recorded: &impl RecordedTimes) -> Result<Times> {
    let invalid = || {
        Error::new(format!("invalid time range `{}`", printable(text))).help(
            "write START,END from the recording's start (`+0.5,+1.5` or `500ms,2s`) or in seconds as `script` prints \
             them, where either may be left out; or shares such as `10%/2` or `0%-10%`",
        )
    };
    if text.contains('%') {
        let shares: Option<Vec<_>> = text.split(',').map(|part| parse_share(part.trim())).collect();
        let shares = shares.ok_or_else(invalid)?;
        let span = recorded.span()?;
        return Ok(Times::new(shares.into_iter().map(|(from, to)| window_of_share(from, to, &span))));
    }
    let ranges: Option<Vec<_>> = text.replace(", ", ",").split_whitespace().map(Bounds::parse).collect();
    let ranges = ranges.ok_or_else(invalid)?;
    if ranges.iter().any(|range| range.is_relative) {
        let origin = *recorded.span()?.start();
        let window = |range: &Bounds| if range.is_relative { range.after(origin) } else { range.on_clock() };
        return Ok(Times::new(ranges.iter().map(window)));
    }
    if let Some(origin) = implied_origin(&ranges, recorded) {
        log::info!(
            "`--time {}` is before the recording by the clock, so it counts from the recording's start",
            printable(text)
        );
        return Ok(Times::new(ranges.iter().map(|range| range.after(origin))));
    }
    Ok(Times::new(ranges.iter().map(Bounds::on_clock)))
}

/// The recording's start, if the ranges select nothing by the clock and something when they count from there.
fn implied_origin(ranges: &[Bounds], recorded: &impl RecordedTimes) -> Option<Nanos> {
    let latest = ranges.iter().map(|range| range.end).max()?;
    if latest >= recorded.first_sample()? {
        return None;
    }
    let (start, end) = recorded.span().ok()?.into_inner();
    (latest < start && ranges.iter().any(|range| range.start <= end - start)).then_some(start)
}

fn window_of_share(from: f64, to: f64, span: &RangeInclusive<Nanos>) -> Window {
    let (first, last) = (*span.start(), *span.end());
    let at = |percent: f64| first + Nanos(((last - first).0 as f64 * percent / 100.0) as u64);
    if to >= 100.0 { (at(from)..=last).into() } else { (at(from)..at(to)).into() }
}

/// From which percentage to which.
fn parse_share(text: &str) -> Option<(f64, f64)> {
    let percent = |text: &str| text.strip_suffix('%')?.parse::<f64>().ok();
    let (from, to) = match (text.split_once('/'), text.split_once('-')) {
        (Some((size, slice)), _) => {
            let (size, slice) = (percent(size)?, f64::from(slice.parse::<u32>().ok()?));
            (size * (slice - 1.0), size * slice)
        }
        (None, Some((from, to))) => (percent(from)?, percent(to)?),
        (None, None) => (0.0, percent(text)?),
    };
    (0.0 <= from && from < to && to <= 100.0 + 1e-9).then_some((from, to))
}

/// Such as `1.5s` or `200ms`, to the nanosecond. A bare number counts in `bare_unit`.
pub fn parse_length(text: &str, bare_unit: Nanos) -> Option<Nanos> {
    let with_unit = UNITS.iter().find_map(|(name, unit)| Some((text.strip_suffix(name)?, *unit)));
    let (number, unit) = with_unit.unwrap_or((text, bare_unit.0));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = [whole, fraction].concat();
    if fraction.len() > 9 || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let scaled = digits.parse::<u128>().ok()?.checked_mul(unit.into())?;
    u64::try_from(scaled / 10u128.pow(fraction.len() as u32)).ok().map(Nanos)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// From 100 s to 110 s, with a wait that ends at 105 s as its first sample.
    struct TenSeconds;

    impl RecordedTimes for TenSeconds {
        fn first_sample(&self) -> Option<Nanos> {
            Some(Nanos(105 * SECOND))
        }

        fn span(&self) -> Result<RangeInclusive<Nanos>> {
            Ok(Nanos(100 * SECOND)..=Nanos(110 * SECOND))
        }
    }

    struct Pipe;

    impl RecordedTimes for Pipe {
        fn first_sample(&self) -> Option<Nanos> {
            None
        }

        fn span(&self) -> Result<RangeInclusive<Nanos>> {
            Err(Error::new("not known"))
        }
    }

    fn open(start_ms: u64, end_ms: u64) -> Window {
        (Nanos(start_ms * MS)..Nanos(end_ms * MS)).into()
    }

    fn closed(start_ms: u64, end_ms: u64) -> Window {
        Window { includes_end: true, ..open(start_ms, end_ms) }
    }

    #[track_caller]
    fn assert_means(text: &str, windows: &[Window]) {
        assert_eq!(parse_times(text, &TenSeconds).ok(), Some(Times::new(windows.iter().copied())), "{text}");
    }

    #[test]
    fn plain_seconds_are_the_clocks() {
        assert_means("101.5,102 103,", &[closed(101_500, 102_000), Window { end: Nanos::MAX, ..closed(103_000, 0) }]);
        assert_means("0,100", &[closed(0, 100_000)]);
        assert_means("1,2 106,107", &[closed(1000, 2000), closed(106_000, 107_000)]);
    }

    #[test]
    fn shares_are_of_the_whole_span() {
        assert_means("10%/2,90%-100%", &[open(101_000, 102_000), closed(109_000, 110_000)]);
    }

    #[test]
    fn a_plus_or_a_unit_counts_from_the_start() {
        for text in ["+0.5,+2", "+500ms,+2s", "500ms,2s", "+.5,2", "500000us, 2000000000ns"] {
            assert_means(text, &[open(100_500, 102_000)]);
        }
        assert_means(",0.1m 108,109", &[open(100_000, 106_000), closed(108_000, 109_000)]);
        assert_means("+9,", &[Window { end: Nanos::MAX, ..open(109_000, 0) }]);
    }

    #[test]
    fn plain_seconds_before_the_recording_count_from_its_start_if_that_reaches_it() {
        assert_means("0.5,1.5", &[open(100_500, 101_500)]);
        assert_means(",30", &[open(100_000, 130_000)]);
        assert_means("98,99", &[closed(98_000, 99_000)]);
    }

    #[test]
    fn a_pipe_has_only_the_clocks_seconds() {
        assert_eq!(parse_times("0.5,1.5", &Pipe).ok(), Some(Times::new([closed(500, 1500)])));
        assert!(parse_times("+0.5,+1.5", &Pipe).is_err());
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["2,1", "10%/11", "soon", "+", "++1,2", "1s,2d", "s,", "2s,500ms", "1.0000000001,", "99999999999h,"]
        {
            assert!(parse_times(text, &TenSeconds).is_err(), "{text}");
        }
    }
}
