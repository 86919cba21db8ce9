//! `report --hierarchy`: one level for each sort key.

use super::columns::{Column, Figure};
use super::sections::Line;
use super::table::Table;
use oxperf_analysis::query::histogram::{Cell, RowWeights};
use std::io::{self, Write};

const INDENT: usize = 3;

/// A line of the lowest level.
struct Leaf<'a> {
    cells: &'a [Cell],
    sides: &'a [RowWeights],
    graph: &'a str,
}

fn figures(table: &Table) -> impl Iterator<Item = Figure> {
    table.report.columns.iter().filter_map(Column::figure)
}

/// `graphs` has the text of each line's call graph.
pub(super) fn print(table: &Table, lines: &[Line], graphs: &[String], out: &mut dyn Write) -> io::Result<()> {
    if !table.report.is_quiet {
        print_headings(table, out)?;
    }
    let mut leaves: Vec<Leaf> = lines
        .iter()
        .zip(graphs)
        .map(|(line, graph)| Leaf { cells: &line.row.cells, sides: &line.sides, graph })
        .collect();
    leaves.sort_by_key(|leaf| leaf.cells);
    print_level(table, &leaves, 0, out)
}

fn print_headings(table: &Table, out: &mut dyn Write) -> io::Result<()> {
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
fn print_level(table: &Table, leaves: &[Leaf], depth: usize, out: &mut dyn Write) -> io::Result<()> {
    let levels = table.report.grouping.keys.len();
    if depth == levels {
        for leaf in leaves {
            out.write_all(leaf.graph.as_bytes())?;
        }
        return Ok(());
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
        writeln!(out, "{before}{}{after}{cell}", texts.join(table.separator()))?;
        print_level(table, group, depth + 1, out)?;
    }
    Ok(())
}
