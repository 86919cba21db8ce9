//! A report as text.

use super::columns::Column;
use super::forest::{Forest, PrintedRow, Tables};
use super::hierarchy;
use super::layout::Report;
use super::sections::{Lines, Section};
use super::table::Table;
use crate::amounts;
use oxperf_analysis::parallel;
use oxperf_analysis::profile::{Estimate, Measure, Profile, Sum};
use oxperf_analysis::query::histogram::{CodeKey, Grouper, Key};
use oxperf_analysis::sums::{Dimension, Weighting};
use oxperf_base::Loss;
use oxperf_base::text::printable;
use oxperf_format::metadata::EventIndex;
use oxperf_format::tracepoint::Format;
use std::borrow::Cow;
use std::io::{self, Write};

const LINES_FOR_A_THREAD: usize = 1024;

impl Report {
    /// Every section, under what was selected and what was lost.
    pub fn print(&self, profile: &Profile, threads: usize, out: &mut dyn Write) -> io::Result<()> {
        if !self.is_quiet {
            self.print_preamble(profile, out)?;
        }
        let tables = Tables::new(profile, self, threads);
        let formats = profile.metadata.tracepoint_formats();
        for section in self.sections(profile) {
            if !self.is_quiet {
                self.print_totals(&tables.grouper, &section, out)?;
            }
            self.without_foreign_fields(&section, &formats).print_section(&tables, &section, out)?;
            writeln!(out, "\n")?;
        }
        Ok(())
    }

    /// As in perf, a table has no columns for the fields of other tracepoints.
    fn without_foreign_fields(&self, section: &Section, formats: &[Option<Format>]) -> Cow<'_, Self> {
        let events = section.events();
        let own_formats = || events.iter().filter_map(|event| formats.get(event.index())?.as_ref());
        let is_kept = |column: &Column| match column.key() {
            Some(Key::Dimension(Dimension::Field(name))) => own_formats().any(|format| format.field(name).is_some()),
            _ => true,
        };
        let mut report = Cow::Borrowed(self);
        if !self.columns.iter().all(is_kept) {
            report.to_mut().columns.retain(is_kept);
        }
        report
    }

    /// One table, with its headings and its call graphs.
    pub fn print_section(&self, tables: &Tables, section: &Section, out: &mut dyn Write) -> io::Result<()> {
        let Lines { mut lines, wholes } = self.lines(&tables.grouper, section);
        // A hierarchy's upper levels are sums of all rows.
        if !self.is_hierarchy {
            lines.retain(|line| self.is_shown(&line.sides, &wholes));
            lines.truncate(self.most_rows.unwrap_or(usize::MAX));
        }
        let table = Table::new(self, &lines, &wholes);
        if !self.is_quiet {
            if self.is_hierarchy { hierarchy::print_headings(&table, out)? } else { table.print_headings(out)? }
        }
        let forest = Forest::new(self, tables, section, &lines, wholes[0].period);
        let mut print = |rows: &[PrintedRow]| match &forest {
            Some(forest) => forest.print(rows, out),
            None => rows.iter().try_for_each(|row| out.write_all(row.text.as_bytes())),
        };
        if self.is_hierarchy {
            return print(&hierarchy::rows(&table, &lines));
        }
        let row_of = |index: usize| PrintedRow { text: table.line(&lines[index]) + "\n", line: Some(index) };
        let rows_from = |first: usize| Vec::from_iter((first..lines.len().min(first + LINES_FOR_A_THREAD)).map(row_of));
        let firsts: Vec<usize> = (0..lines.len()).step_by(LINES_FOR_A_THREAD).collect();
        for firsts in firsts.chunks(4 * tables.threads.max(1)) {
            for rows in parallel::map(tables.threads, firsts.iter().copied(), rows_from) {
                print(&rows)?;
            }
        }
        Ok(())
    }

    fn print_preamble(&self, profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
        let selection = &self.grouping.selection;
        for (name, list, key) in [
            ("comm", &selection.comms, Key::Comm),
            ("dso", &selection.dsos, Key::Code(CodeKey::Dso)),
            ("symbol", &selection.symbols, Key::Code(CodeKey::Symbol)),
        ] {
            if let [only] = &list[..]
                && self.grouping.keys.contains(&key)
            {
                writeln!(out, "# {name}: {}", printable(only))?;
            }
        }
        writeln!(out, "#\n# Total Lost Samples: {}", profile.ledger.lost())?;
        if let filtered @ 1.. = profile.ledger.count(Loss::Filtered) {
            writeln!(out, "# Total Dropped Samples: {filtered}")?;
        }
        let is_empty = |measure: &Measure| profile.total(&measure.events).samples == 0 && self.only_measure.is_none();
        for measure in profile.measures_even_if_empty().into_iter().filter(is_empty) {
            writeln!(out, "# Nothing was sampled of event '{}'", measure.name)?;
        }
        writeln!(out, "#")
    }

    /// Of what a side's shares are of, if it is of a heap.
    fn estimate(&self, grouper: &Grouper, events: &[EventIndex]) -> Option<Estimate> {
        let (profile, selection) = (grouper.profile, &self.grouping.selection);
        let is_shown = |sum: &&Sum| {
            let context = profile.context(sum);
            selection.shows_thread(context.pid, context.tid, &context.comm)
                && profile.function(sum.leaf).is_shown_by(selection)
        };
        profile.estimate(events, profile.sums_of(events).filter(|sum| !self.is_relative || is_shown(sum)).copied())
    }

    fn print_totals(&self, grouper: &Grouper, section: &Section, out: &mut dyn Write) -> io::Result<()> {
        let total = if self.is_relative {
            grouper.rows(&section.events()).iter().map(|row| row.weights.own).sum()
        } else {
            grouper.profile.total(&section.events())
        };
        let slices = self.time_slices.as_ref().map_or(String::new(), |text| format!(" (time slices: {text})"));
        let label = if self.weighting == Weighting::MemoryLatency { "Total weight " } else { "Event count (approx.)" };
        writeln!(out, "# Samples: {} of {}{slices}", count_of_samples(grouper.profile, total.samples), section.title)?;
        writeln!(out, "# {label}: {}", total.period)?;
        for estimate in section.sides.iter().filter_map(|events| self.estimate(grouper, events)) {
            writeln!(out, "{}", amounts::total_line(&estimate))?;
        }
        if let Some(socket) = self.grouping.socket {
            writeln!(out, "# Processor Socket: {socket}")?;
        }
        if let Some(keys) = &self.sort_order {
            writeln!(out, "# Sort order   : {}", printable(keys))?;
        }
        writeln!(out, "#")
    }
}

/// For a heading.
pub fn count_of_samples(profile: &Profile, samples: u64) -> String {
    if profile.metadata.counts_samples() { abbreviate(samples) } else { "an unknown number".to_owned() }
}

/// Like `12K`, with a blank in place of the letter for small numbers.
pub fn abbreviate(mut number: u64) -> String {
    let mut unit = ' ';
    for larger in ['K', 'M', 'G'] {
        if number > 1000 {
            number /= 1000;
            unit = larger;
        }
    }
    format!("{number}{unit}")
}
