//! Which rows are read, and how much of each is kept.

use crate::labels::{DATE, PID, THREAD, TID};
use chrono::{DateTime, NaiveDate, NaiveDateTime};
use oxperf_base::text::printable;
use oxperf_base::{Error, Result};
use std::collections::BTreeMap;
use std::ops::Range;

/// The key by which a condition chooses events.
pub(crate) const EVENT: &str = "event";

/// The rows to read. The default is all.
#[derive(Clone, Debug, Default)]
pub struct Conditions {
    /// For each key, the values that will do. An empty one stands for none.
    values: BTreeMap<String, Vec<String>>,
    /// The earliest start of an interval, in nanoseconds since 1970.
    pub since: Option<i64>,
    /// The first start that is too late.
    pub until: Option<i64>,
}

impl Conditions {
    /// Takes `KEY=VALUE`. A row must have one of the values of each key.
    pub fn require(&mut self, text: &str) -> Result<()> {
        let is_key = |key: &str| !key.is_empty() && !key.ends_with(['!', '<', '>']);
        let Some((key, value)) = text.split_once('=').filter(|(key, _)| is_key(key)) else {
            return Err(Error::at("invalid condition", text, 0..text.len())
                .help("write KEY=VALUE, such as `host=web-3`; for more than equality, use a query"));
        };
        self.values.entry(key.trim().to_lowercase()).or_default().push(printable(value).into_owned());
        Ok(())
    }

    /// Whether it leaves nothing out.
    pub fn is_all(&self) -> bool {
        self.values.is_empty() && !self.is_of_times()
    }

    pub(crate) fn is_of_times(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }

    /// Whether a row can have this value.
    pub(crate) fn allows(&self, key: &str, value: &str) -> bool {
        self.values.get(key).is_none_or(|values| values.iter().any(|wanted| *wanted == printable(value)))
    }

    /// Whether an interval can start at some of these times.
    pub(crate) fn allows_some_of(&self, times: &Range<i64>) -> bool {
        self.since.is_none_or(|since| since < times.end) && self.until.is_none_or(|until| times.start < until)
    }

    /// For a row that has no time, `None`.
    pub(crate) fn allows_start(&self, start: Option<i64>) -> bool {
        start.map_or(!self.is_of_times(), |start| self.allows_some_of(&(start..start.saturating_add(1))))
    }
}

/// A day, or a time such as `2027-01-02T12:00`, as nanoseconds since 1970. It is in UTC unless it has an offset.
pub fn parse_time(text: &str) -> Option<i64> {
    let spaced = text.replace('T', " ");
    let plain = spaced.trim_end_matches('Z');
    let with_offset = |form: &str| Some(DateTime::parse_from_str(plain, &format!("{form}%#z")).ok()?.naive_utc());
    let in_form = |form: &str| with_offset(form).or_else(|| NaiveDateTime::parse_from_str(plain, form).ok());
    let midnight = || NaiveDate::parse_from_str(plain, "%Y-%m-%d").ok()?.and_hms_opt(0, 0, 0);
    let time = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M"].into_iter().find_map(in_form).or_else(midnight)?;
    time.and_utc().timestamp_nanos_opt()
}

/// What tells rows apart once they are read, besides their event, stack and thread's name. Those that differ only in
/// the rest are summed, which is what lets a large folder fit into memory.
#[derive(Clone, Debug, Default)]
pub struct Kept {
    /// Their intervals, and all their labels.
    pub origins: bool,
    /// The ids of their processes and threads.
    pub ids: bool,
    /// These labels.
    pub labels: Vec<String>,
    /// Their frames' files and lines.
    pub lines: bool,
}

impl Kept {
    pub(crate) fn has_label(&self, key: &str) -> bool {
        // The date is in the time already.
        self.origins && key != DATE
            || key == THREAD
            || self.ids && [PID, TID].contains(&key)
            || self.labels.iter().any(|label| label == key)
    }
}

/// What is read of a table.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Which rows.
    pub conditions: Conditions,
    /// How much of each.
    pub kept: Kept,
}

#[cfg(test)]
impl Scope {
    pub(crate) fn whole() -> Self {
        Self { kept: Kept { origins: true, lines: true, ..Kept::default() }, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::NOON;

    #[test]
    fn times_are_read_as_people_and_engines_write_them() {
        for text in [
            "2027-01-02T12:00",
            "2027-01-02 12:00:00",
            "2027-01-02T12:00:00.000Z",
            "2027-01-02T13:00+01:00",
            "2027-01-02 12:00:00+00",
        ] {
            assert_eq!(parse_time(text), Some(NOON.start), "{text}");
        }
        assert_eq!(parse_time("2027-01-02"), Some(NOON.start - 720 * NOON.duration));
        assert_eq!(["12:00", "2027-13-01", "9999-01-01", ""].map(parse_time), [None; 4]);
    }

    #[test]
    fn a_range_has_its_start_but_not_its_end() {
        let conditions = Conditions { since: Some(10), until: Some(20), ..Conditions::default() };
        assert_eq!([9, 10, 19, 20].map(|start| conditions.allows_start(Some(start))), [false, true, true, false]);
        assert_eq!(
            [0..10, 0..11, 19..30, 20..30].map(|day| conditions.allows_some_of(&day)),
            [false, true, true, false]
        );
        assert!(!conditions.allows_start(None) && Conditions::default().allows_start(None));
    }

    #[test]
    fn any_value_of_a_key_will_do() {
        let mut conditions = Conditions::default();
        for text in ["host=a", "HOST=b=c", "pod="] {
            conditions.require(text).unwrap();
        }
        assert_eq!(["a", "b=c", "b", ""].map(|host| conditions.allows("host", host)), [true, true, false, false]);
        assert!(conditions.allows("pod", "") && !conditions.allows("pod", "x") && conditions.allows("unit", "x"));
        assert!(conditions.require("host!=a").is_err() && conditions.require("host").is_err());
    }
}
