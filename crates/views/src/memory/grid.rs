//! The tables of `c2c report`, whose columns stand in groups under a title.

use crate::text::{align_left, align_right, between_dashes};
use std::io::{self, Write};

const GAP: &str = "  ";

struct Column {
    heading: &'static str,
    width: usize,
    is_text: bool,
    /// By row.
    cells: Vec<String>,
}

struct Group {
    title: &'static str,
    columns: Vec<Column>,
}

/// A table that is filled column by column.
pub(super) struct Grid<'a, Row> {
    rows: &'a [Row],
    groups: Vec<Group>,
}

impl<'a, Row> Grid<'a, Row> {
    pub fn new(rows: &'a [Row]) -> Self {
        Self { rows, groups: Vec::new() }
    }

    /// Starts a group, which has the columns that follow.
    pub fn group(&mut self, title: &'static str) -> &mut Self {
        self.groups.push(Group { title, columns: Vec::new() });
        self
    }

    fn add(
        &mut self,
        heading: &'static str,
        least_width: usize,
        is_text: bool,
        cell: impl Fn(&Row) -> String,
    ) -> &mut Self {
        let cells: Vec<String> = self.rows.iter().map(cell).collect();
        let width = cells.iter().map(|cell| cell.chars().count()).fold(least_width.max(heading.len()), usize::max);
        if let Some(group) = self.groups.last_mut() {
            group.columns.push(Column { heading, width, is_text, cells });
        }
        self
    }

    /// A column that is aligned on the right.
    pub fn figure<T: ToString>(&mut self, heading: &'static str, width: usize, cell: impl Fn(&Row) -> T) -> &mut Self {
        self.add(heading, width, false, |row| cell(row).to_string())
    }

    /// One that is aligned on the left.
    pub fn text(&mut self, heading: &'static str, cell: impl Fn(&Row) -> String) -> &mut Self {
        self.add(heading, 0, true, cell)
    }

    fn join(&self, text: impl Fn(&Column) -> String) -> String {
        let columns = self.groups.iter().flat_map(|group| &group.columns);
        columns.map(text).collect::<Vec<_>>().join(GAP)
    }

    pub fn print_headings(&self, out: &mut dyn Write) -> io::Result<()> {
        let title = |Group { title, columns }: &Group| {
            let width = columns.iter().map(|column| column.width + GAP.len()).sum::<usize>() - GAP.len();
            if columns.len() == 1 { align_right(title, width) } else { between_dashes(&format!(" {title} "), width) }
        };
        writeln!(out, "#\n# {}", self.groups.iter().map(title).collect::<Vec<_>>().join(GAP).trim_end())?;
        writeln!(out, "# {}", self.join(|column| align_right(column.heading, column.width)))?;
        writeln!(out, "# {}\n#", self.join(|column| ".".repeat(column.width)))
    }

    pub fn print_row(&self, row: usize, out: &mut dyn Write) -> io::Result<()> {
        let line = self.join(|Column { width, is_text, cells, .. }| match is_text {
            true => align_left(&cells[row], *width),
            false => align_right(&cells[row], *width),
        });
        writeln!(out, "  {}", line.trim_end())
    }
}

pub(super) fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

pub(super) fn print_title(title: &str, out: &mut dyn Write) -> io::Result<()> {
    let rule = "=".repeat(49);
    writeln!(out, "{rule}\n{title:^49}\n{rule}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::printed;

    #[test]
    fn a_column_is_as_wide_as_any_name() {
        let names = ["f".repeat(70_000), "g".to_owned()];
        let mut grid = Grid::new(&names);
        grid.group("Code").text("Symbol", String::clone).figure("Count", 0, |_| 7);
        assert!(printed(|out| grid.print_headings(out)).contains("- Code -"));
        assert_eq!(printed(|out| grid.print_row(1, out)), format!("  g{}      7\n", " ".repeat(69_999)));
    }
}
