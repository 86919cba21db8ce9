//! The call graphs of a table's lines. They are grown a few at a time and printed at once, since their text can be
//! far larger than the recording.

use super::graph::GraphPrinter;
use super::layout::Report;
use super::sections::{Line, Section};
use super::steps::Steps;
use super::style::Form;
use oxperf_analysis::parallel;
use oxperf_analysis::profile::{FunctionId, Profile};
use oxperf_analysis::query::callgraph::{Builder, Node, Order};
use oxperf_analysis::query::histogram::{CodeKey, Grouper, Key, Occurrence};
use std::cell::OnceCell;
use std::io::{self, Write};

const GROWN_AT_ONCE_PER_THREAD: usize = 256;
const FEWEST_STACKS_FOR_THREADS: usize = 4096;

/// Some text of a table, and the index of the line whose graph follows it.
pub(super) struct PrintedRow {
    pub text: String,
    pub line: Option<usize>,
}

/// What all tables of one profile share.
pub struct Tables<'a> {
    pub(super) grouper: Grouper<'a>,
    pub(super) threads: usize,
    steps: OnceCell<Steps>,
}

impl<'a> Tables<'a> {
    /// Works out what the rows of a report can be.
    pub fn new(profile: &'a Profile, report: &'a Report, threads: usize) -> Self {
        Self { grouper: Grouper::new(profile, &report.grouping, threads), threads, steps: OnceCell::new() }
    }
}

pub(super) struct Forest<'a> {
    builder: Builder<'a>,
    printer: GraphPrinter<'a>,
    threads: usize,
    /// By line. Empty for one without a branch to show.
    occurrences: Vec<Vec<Occurrence>>,
    /// By line: the function that it names first, if it does.
    named_first: Vec<Option<FunctionId>>,
}

impl<'a> Forest<'a> {
    /// `whole` is the period that shares are of. `None` if the table has no graphs.
    pub fn new(report: &'a Report, tables: &'a Tables, section: &Section, lines: &[Line], whole: f64) -> Option<Self> {
        let (profile, style) = (tables.grouper.profile, &report.graph);
        if style.form == Form::None || !profile.has_stacks() {
            return None;
        }
        // A lighter line has no branch to show, so its stacks need not be found.
        let least = if style.form == Form::Fractal { 0.0 } else { style.least_period(whole) };
        let is_heavy = |line: &Line| line.sides[0].total.period as f64 >= least;
        let keys: Vec<_> = lines.iter().filter(|line| is_heavy(line)).map(|line| line.row.key).collect();
        let order = report.call_order();
        let mut of_heavy = tables.grouper.occurrences(&section.sides[0], &keys, order == Order::Caller).into_iter();
        let of_line = |line| if is_heavy(line) { of_heavy.next().unwrap_or_default() } else { Vec::new() };

        let steps = tables.steps.get_or_init(|| Steps::new(profile, style.by_line));
        // Folded stacks and fields are for programs, which want plain numbers.
        let is_for_people = report.separator.is_none() && style.form != Form::Folded;
        let heap = profile.heap_event(&section.sides[0]).filter(|_| is_for_people);
        let starts_with_symbol = report.grouping.keys.first() == Some(&Key::Code(CodeKey::Symbol));
        let named_first = |line: &Line| starts_with_symbol.then(|| profile.frame(line.row.frame).function);
        Some(Self {
            builder: Builder { profile, classes: &steps.classes, order, threshold: style.threshold(whole) },
            printer: GraphPrinter { style, steps, whole, heap },
            threads: tables.threads,
            occurrences: lines.iter().map(of_line).collect(),
            named_first: lines.iter().map(named_first).collect(),
        })
    }

    /// Prints each text, and under it the graph of its line.
    pub fn print(&self, rows: &[PrintedRow], out: &mut dyn Write) -> io::Result<()> {
        let Self { builder, occurrences, .. } = self;
        for rows in rows.chunks(GROWN_AT_ONCE_PER_THREAD * self.threads.max(1)) {
            let has_graph = |line: &usize| !occurrences[*line].is_empty();
            let lines: Vec<usize> = rows.iter().filter_map(|row| row.line).filter(has_graph).collect();
            let is_much = lines.iter().map(|line| occurrences[*line].len()).sum::<usize>() > FEWEST_STACKS_FOR_THREADS;
            let threads = if is_much { self.threads } else { 1 };
            let graphs: Vec<Node> = parallel::map(threads, &lines, |line| builder.build(&occurrences[*line]));
            let mut graphs = lines.iter().zip(graphs).peekable();
            for row in rows {
                out.write_all(row.text.as_bytes())?;
                if let Some((line, graph)) = graphs.next_if(|(line, _)| Some(**line) == row.line) {
                    self.printer.print(&graph, self.named_first[*line], out)?;
                }
            }
        }
        Ok(())
    }
}
