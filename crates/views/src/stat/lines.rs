//! One line of `stat` in each style.

use super::{Counts, Entry, Figure, Moment, Stat, Style};
use crate::json;
use oxperf_events::metric::PlannedMetric;
use oxperf_format::stat::Aggregation;
use std::borrow::Cow;
use std::io::{self, Write};

pub struct Printer<'a> {
    pub stat: &'a Stat,
    pub counts: &'a Counts<'a>,
}

/// An aggregate's key in JSON, the width of its label, and whether its number of counters is shown.
fn aggregate_style(aggregation: Aggregation) -> Option<(&'static str, usize, bool)> {
    Some(match aggregation {
        Aggregation::Global => return None,
        Aggregation::Cpu => ("cpu", 7, false),
        Aggregation::Thread => ("thread", 16, false),
        Aggregation::Core => ("core", 18, true),
        Aggregation::Die => ("die", 12, true),
        Aggregation::Socket => ("socket", 6, true),
        Aggregation::Node => ("node", 6, true),
    })
}

fn metric_label(metric: &PlannedMetric) -> String {
    format!("{}  {}", metric.unit, metric.name)
}

/// Scripts split lines at the separator, so no field holds it. Nor can one start a quotation.
fn csv_field<'a>(text: &'a str, separator: &str) -> Cow<'a, str> {
    let stand_in = if separator.contains('_') { "." } else { "_" };
    if text.contains(separator) || text.contains('"') {
        text.replace(separator, stand_in).replace('"', "'").into()
    } else {
        text.into()
    }
}

impl Printer<'_> {
    fn aggregate_style(&self) -> Option<(&'static str, usize, bool)> {
        aggregate_style(self.counts.runs[0].aggregation)
    }

    fn metric_width(metric: &PlannedMetric) -> usize {
        metric_label(metric).chars().count().clamp(10, 256)
    }

    pub fn print_heading(&self, out: &mut dyn Write) -> io::Result<()> {
        let (stat, is_interval) = (self.stat, matches!(self.counts.moment, Moment::Interval(_)));
        let has_cgroups = !self.counts.cgroups.is_empty();
        match &stat.style {
            Style::Human if is_interval || stat.is_metric_only => {
                write!(out, "{}", if is_interval { "#           time " } else { "" })?;
                if let Some((name, width, has_counters)) = self.aggregate_style() {
                    write!(
                        out,
                        "{name:<0$}{1}",
                        if name == "thread" { 25 } else { width + 1 },
                        if has_counters { "ctrs " } else { "" }
                    )?;
                }
                if !stat.is_metric_only {
                    return writeln!(out, "{:>18} unit events", "counts");
                }
                stat.metrics
                    .iter()
                    .try_for_each(|metric| write!(out, " {:>1$} ", metric_label(metric), Self::metric_width(metric)))?;
                writeln!(out, "{}", if has_cgroups { " cgroup" } else { "" })
            }
            Style::Csv(separator) if stat.is_metric_only => {
                let (style, time) = (self.aggregate_style(), is_interval.then_some("time"));
                let keys = time
                    .into_iter()
                    .chain(style.map(|(name, ..)| name))
                    .chain(style.filter(|style| style.2).map(|_| "ctrs"))
                    .chain(has_cgroups.then_some("cgroup"));
                let names = keys.map(str::to_owned).chain(stat.metrics.iter().map(metric_label));
                names.into_iter().try_for_each(|name| write!(out, "{}{separator}", csv_field(&name, separator)))?;
                writeln!(out)
            }
            _ => Ok(()),
        }
    }

    /// What comes before the value: the time and the aggregate.
    fn print_start(&self, aggregate: usize, counters: usize, out: &mut dyn Write) -> io::Result<()> {
        match (self.counts.moment, &self.stat.style) {
            (Moment::Interval(time), Style::Human) => write!(out, "{:6}.{:09} ", time.as_secs(), time.subsec_nanos())?,
            (Moment::Interval(time), Style::Csv(separator)) => {
                write!(out, "{}.{:09}{separator}", time.as_secs(), time.subsec_nanos())?
            }
            (Moment::Interval(time), Style::Json) => {
                write!(out, "{{\"interval\" : {}.{:09}, ", time.as_secs(), time.subsec_nanos())?
            }
            (Moment::Summary, Style::Csv(separator)) if self.stat.marks_summary => write!(out, "summary{separator}")?,
            (_, Style::Json) => write!(out, "{{")?,
            _ => {}
        }
        let Some((key, width, has_counters)) = self.aggregate_style() else { return Ok(()) };
        let label = &self.counts.runs[0].aggregates[aggregate].label;
        match &self.stat.style {
            Style::Human if key == "thread" => {
                label.rsplit_once('-').map_or(Ok(()), |(name, tid)| write!(out, "{name:>width$}-{tid:<7} "))?
            }
            Style::Human => write!(out, "{label:<width$} ")?,
            Style::Csv(separator) => write!(out, "{}{separator}", csv_field(label, separator))?,
            Style::Json => write!(
                out,
                "\"{key}\" : {}, ",
                json(if key == "cpu" { label.trim_start_matches("CPU") } else { label })
            )?,
        }
        match &self.stat.style {
            _ if !has_counters => Ok(()),
            Style::Human => write!(out, "{counters:4} "),
            Style::Csv(separator) => write!(out, "{counters}{separator}"),
            Style::Json => write!(out, "\"counters\" : {counters}, "),
        }
    }

    fn value(&self, entry: &Entry, figure: Figure) -> Cow<'static, str> {
        let decimals = if self.stat.style == Style::Json {
            6
        } else if entry.scale.fract() != 0.0 {
            2
        } else {
            0
        };
        match (entry.is_supported, figure.is_counted) {
            (false, _) => "<not supported>".into(),
            (true, false) => "<not counted>".into(),
            (true, true) => self.stat.number(figure.value * entry.scale, decimals).into(),
        }
    }

    pub fn print_entry(&self, entry: &Entry, aggregate: usize, cgroup: usize, out: &mut dyn Write) -> io::Result<()> {
        let (stat, counters) = (self.stat, self.counts.counters(entry, aggregate));
        if counters == 0 && (entry.is_supported || aggregate > 0) {
            return Ok(());
        }
        let figure = self.counts.figure(entry, aggregate, cgroup);
        let has_cgroups = stat.entries.iter().any(|entry| entry.cgroup.is_some());
        let cgroup_name =
            self.counts.cgroups.get(cgroup).or(entry.cgroup.as_ref()).map(String::as_str).or(has_cgroups.then_some(""));
        let mut metrics = entry
            .metrics
            .iter()
            .map(|metric| &stat.metrics[*metric])
            .map(|metric| (stat.metric_value(metric, self.counts, aggregate, cgroup), metric));
        let value = self.value(entry, figure);
        let mut line = Line {
            value: &value,
            unit: &entry.unit,
            name: &entry.name,
            cgroup: cgroup_name,
            figure,
            metric: metrics.next(),
        };
        loop {
            self.print_start(aggregate, counters, out)?;
            match &stat.style {
                Style::Human => line.print_human(out)?,
                Style::Csv(separator) => line.print_csv(separator, out)?,
                Style::Json => line.print_json(out)?,
            }
            // Each further metric has a line to itself.
            let Some(metric) = metrics.next() else { return Ok(()) };
            line = Line { value: "", unit: "", name: "", metric: Some(metric), ..line };
        }
    }

    pub fn print_metrics(&self, aggregate: usize, cgroup: usize, out: &mut dyn Write) -> io::Result<()> {
        let stat = self.stat;
        self.print_start(aggregate, self.counts.runs[0].aggregates[aggregate].places.len(), out)?;
        let values = stat.metrics.iter().map(|metric| {
            (metric, Some(stat.metric_value(metric, self.counts, aggregate, cgroup)).filter(|value| value.is_finite()))
        });
        let (cgroup, text) = (self.counts.cgroups.get(cgroup), |value: Option<f64>, absent: &str| {
            value.map_or(absent.to_owned(), |value| format!("{value:.1}"))
        });
        match &stat.style {
            Style::Human => {
                values.into_iter().try_for_each(|(metric, value)| {
                    write!(out, " {:>1$} ", text(value, "nan"), Self::metric_width(metric))
                })?;
                writeln!(out, "{}", cgroup.map(|name| format!(" {name}")).unwrap_or_default())
            }
            Style::Csv(separator) => {
                cgroup.iter().try_for_each(|name| write!(out, "{}{separator}", csv_field(name, separator)))?;
                writeln!(out, "{}", values.map(|(_, value)| text(value, "") + separator).collect::<String>())
            }
            Style::Json => {
                let pairs = values
                    .map(|(metric, value)| format!("{} : \"{}\"", json(&metric_label(metric)), text(value, "none")));
                writeln!(
                    out,
                    "{}}}",
                    cgroup
                        .map(|name| format!("\"cgroup\" : {}", json(name)))
                        .into_iter()
                        .chain(pairs)
                        .collect::<Vec<_>>()
                        .join(", ")
                )
            }
        }
    }
}

struct Line<'a> {
    value: &'a str,
    unit: &'a str,
    /// Empty on a line that has only a metric.
    name: &'a str,
    cgroup: Option<&'a str>,
    figure: Figure,
    metric: Option<(f64, &'a PlannedMetric)>,
}

impl Line<'_> {
    fn print_human(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { value, unit, name, figure, .. } = self;
        write!(out, "{value:>18} {unit:<4} {name:<32}")?;
        self.cgroup.map_or(Ok(()), |cgroup| write!(out, " {cgroup:<16}"))?;
        match self.metric {
            Some((value, metric)) if value.is_finite() => write!(out, " # {value:8.1} {:<26}", metric_label(metric))?,
            Some((_, metric)) => write!(out, " # {:>8} {:<26}", "nan", metric_label(metric))?,
            None => write!(out, "{:38}", "")?,
        }
        figure
            .spread
            .filter(|spread| *spread > 0.0 && !name.is_empty())
            .map_or(Ok(()), |spread| write!(out, "  ( +-{spread:6.2}% )"))?;
        if figure.running_percent < 100.0 && !name.is_empty() {
            write!(out, "  ({:.2}%)", figure.running_percent)?;
        }
        writeln!(out)
    }

    fn print_csv(&self, separator: &str, out: &mut dyn Write) -> io::Result<()> {
        let Self { value, unit, name, figure, .. } = self;
        [value, unit, name]
            .into_iter()
            .chain(&self.cgroup)
            .try_for_each(|field| write!(out, "{}{separator}", csv_field(field, separator)))?;
        figure.spread.map_or(Ok(()), |spread| write!(out, "{spread:.2}%{separator}"))?;
        write!(out, "{}{separator}{:.2}{separator}", figure.running, figure.running_percent)?;
        self.metric.filter(|(value, _)| value.is_finite()).map_or(Ok(()), |(value, _)| write!(out, "{value:.1}"))?;
        writeln!(
            out,
            "{separator}{}",
            csv_field(&self.metric.map(|(_, metric)| metric_label(metric)).unwrap_or_default(), separator)
        )
    }

    fn print_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { value, unit, name, figure, .. } = self;
        if !name.is_empty() {
            write!(out, "\"counter-value\" : \"{value}\", \"unit\" : {}, \"event\" : {}, ", json(unit), json(name))?;
        }
        self.cgroup.map_or(Ok(()), |cgroup| write!(out, "\"cgroup\" : {}, ", json(cgroup)))?;
        figure.spread.map_or(Ok(()), |spread| write!(out, "\"variance\" : {spread:.2}, "))?;
        write!(out, "\"event-runtime\" : {}, \"pcnt-running\" : {:.2}", figure.running, figure.running_percent)?;
        if let Some((value, metric)) = self.metric {
            let value = if value.is_finite() { format!("{value:.6}") } else { "nan".to_owned() };
            write!(out, ", \"metric-value\" : \"{value}\", \"metric-unit\" : {}", json(&metric_label(metric)))?;
        }
        writeln!(out, "}}")
    }
}
