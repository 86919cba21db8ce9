//! `report --hierarchy`: one level for each sort key.

use super::table::Table;
use super::{Column, Line};
use oxperf_analysis::query::histogram::RowWeights;
use std::io::{self, Write};

const INDENT: usize = 3;

/// A line with the text of its call graph.
type Leaf<'a> = (&'a Line, &'a String);

fn figures<'a>(table: &'a Table) -> impl Iterator<Item = &'a Column> {
    table.report.columns.iter().filter(|column| matches!(column, Column::Figure(_)))
}

pub fn print(table: &Table, mut leaves: Vec<Leaf>, out: &mut dyn Write) -> io::Result<()> {
    let keys = &table.report.grouping.keys;
    if !table.report.is_quiet {
        let left = " ".repeat(INDENT * keys.len().saturating_sub(1))
            + &figures(table).map(|column| table.heading(column)).collect::<Vec<_>>().join("  ");
        let right = keys
            .iter()
            .map(|key| Column::Key(key.clone()).heading(false).trim().to_owned())
            .collect::<Vec<_>>()
            .join(" / ");
        let widest =
            table.key_widths.iter().enumerate().map(|(depth, width)| depth * INDENT + width).max().unwrap_or(0);
        writeln!(out, "# {left}  {right}\n# {}  {}\n#", ".".repeat(left.len()), ".".repeat(widest.max(right.len())))?;
    }
    leaves.sort_by(|a, b| a.0.row.cells.cmp(&b.0.row.cells));
    print_level(table, &leaves, 0, out)
}

fn print_level(table: &Table, leaves: &[Leaf], depth: usize, out: &mut dyn Write) -> io::Result<()> {
    let levels = table.report.grouping.keys.len();
    if depth == levels {
        return leaves.iter().try_for_each(|(_, graph)| out.write_all(graph.as_bytes()));
    }
    let sum = |group: &[Leaf]| {
        let mut sides = vec![RowWeights::default(); table.wholes.len()];
        group.iter().for_each(|(line, _)| sides.iter_mut().zip(&line.sides).for_each(|(sum, side)| sum.add(side)));
        sides
    };
    let mut groups: Vec<_> =
        leaves.chunk_by(|a, b| a.0.row.cells[depth] == b.0.row.cells[depth]).map(|group| (sum(group), group)).collect();
    groups.sort_by_key(|(sides, _)| std::cmp::Reverse(sides[0].own.period));
    for (sides, group) in groups.into_iter().filter(|(sides, _)| table.report.is_shown(sides, table.wholes)) {
        let texts = figures(table).filter_map(|column| {
            if let Column::Figure(figure) = column { Some(table.figure(*figure, &sides)) } else { None }
        });
        let (before, after) = (" ".repeat(2 + INDENT * depth), " ".repeat(2 + INDENT * (levels - 1)));
        let cell = table.cell(depth, &group[0].0.row.cells[depth], true);
        writeln!(out, "{before}{}{after}{cell}", texts.collect::<Vec<_>>().join(table.separator()))?;
        print_level(table, group, depth + 1, out)?;
    }
    Ok(())
}
