//! The part of a line that shows one entry, in each style.

use super::counts::MeanCount;
use crate::text::json;
use std::borrow::Cow;
use std::io::{self, Write};

/// What people see for a metric that cannot be worked out.
pub(super) const NO_VALUE: &str = "n/a";

/// Scripts split lines at the separator, so no field holds it. Nor can one start a quotation.
pub(super) fn csv_field<'a>(text: &'a str, separator: &str) -> Cow<'a, str> {
    let stand_in = if separator.contains('_') { "." } else { "_" };
    if text.contains(separator) || text.contains('"') {
        text.replace(separator, stand_in).replace('"', "'").into()
    } else {
        text.into()
    }
}

pub(super) struct MetricValue {
    /// Its unit and its name.
    pub label: String,
    pub value: Option<f64>,
    pub is_past_threshold: Option<bool>,
}

impl MetricValue {
    /// With one digit after the point, or else `absent`.
    pub fn text(&self, absent: &str) -> String {
        self.value.map_or(absent.to_owned(), |value| format!("{value:.1}"))
    }
}

pub(super) struct EntryLine<'a> {
    pub value: &'a str,
    pub unit: &'a str,
    /// Empty on a line that has only a metric.
    pub name: &'a str,
    pub cgroup: Option<&'a str>,
    pub count: MeanCount,
    pub metric: Option<MetricValue>,
}

impl EntryLine<'_> {
    pub fn print_human(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { value, unit, name, count, .. } = self;
        write!(out, "{value:>18} {unit:<4} {name:<32}")?;
        if let Some(cgroup) = self.cgroup {
            write!(out, " {cgroup:<16}")?;
        }
        // An entry that was not counted says so itself, which explains why its metric is missing.
        match self.metric.as_ref().filter(|metric| metric.value.is_some() || count.is_counted || name.is_empty()) {
            Some(metric) => write!(out, " # {:>8} {:<26}", metric.text(NO_VALUE), metric.label)?,
            None => write!(out, "{:38}", "")?,
        }
        if !name.is_empty() {
            if let Some(spread) = count.spread.filter(|spread| *spread > 0.0) {
                write!(out, "  ( +-{spread:6.2}% )")?;
            }
            if count.running_percent < 100.0 {
                write!(out, "  ({:.2}%)", count.running_percent)?;
            }
        }
        writeln!(out)
    }

    pub fn print_csv(&self, separator: &str, out: &mut dyn Write) -> io::Result<()> {
        let Self { value, unit, name, count, .. } = self;
        for field in [value, unit, name].into_iter().chain(&self.cgroup) {
            write!(out, "{}{separator}", csv_field(field, separator))?;
        }
        if let Some(spread) = count.spread {
            write!(out, "{spread:.2}%{separator}")?;
        }
        write!(out, "{}{separator}{:.2}{separator}", count.running, count.running_percent)?;
        match &self.metric {
            Some(metric) => writeln!(out, "{}{separator}{}", metric.text(""), csv_field(&metric.label, separator)),
            None => writeln!(out, "{separator}{}", csv_field("", separator)),
        }
    }

    /// The object has been opened.
    pub fn print_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { value, unit, name, count, .. } = self;
        if !name.is_empty() {
            write!(out, r#""counter-value" : "{value}", "unit" : {}, "event" : {}, "#, json(unit), json(name))?;
        }
        if let Some(cgroup) = self.cgroup {
            write!(out, r#""cgroup" : {}, "#, json(cgroup))?;
        }
        if let Some(spread) = count.spread {
            write!(out, r#""variance" : {spread:.2}, "#)?;
        }
        write!(out, r#""event-runtime" : {}, "pcnt-running" : {:.2}"#, count.running, count.running_percent)?;
        if let Some(MetricValue { label, value, is_past_threshold }) = &self.metric {
            let value = value.map_or("nan".to_owned(), |value| format!("{value:.6}"));
            write!(out, r#", "metric-value" : "{value}", "metric-unit" : {}"#, json(label))?;
            if let Some(is_past) = is_past_threshold {
                write!(out, r#", "metric-threshold" : "{}""#, if *is_past { "bad" } else { "good" })?;
            }
        }
        writeln!(out, "}}")
    }
}
