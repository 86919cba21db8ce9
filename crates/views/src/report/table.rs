//! Lays a report's lines out in columns.

use super::{Column, Figure, Line, Report, Whole};
use oxperf_analysis::query::histogram::{Cell, CodeKey, Key, RowWeights};
use std::io::{self, Write};

/// The formatter takes no wider, and no terminal is.
const WIDEST: usize = 4096;

pub struct Table<'a> {
    pub report: &'a Report,
    pub wholes: &'a [Whole],
    /// By the grouping's keys.
    pub key_widths: Vec<usize>,
}

impl<'a> Table<'a> {
    pub fn new(report: &'a Report, lines: &[Line], wholes: &'a [Whole]) -> Self {
        let width = |(index, key): (usize, &Key)| {
            let column = Column::Key(key.clone());
            let chosen = report
                .columns
                .iter()
                .position(|own| *own == column)
                .and_then(|position| report.widths.get(position))
                .filter(|width| **width > 0);
            let cells = lines
                .iter()
                .map(|line| &line.row.cells[index])
                .map(|cell| cell.prefix.len() + cell.text.chars().count());
            chosen.copied().unwrap_or_else(|| cells.fold(column.heading(false).len(), usize::max)).min(WIDEST)
        };
        Self { report, wholes, key_widths: report.grouping.keys.iter().enumerate().map(width).collect() }
    }

    fn key_index(&self, key: &Key) -> usize {
        self.report.grouping.keys.iter().position(|own| own == key).unwrap_or(0)
    }

    fn figure_width(&self, figure: Figure) -> usize {
        let position = self.report.columns.iter().position(|column| *column == Column::Figure(figure));
        position
            .and_then(|position| self.report.widths.get(position))
            .filter(|width| **width > 0)
            .map_or(figure.width(), |width| (*width).min(256))
    }

    pub fn separator(&self) -> &str {
        self.report.separator.as_deref().unwrap_or("  ")
    }

    pub fn heading(&self, column: &Column) -> String {
        let heading = column.heading(self.report.grouping.children);
        match column {
            Column::Figure(figure) => format!("{heading:>0$}", self.figure_width(*figure) * self.wholes.len()),
            Column::Key(key) => format!("{heading:<0$.0$}", self.key_widths[self.key_index(key)]),
        }
    }

    pub fn print_headings(&self, out: &mut dyn Write) -> io::Result<()> {
        let headings: Vec<String> = self.report.columns.iter().map(|column| self.heading(column)).collect();
        writeln!(out, "# {}", headings.join(self.separator()))?;
        if self.report.separator.is_some() {
            return Ok(());
        }
        writeln!(
            out,
            "# {}\n#",
            headings.iter().map(|heading| ".".repeat(heading.chars().count())).collect::<Vec<_>>().join("  ")
        )
    }

    pub fn figure(&self, figure: Figure, sides: &[RowWeights]) -> String {
        let texts = sides.iter().zip(self.wholes).map(|(measures, whole)| figure.text(measures, *whole));
        let width = self.figure_width(figure);
        texts
            .map(|text| {
                if self.report.separator.is_some() {
                    format!(" {text:<0$}", width - 1)
                } else {
                    format!("{text:>width$}")
                }
            })
            .collect()
    }

    pub fn cell(&self, index: usize, cell: &Cell, is_last: bool) -> String {
        let (mut text, width) = (cell.to_string(), self.key_widths[index]);
        // The separator is the one text that a field never holds.
        self.report
            .separator
            .iter()
            .filter(|separator| !separator.is_empty())
            .for_each(|separator| text = text.replace(separator, "."));
        if self.report.widths.iter().any(|width| *width > 0) {
            text = text.chars().take(width).collect();
        }
        let is_ragged = matches!(self.report.grouping.keys[index], Key::Code(CodeKey::Symbol | CodeKey::SourceFile));
        if is_last && is_ragged { text } else { format!("{text:<width$}") }
    }

    pub fn line(&self, line: &Line) -> String {
        let columns = &self.report.columns;
        let texts = columns.iter().enumerate().map(|(position, column)| match column {
            Column::Figure(figure) => self.figure(*figure, &line.sides),
            Column::Key(key) => {
                self.cell(self.key_index(key), &line.row.cells[self.key_index(key)], position + 1 == columns.len())
            }
        });
        format!(
            "{}{}",
            if self.report.separator.is_some() { "" } else { "  " },
            texts.collect::<Vec<_>>().join(self.separator())
        )
    }
}
