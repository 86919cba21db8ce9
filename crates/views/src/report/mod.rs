//! `report --stdio`, laid out as perf does.

mod columns;
mod graph;
mod hierarchy;
pub(crate) mod table;

pub use columns::{Column, Figure, Whole};
pub use graph::{Form, GraphStyle, Steps};

use foldhash::HashMap;
use oxperf_analysis::parallel;
use oxperf_analysis::profile::Profile;
use oxperf_analysis::query::callgraph::{Builder, Order};
use oxperf_analysis::query::histogram::{CodeKey, Grouper, Grouping, Key, Row, RowWeights};
use oxperf_analysis::sums::Weighting;
use oxperf_format::metadata::EventIndex;
use std::io::{self, Write};
use table::Table;

#[derive(Clone, Default)]
pub struct Report {
    pub grouping: Grouping,
    /// Each key among them is one of the grouping's.
    pub columns: Vec<Column>,
    /// What rows are ordered by, where that is not their overhead.
    pub order: Vec<Column>,
    pub graph: GraphStyle,
    pub separator: Option<String>,
    /// For the key columns; 0 fits a column to its contents.
    pub widths: Vec<usize>,
    pub percent_limit: f64,
    pub most_rows: Option<usize>,
    /// Whether percentages are of what the selection shows, rather than of all.
    pub is_relative: bool,
    pub is_hierarchy: bool,
    /// Whether all events are shown side by side, not only those that were recorded as a group.
    pub joins_events: Option<bool>,
    /// Whether events that measure one thing are added up.
    pub merges_events: bool,
    pub weighting: Weighting,
    pub is_quiet: bool,
    /// The text of `--time`.
    pub time_slices: Option<String>,
}

/// One table of a report.
pub struct Section {
    pub title: String,
    /// The events behind each of the figures that stand side by side.
    pub sides: Vec<Vec<EventIndex>>,
}

/// A row with its figures for each side. The row's own are those of the first side that has it.
pub struct Line {
    pub row: Row,
    pub sides: Vec<RowWeights>,
}

impl Report {
    /// With the usual figures, and a column for each key.
    pub fn of(grouping: Grouping) -> Self {
        let figures =
            grouping.children.then_some(Figure::Children).into_iter().chain([Figure::Overhead]).map(Column::Figure);
        Self {
            columns: figures.chain(grouping.keys.iter().cloned().map(Column::Key)).collect(),
            grouping,
            ..Self::default()
        }
    }

    pub fn call_order(&self) -> Order {
        self.graph.order.unwrap_or(if self.grouping.children { Order::Caller } else { Order::Callee })
    }

    pub fn sections(&self, profile: &Profile) -> Vec<Section> {
        let (events, single) = (profile.metadata.events(), |name: &str, events| Section {
            title: format!("event '{name}'"),
            sides: vec![events],
        });
        if self.merges_events {
            return profile.measures().into_iter().map(|measure| single(&measure.name, measure.events)).collect();
        }
        let mut groups: Vec<(String, Vec<EventIndex>)> = profile
            .metadata
            .groups()
            .into_iter()
            .map(|group| (group.name, group.members.map(EventIndex::at).collect()))
            .collect();
        match self.joins_events {
            Some(true) if groups.is_empty() => groups.push((String::new(), profile.sampled_events().collect())),
            Some(false) => groups.clear(),
            _ => {}
        }
        let section = |event: EventIndex| match groups
            .iter()
            .find(|(_, members)| members.len() > 1 && members.contains(&event))
        {
            None => Some(single(&events[event.index()].name, vec![event])),
            Some((name, members)) => (members.iter().find(|member| profile.totals[member.index()].samples > 0)
                == Some(&event))
            .then(|| {
                let names = members.iter().map(|member| &*events[member.index()].name).collect::<Vec<_>>().join(", ");
                let title = if name.is_empty() {
                    names
                } else {
                    format!("{} {{ {names} }}", name.replace("{anon_group}", "anon group"))
                };
                Section {
                    title: format!("events '{title}'"),
                    sides: members.iter().map(|member| vec![*member]).collect(),
                }
            }),
        };
        profile.sampled_events().filter_map(section).collect()
    }

    /// A section's lines in the order to show, and what each side's percentages are shares of.
    pub fn lines(&self, grouper: &Grouper, section: &Section) -> (Vec<Line>, Vec<Whole>) {
        let (mut lines, mut positions, mut wholes) = (Vec::<Line>::new(), HashMap::default(), Vec::new());
        for (side, events) in section.sides.iter().enumerate() {
            let (rows, profile) = (grouper.rows(events), grouper.profile);
            let has_latency = self
                .columns
                .iter()
                .any(|column| matches!(column, Column::Figure(Figure::Latency | Figure::LatencyChildren)));
            wholes.push(match self.is_relative {
                true => Whole {
                    period: rows.iter().map(|row| row.weights.own.period as f64).sum(),
                    latency: rows.iter().map(|row| row.weights.own_latency).sum(),
                },
                false => Whole {
                    period: profile.total(events).period as f64,
                    latency: if has_latency {
                        profile.sums_of(events).map(|sum| profile.latency(sum)).sum()
                    } else {
                        0.0
                    },
                },
            });
            for row in rows {
                let measures = row.weights;
                let position = *positions.entry(row.key).or_insert_with(|| {
                    lines.push(Line { row, sides: vec![RowWeights::default(); section.sides.len()] });
                    lines.len() - 1
                });
                lines[position].sides[side] = measures;
            }
        }
        let compare = |column: &Column, a: &Line, b: &Line| match column {
            Column::Figure(figure) => {
                figure.value(&b.sides[0], wholes[0]).total_cmp(&figure.value(&a.sides[0], wholes[0]))
            }
            Column::Key(key) => self
                .grouping
                .keys
                .iter()
                .position(|own| own == key)
                .map_or(std::cmp::Ordering::Equal, |index| a.row.cells[index].cmp(&b.row.cells[index])),
        };
        lines.sort_by(|a, b| {
            self.order.iter().fold(std::cmp::Ordering::Equal, |order, column| order.then_with(|| compare(column, a, b)))
        });
        (lines, wholes)
    }

    pub(crate) fn is_shown(&self, sides: &[RowWeights], wholes: &[Whole]) -> bool {
        sides.iter().zip(wholes).any(|(measures, whole)| Figure::Children.value(measures, *whole) >= self.percent_limit)
    }

    /// The text of each line's call graph.
    fn graphs(&self, grouper: &Grouper, section: &Section, lines: &[Line], whole: f64, threads: usize) -> Vec<String> {
        let (profile, mut graphs) = (grouper.profile, vec![String::new(); lines.len()]);
        if self.graph.form == Form::None || !profile.has_stacks() {
            return graphs;
        }
        let least = if self.graph.form == Form::Fractal { 0.0 } else { (whole * self.graph.threshold / 100.0).floor() };
        let heavy: Vec<usize> =
            (0..lines.len()).filter(|line| lines[*line].sides[0].total.period as f64 >= least).collect();
        let (steps, order) = (Steps::new(profile, self.graph.by_line), self.call_order());
        let keys: Vec<_> = heavy.iter().map(|line| lines[*line].row.key).collect();
        let jobs: Vec<_> =
            heavy.iter().zip(grouper.occurrences(&section.sides[0], &keys, order == Order::Caller)).collect();
        let builder = Builder { profile, classes: &steps.classes, order, threshold: self.graph.threshold(whole) };
        let starts_with_symbol = self.grouping.keys.first() == Some(&Key::Code(CodeKey::Symbol));
        let texts = parallel::map(threads, &jobs, |(line, occurrences)| {
            let mut printer = graph::Printer { style: &self.graph, steps: &steps, whole, out: String::new() };
            printer.print(
                &builder.build(occurrences),
                starts_with_symbol.then(|| profile.frame(lines[**line].row.frame).function),
            );
            printer.out
        });
        heavy.into_iter().zip(texts).for_each(|(line, text)| graphs[line] = text);
        graphs
    }

    pub fn print(&self, profile: &Profile, threads: usize, out: &mut dyn Write) -> io::Result<()> {
        if !self.is_quiet {
            let selection = &self.grouping.selection;
            for (name, list) in [("comm", &selection.comms), ("dso", &selection.dsos), ("symbol", &selection.symbols)] {
                list.iter()
                    .filter(|_| list.len() == 1)
                    .try_for_each(|only| writeln!(out, "# {name}: {}", oxperf_base::text::printable(only)))?;
            }
            writeln!(out, "#\n# Total Lost Samples: {}", profile.ledger.lost())?;
            if profile.ledger.count(oxperf_base::Loss::Filtered) > 0 {
                writeln!(out, "# Total Dropped Samples: {}", profile.ledger.count(oxperf_base::Loss::Filtered))?;
            }
            writeln!(out, "#")?;
        }
        let grouper = Grouper::new(profile, &self.grouping, threads);
        for section in self.sections(profile) {
            if !self.is_quiet {
                let mut total = profile.total(&section.sides.concat());
                if self.is_relative {
                    total = Default::default();
                    grouper.rows(&section.sides.concat()).iter().for_each(|row| total += row.weights.own);
                }
                let slices = self.time_slices.as_ref().map_or(String::new(), |text| format!(" (time slices: {text})"));
                let measure =
                    if self.weighting == Weighting::MemoryLatency { "Total weight " } else { "Event count (approx.)" };
                writeln!(
                    out,
                    "# Samples: {} of {}{slices}\n# {measure}: {}\n#",
                    abbreviate(total.samples),
                    section.title,
                    total.period
                )?;
            }
            self.print_section(&grouper, &section, threads, out)?;
            writeln!(out, "\n")?;
        }
        Ok(())
    }

    pub fn print_section(
        &self,
        grouper: &Grouper,
        section: &Section,
        threads: usize,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let (mut lines, wholes) = self.lines(grouper, section);
        if !self.is_hierarchy {
            lines.retain(|line| self.is_shown(&line.sides, &wholes));
            lines.truncate(self.most_rows.unwrap_or(usize::MAX));
        }
        let (table, graphs) =
            (Table::new(self, &lines, &wholes), self.graphs(grouper, section, &lines, wholes[0].period, threads));
        if self.is_hierarchy {
            return hierarchy::print(&table, lines.iter().zip(&graphs).collect(), out);
        }
        if !self.is_quiet {
            table.print_headings(out)?;
        }
        lines.iter().zip(graphs).try_for_each(|(line, graph)| write!(out, "{}\n{graph}", table.line(line)))
    }
}

/// Like `12K`, with a blank in place of the letter for small numbers.
pub fn abbreviate(number: u64) -> String {
    let (value, unit) = ['K', 'M', 'G']
        .into_iter()
        .fold((number, ' '), |(value, unit), next| if value > 1000 { (value / 1000, next) } else { (value, unit) });
    format!("{value}{unit}")
}
