//! Lays a report's lines out in columns.

use super::breakdown::BreakdownColumn;
use super::columns::{Column, Figure, Whole};
use super::layout::Report;
use super::sections::Line;
use crate::amounts;
use crate::text::align_right;
use oxperf_analysis::query::histogram::{Cell, CodeKey, Key, RowWeights};
use std::io::{self, Write};

/// The formatter takes no wider, and no terminal is.
const WIDEST_KEY: usize = 4096;
/// A figure is there once for each side.
const WIDEST_FIGURE: usize = 256;

pub(crate) struct Table<'a> {
    pub report: &'a Report,
    /// By side.
    pub wholes: &'a [Whole],
    /// By the grouping's keys.
    pub key_widths: Vec<usize>,
    pub breakdowns: Vec<BreakdownColumn>,
}

/// The width that the user has given a column.
fn chosen_width(report: &Report, column: &Column) -> Option<usize> {
    let position = report.columns.iter().position(|shown| shown == column)?;
    report.widths.get(position).copied().filter(|width| *width > 0)
}

impl<'a> Table<'a> {
    pub fn new(report: &'a Report, lines: &[Line], wholes: &'a [Whole]) -> Self {
        let mut key_widths = Vec::new();
        for (index, key) in report.grouping.keys.iter().enumerate() {
            let column = Column::Key(key.clone());
            let cells = lines.iter().map(|line| &line.row.cells[index]);
            let widths = cells.map(|cell| cell.prefix.len() + cell.text.chars().count());
            let fitting = || widths.fold(column.heading(false).len().max(column.least_width()), usize::max);
            key_widths.push(chosen_width(report, &column).unwrap_or_else(fitting).min(WIDEST_KEY));
        }
        let breakdowns =
            report.columns.iter().filter_map(Column::breakdown).map(|kind| BreakdownColumn::new(kind, lines));
        Self { report, wholes, key_widths, breakdowns: breakdowns.collect() }
    }

    fn breakdown(&self, column: &Column) -> Option<&BreakdownColumn> {
        self.breakdowns.iter().find(|known| Some(known.breakdown) == column.breakdown())
    }

    fn cell_index(&self, key: &Key) -> usize {
        self.report.cell_index(key).unwrap_or(0)
    }

    fn figure_width(&self, figure: Figure) -> usize {
        chosen_width(self.report, &Column::Figure(figure)).map_or(figure.width(), |width| width.min(WIDEST_FIGURE))
    }

    pub fn separator(&self) -> &str {
        self.report.separator.as_deref().unwrap_or("  ")
    }

    /// Their unit, if all sides have the same.
    fn heading_of_amounts(&self) -> &'static str {
        match self.wholes {
            [Whole { heap: Some(heap), .. }] => amounts::heading(*heap),
            _ => "Amount",
        }
    }

    pub fn heading(&self, column: &Column) -> String {
        let heading = match column {
            Column::Figure(Figure::Amount | Figure::ChildrenAmount) => self.heading_of_amounts().to_owned(),
            _ => column.heading(self.report.grouping.children),
        };
        match column {
            Column::Figure(figure) => align_right(&heading, self.figure_width(*figure) * self.wholes.len()),
            Column::Key(key) => format!("{heading:<0$.0$}", self.key_widths[self.cell_index(key)]),
            Column::Mean(_) => format!("{heading:>8}"),
            Column::Breakdown(_) => self.breakdown(column).map(BreakdownColumn::heading).unwrap_or_default(),
        }
    }

    pub fn headings(&self) -> Vec<String> {
        self.report.columns.iter().map(|column| self.heading(column)).collect()
    }

    pub fn print_headings(&self, out: &mut dyn Write) -> io::Result<()> {
        let headings = self.headings();
        if !self.breakdowns.is_empty() {
            let title = |(column, heading): (&Column, &String)| match self.breakdown(column) {
                Some(breakdown) => breakdown.title(&column.heading(false)),
                None => " ".repeat(heading.chars().count()),
            };
            let titles: Vec<String> = self.report.columns.iter().zip(&headings).map(title).collect();
            writeln!(out, "# {}", titles.join(self.separator()))?;
        }
        writeln!(out, "# {}", headings.join(self.separator()))?;
        if self.report.separator.is_none() {
            let rules: Vec<String> = headings.iter().map(|heading| ".".repeat(heading.chars().count())).collect();
            writeln!(out, "# {}\n#", rules.join("  "))?;
        }
        Ok(())
    }

    /// One figure of every side.
    pub fn figure(&self, figure: Figure, sides: &[RowWeights]) -> String {
        let width = self.figure_width(figure);
        let pad = |text: String| match self.report.separator {
            Some(_) => format!(" {text:<0$}", width - 1),
            None => format!("{text:>width$}"),
        };
        // Fields are for programs, which want plain numbers.
        let as_shown = |whole: &Whole| Whole { heap: whole.heap.filter(|_| self.report.separator.is_none()), ..*whole };
        sides.iter().zip(self.wholes).map(|(weights, whole)| pad(figure.text(weights, as_shown(whole)))).collect()
    }

    /// `index` is that of its key in the grouping.
    pub fn cell(&self, index: usize, cell: &Cell, is_last: bool) -> String {
        let width = self.key_widths[index];
        let mut text = cell.to_string();
        // The separator is the one text that a field never holds.
        if let Some(separator) = &self.report.separator
            && !separator.is_empty()
        {
            text = text.replace(separator, ".");
        }
        if self.report.widths.iter().any(|width| *width > 0) {
            text = text.chars().take(width).collect();
        }
        let is_ragged = matches!(self.report.grouping.keys[index], Key::Code(CodeKey::Symbol | CodeKey::SourceFile));
        if is_last && is_ragged { text } else { format!("{text:<width$}") }
    }

    pub fn line(&self, line: &Line) -> String {
        let columns = &self.report.columns;
        let mut text = if self.report.separator.is_some() { "" } else { "  " }.to_owned();
        for (position, column) in columns.iter().enumerate() {
            let is_last = position + 1 == columns.len();
            text += &match column {
                Column::Figure(figure) => self.figure(*figure, &line.sides),
                Column::Mean(dimension) => format!("{:8.1}", line.mean(dimension)),
                Column::Breakdown(_) => {
                    self.breakdown(column).map(|parts| parts.text(line, self.wholes[0].period)).unwrap_or_default()
                }
                Column::Key(key) => {
                    let index = self.cell_index(key);
                    self.cell(index, &line.row.cells[index], is_last)
                }
            };
            if !is_last {
                text += self.separator();
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heading_spans_the_figures_of_any_number_of_events() {
        let (report, wholes) = (Report::default(), vec![Whole::default(); 8192]);
        let heading = Table::new(&report, &[], &wholes).heading(&Column::Figure(Figure::Overhead));
        assert_eq!((heading.len(), heading.trim_start()), (8 * 8192, "Overhead"));
    }
}
