//! `report --hierarchy`: one level for each sort key.

use super::columns::{Column, Figure};
use super::forest::PrintedRow;
use super::sections::Line;
use super::table::Table;
use oxperf_analysis::query::histogram::{Cell, RowWeights};
use std::io::{self, Write};

const INDENT: usize = 3;

/// A line of the lowest level.
struct Leaf<'a> {
    cells: &'a [Cell],
    sides: &'a [RowWeights],
    index: usize,
}

fn figures(table: &Table) -> impl Iterator<Item = Figure> {
    table.report.columns.iter().filter_map(Column::figure)
}

pub(super) fn rows(table: &Table, lines: &[Line]) -> Vec<PrintedRow> {
    let mut leaves: Vec<Leaf> = lines
        .iter()
        .enumerate()
        .map(|(index, line)| Leaf { cells: &line.row.cells, sides: &line.sides, index })
        .collect();
    leaves.sort_by_key(|leaf| leaf.cells);
    let mut rows = Vec::new();
    add_level(table, &leaves, 0, &mut rows);
    rows
}

pub(super) fn print_headings(table: &Table, out: &mut dyn Write) -> io::Result<()> {
    let keys = &table.report.grouping.keys;
    let of_figures: Vec<String> = figures(table).map(|figure| table.heading(&Column::Figure(figure))).collect();
    let of_keys: Vec<String> =
        keys.iter().map(|key| Column::Key(key.clone()).heading(false).trim().to_owned()).collect();
    let left = " ".repeat(INDENT * keys.len().saturating_sub(1)) + &of_figures.join("  ");
    let right = of_keys.join(" / ");
    let widest = table.key_widths.iter().enumerate().map(|(depth, width)| depth * INDENT + width).max().unwrap_or(0);
    writeln!(out, "# {left}  {right}\n# {}  {}\n#", ".".repeat(left.len()), ".".repeat(widest.max(right.len())))
}

fn sum_sides(leaves: &[Leaf]) -> Vec<RowWeights> {
    let mut sums = vec![RowWeights::default(); leaves[0].sides.len()];
    for leaf in leaves {
        for (sum, side) in sums.iter_mut().zip(leaf.sides) {
            sum.add(side);
        }
    }
    sums
}

/// For leaves that agree in all cells before `depth`.
fn add_level(table: &Table, leaves: &[Leaf], depth: usize, rows: &mut Vec<PrintedRow>) {
    let levels = table.report.grouping.keys.len();
    if depth == levels {
        return rows.extend(leaves.iter().map(|leaf| PrintedRow { text: String::new(), line: Some(leaf.index) }));
    }
    let mut groups: Vec<_> =
        leaves.chunk_by(|a, b| a.cells[depth] == b.cells[depth]).map(|group| (sum_sides(group), group)).collect();
    groups.retain(|(sides, _)| table.report.is_shown(sides, table.wholes));
    groups.sort_by_key(|(sides, _)| std::cmp::Reverse(sides[0].own.period));
    let before = " ".repeat(2 + INDENT * depth);
    let after = " ".repeat(2 + INDENT * (levels - 1));
    for (sides, group) in groups {
        let texts: Vec<String> = figures(table).map(|figure| table.figure(figure, &sides)).collect();
        let cell = table.cell(depth, &group[0].cells[depth], true);
        let text = format!("{before}{}{after}{cell}\n", texts.join(table.separator()));
        rows.push(PrintedRow { text, line: None });
        add_level(table, group, depth + 1, rows);
    }
}
