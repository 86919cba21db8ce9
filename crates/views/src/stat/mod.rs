//! `stat`'s results, for people, as CSV, as JSON and for Prometheus.

mod lines;
pub mod prometheus;
pub mod tree;

use oxperf_analysis::counts::{CountTable, mean_and_error};
use oxperf_events::metric::PlannedMetric;
use oxperf_format::stat::{Aggregation, Count};
use std::io::{self, Write};
use std::time::Duration;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Style {
    #[default]
    Human,
    /// With the separator.
    Csv(String),
    Json,
}

/// A line of the output. Several counters make one where an event exists on several uncore PMUs.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub name: String,
    pub unit: String,
    pub scale: f64,
    pub events: Vec<usize>,
    pub is_supported: bool,
    /// Measured once for the whole run, not at each place.
    pub is_tool: bool,
    /// Counted only for the sake of a metric.
    pub is_hidden: bool,
    /// That of `-G`.
    pub cgroup: Option<String>,
    /// Indices of the metrics that are shown beside it.
    pub metrics: Vec<usize>,
}

/// What is counted and how it is shown.
#[derive(Clone, Debug, Default)]
pub struct Stat {
    pub style: Style,
    pub entries: Vec<Entry>,
    pub metrics: Vec<PlannedMetric>,
    /// The entries that make up each event that metrics refer to.
    pub metric_inputs: Vec<Vec<usize>>,
    pub is_metric_only: bool,
    /// Set between groups of three digits.
    pub thousands: String,
    /// Whether CSV's summary lines start with the word.
    pub marks_summary: bool,
}

/// When the counts are from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Whole,
    Interval(Duration),
    /// The whole, after intervals.
    Summary,
}

/// The counts to show: of one run, or of each of several.
#[derive(Clone, Copy)]
pub struct Counts<'a> {
    pub runs: &'a [CountTable],
    /// Empty unless every event was counted for each.
    pub cgroups: &'a [String],
    /// Whether an event has a counter at a place.
    pub applies: &'a dyn Fn(usize, usize) -> bool,
    pub moment: Moment,
}

/// One entry's count at one aggregate and cgroup, as a mean over the runs.
#[derive(Clone, Copy)]
struct Figure {
    /// In the event's own unit, before its scale.
    value: f64,
    /// The standard error, in percent.
    spread: Option<f64>,
    running: u64,
    running_percent: f64,
    is_counted: bool,
}

impl Counts<'_> {
    fn of_run(&self, run: &CountTable, entry: &Entry, aggregate: usize, cgroup: usize) -> Count {
        let count =
            |event: &usize| if entry.is_tool { run.of_whole_run(*event) } else { run.get(aggregate, cgroup, *event) };
        entry.events.iter().map(count).fold(Count::default(), Count::plus)
    }

    fn figure(&self, entry: &Entry, aggregate: usize, cgroup: usize) -> Figure {
        let counts = self.runs.iter().map(|run| self.of_run(run, entry, aggregate, cgroup));
        let ((value, error), total) = (
            mean_and_error(counts.clone().map(|count| count.value as f64)),
            counts.fold(Count::default(), Count::plus),
        );
        Figure {
            value,
            spread: (self.runs.len() > 1).then(|| if value > 0.0 { 100.0 * error / value } else { 0.0 }),
            running: total.running / self.runs.len() as u64,
            running_percent: if total.running == total.enabled {
                100.0
            } else {
                100.0 * total.running as f64 / total.enabled as f64
            },
            is_counted: entry.is_supported && (total.running > 0 || entry.is_tool),
        }
    }

    /// How many of an aggregate's places count an entry.
    fn counters(&self, entry: &Entry, aggregate: usize) -> usize {
        let places = &self.runs[0].aggregates[aggregate].places;
        if entry.is_tool {
            usize::from(aggregate == 0)
        } else {
            places.iter().filter(|place| entry.events.iter().any(|event| (self.applies)(*event, **place))).count()
        }
    }
}

/// The times of one run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    pub elapsed: Duration,
    /// The workload's user and system time.
    pub cpu: Option<[Duration; 2]>,
}

impl Stat {
    fn metric_value(&self, metric: &PlannedMetric, counts: &Counts, aggregate: usize, cgroup: usize) -> f64 {
        let input = |input: usize| {
            let figures = self.metric_inputs[input]
                .iter()
                .map(|entry| (&self.entries[*entry], counts.figure(&self.entries[*entry], aggregate, cgroup)));
            // Metrics take clocks in nanoseconds, but other events in their unit.
            let values = figures
                .filter(|(_, figure)| figure.is_counted)
                .map(|(entry, figure)| figure.value * if entry.unit == "msec" { 1.0 } else { entry.scale });
            values.reduce(|sum, value| sum + value).unwrap_or(f64::NAN)
        };
        metric.expression.evaluate(&input) * metric.scale
    }

    /// `subject` is like `'ls'` or `process id '1'`.
    pub fn print_title(&self, subject: &str, runs: usize, out: &mut dyn Write) -> io::Result<()> {
        if self.style != Style::Human {
            return Ok(());
        }
        writeln!(
            out,
            "\n Performance counter stats for {subject}{}:\n",
            if runs > 1 { format!(" ({runs} runs)") } else { String::new() }
        )
    }

    pub fn print_counts(&self, counts: &Counts, has_heading: bool, out: &mut dyn Write) -> io::Result<()> {
        let (table, printer) = (&counts.runs[0], lines::Printer { stat: self, counts });
        if has_heading {
            printer.print_heading(out)?;
        }
        let (aggregates, cgroups) = (0..table.aggregates.len(), 0..counts.cgroups.len().max(1));
        if self.is_metric_only {
            return aggregates.into_iter().try_for_each(|aggregate| {
                cgroups.clone().try_for_each(|cgroup| printer.print_metrics(aggregate, cgroup, out))
            });
        }
        let each_entry = |print: &mut dyn FnMut(&Entry, usize) -> io::Result<()>| {
            cgroups.clone().try_for_each(|cgroup| {
                self.entries.iter().filter(|entry| !entry.is_hidden).try_for_each(|entry| print(entry, cgroup))
            })
        };
        // CPUs and threads are listed event by event, and larger units one after another.
        if matches!(table.aggregation, Aggregation::Cpu | Aggregation::Thread) {
            each_entry(&mut |entry, cgroup| {
                aggregates.clone().try_for_each(|aggregate| printer.print_entry(entry, aggregate, cgroup, out))
            })
        } else {
            aggregates.into_iter().try_for_each(|aggregate| {
                each_entry(&mut |entry, cgroup| printer.print_entry(entry, aggregate, cgroup, out))
            })
        }
    }

    pub fn print_times(&self, runs: &[Times], out: &mut dyn Write) -> io::Result<()> {
        if self.style != Style::Human {
            return Ok(());
        }
        let (mean, error) = mean_and_error(runs.iter().map(|run| run.elapsed.as_secs_f64()));
        let gap = if self.entries.is_empty() { "" } else { "\n" };
        match runs {
            [Times { cpu: Some([user, system]), .. }] => {
                writeln!(
                    out,
                    "{gap} {mean:17.9} seconds time elapsed\n\n {:17.9} seconds user\n {:17.9} seconds sys\n\n",
                    user.as_secs_f64(),
                    system.as_secs_f64()
                )
            }
            [_] => writeln!(out, "{gap} {mean:17.9} seconds time elapsed\n"),
            _ => writeln!(
                out,
                "{gap} {mean:17.9} +- {error:.9} seconds time elapsed  ( +-{:6.2}% )\n",
                100.0 * error / mean
            ),
        }
    }

    /// A number with a point, whatever the locale, and with its thousands set apart if that is wanted.
    fn number(&self, value: f64, decimals: usize) -> String {
        let mut text = format!("{value:.decimals$}");
        if self.style == Style::Human && !self.thousands.is_empty() {
            let digits = text.find('.').unwrap_or(text.len());
            (1..digits).rev().skip(2).step_by(3).for_each(|position| text.insert_str(position, &self.thousands));
        }
        text
    }
}
