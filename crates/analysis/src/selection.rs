//! Which samples a user asks to see.

use crate::code::Module;
use crate::feed::Observation;
use oxperf_base::{Cpu, Error, Nanos, Pid, Result, Tid};
use oxperf_format::memory::{DataSource, Operation};
use oxperf_format::sample::Origin;
use std::ops::RangeInclusive;

/// The samples to show. Every list that is empty selects all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// When they were taken.
    pub times: Vec<RangeInclusive<Nanos>>,
    /// Where they were taken.
    pub cpus: Vec<Cpu>,
    /// How many threads were running then.
    pub parallelism: Vec<u32>,
    /// What their instructions did with memory.
    pub operations: Vec<Operation>,
    /// Their processes.
    pub pids: Vec<Pid>,
    /// Their threads.
    pub tids: Vec<Tid>,
    /// The names of their threads.
    pub comms: Vec<String>,
    /// The names or paths of the modules that they fell in.
    pub dsos: Vec<String>,
    /// The functions that they fell in.
    pub symbols: Vec<String>,
}

fn selects<T: PartialEq<V>, V: ?Sized>(list: &[T], value: &V) -> bool {
    list.is_empty() || list.iter().any(|item| item == value)
}

impl Selection {
    /// Samples outside the time and the CPUs count for nothing. The others count towards the totals even when hidden.
    #[inline]
    pub fn counts(&self, observation: &Observation) -> bool {
        let source = DataSource(observation.sample.data_src);
        (self.operations.is_empty() || self.operations.iter().any(|operation| source.is(*operation)))
            && self.covers(&observation.sample.origin)
            && selects(&self.parallelism, &u32::from(observation.item.parallelism))
    }

    /// Whether a record is from one of the selected times and CPUs.
    #[inline]
    pub fn covers(&self, origin: &Origin) -> bool {
        selects(&self.cpus, &origin.cpu)
            && (self.times.is_empty() || self.times.iter().any(|range| range.contains(&origin.time)))
    }

    /// Whether a thread's samples are shown.
    #[inline]
    pub fn shows_thread(&self, pid: Pid, tid: Tid, comm: &str) -> bool {
        selects(&self.pids, &pid) && selects(&self.tids, &tid) && selects(&self.comms, comm)
    }

    /// Whether [`Self::shows_code`] can hide anything, and so needs a sample's names.
    pub fn restricts_code(&self) -> bool {
        !self.dsos.is_empty() || !self.symbols.is_empty()
    }

    /// Whether the samples in a function are shown. Its name selects all overloads, and its signature one.
    pub fn shows_code(&self, module: &Module, name: Option<&str>, signature: Option<&str>) -> bool {
        (selects(&self.dsos, &*module.name) || selects(&self.dsos, &*module.path))
            && (selects(&self.symbols, name.unwrap_or("[unknown]"))
                || signature.is_some_and(|signature| selects(&self.symbols, signature)))
    }
}

/// Parses `--time`: ranges of seconds such as `1.5,2.5`, or shares of the recording such as `10%/2` and `0%-10%`.
/// `span` gives the times of the first and the last sample, and is called only for shares.
pub fn parse_times(
    text: &str,
    span: impl FnOnce() -> Result<RangeInclusive<Nanos>>,
) -> Result<Vec<RangeInclusive<Nanos>>> {
    let invalid = || {
        Error::new(format!("invalid time range `{}`", oxperf_base::text::printable(text)))
            .help("write START,END in seconds as `script` prints them (either may be left out), or shares such as `10%/2` or `0%-10%`")
    };
    let ranges: Option<Vec<_>> = if text.contains('%') {
        let (first, last) = span()?.into_inner();
        let at = |percent: f64| first + Nanos(((last - first).0 as f64 * percent / 100.0) as u64);
        let range = |(from, to): (f64, f64)| at(from)..=if to >= 100.0 { last } else { at(to) - Nanos(1) };
        text.split(',').map(|part| parse_share(part.trim()).map(range)).collect()
    } else {
        let bound = |text: &str, absent| if text.is_empty() { Some(absent) } else { parse_seconds(text) };
        let range = |part: &str| {
            let (start, end) = part.split_once(',').unwrap_or((part, ""));
            Some(bound(start, Nanos::ZERO)?..=bound(end, Nanos::MAX)?).filter(|range| !range.is_empty())
        };
        text.replace(", ", ",").split_whitespace().map(range).collect()
    };
    ranges.ok_or_else(invalid)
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

fn parse_seconds(text: &str) -> Option<Nanos> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let nanoseconds: u64 = format!("{fraction:0<9}").parse().ok().filter(|_| fraction.len() <= 9)?;
    whole.parse::<u64>().ok()?.checked_mul(1_000_000_000)?.checked_add(nanoseconds).map(Nanos)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seconds_and_shares() {
        let parse = |text| parse_times(text, || Ok(Nanos(1000)..=Nanos(2000))).ok();
        let range = |first, last| Nanos(first)..=Nanos(last);
        assert_eq!(parse("1.5,2 3,"), Some(vec![range(1_500_000_000, 2_000_000_000), range(3_000_000_000, u64::MAX)]));
        assert_eq!(parse("10%/2,90%-100%"), Some(vec![range(1100, 1199), range(1900, 2000)]));
        assert_eq!([parse("2,1"), parse("10%/11"), parse("soon")], [None, None, None]);
    }
}
