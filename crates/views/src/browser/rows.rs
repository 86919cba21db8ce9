//! The browser's main screen: a report's rows, each of which unfolds into its call graph.

use super::list::{List, draw_line, heat};
use crate::report::table::Table;
use crate::report::{Figure, Line, Report, Section, Steps, Whole};
use foldhash::{HashMap, HashSet};
use oxperf_analysis::profile::{FunctionId, Profile};
use oxperf_analysis::query::callgraph::{Builder, Node, Order, Threshold};
use oxperf_analysis::query::histogram::{Cell, Grouper};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

/// Branches under this share of their row are left out.
const LEAST_SHARE: f64 = 0.001;

/// What is shown, and of what.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub profile: &'a Profile,
    pub report: &'a Report,
    pub section: &'a Section,
    pub threads: usize,
}

/// A row's cells as text and the names of the branches taken below it, which stay the same in a newer profile.
type Path = Vec<String>;

struct Entry {
    row: usize,
    /// For a call in the row's graph.
    call: Option<Call>,
}

struct Call {
    class: u32,
    depth: usize,
    /// For the first call of a branch.
    percent: Option<f64>,
    /// The branch that it is in.
    path: Path,
    can_unfold: bool,
}

#[derive(Default)]
pub struct Rows {
    pub list: List,
    lines: Vec<Line>,
    wholes: Vec<Whole>,
    key_widths: Vec<usize>,
    steps: Option<Steps>,
    graphs: HashMap<usize, Node>,
    unfolded: HashSet<Path>,
    entries: Vec<Entry>,
}

fn label(cells: &[Cell]) -> String {
    cells.iter().map(|cell| &*cell.text).collect::<Vec<_>>().join("\n")
}

impl Rows {
    /// Groups the profile anew, and keeps the cursor on its row.
    pub fn rebuild(&mut self, subject: Subject, search: &str) {
        let Subject { profile, report, section, threads } = subject;
        let selected = self.selected().filter(|_| self.list.cursor > 0).map(|(line, _)| label(&line.row.cells));
        (self.lines, self.wholes) = report.lines(&Grouper::new(profile, &report.grouping, threads), section);
        let search = search.to_lowercase();
        self.lines.retain(|line| {
            report.is_shown(&line.sides, &self.wholes)
                && (search.is_empty() || label(&line.row.cells).to_lowercase().contains(&search))
        });
        self.key_widths = Table::new(report, &self.lines, &self.wholes).key_widths;
        (self.steps, self.graphs) = Default::default();
        self.lay_out(subject);
        let is_selected = |entry: &Entry| {
            selected.as_ref().is_some_and(|selected| *selected == label(&self.lines[entry.row].row.cells))
        };
        self.list.cursor = self.entries.iter().position(is_selected).unwrap_or(0);
    }

    fn grow_graphs(&mut self, Subject { profile, report, section, threads }: Subject, rows: &[usize]) {
        let rows: Vec<usize> = rows.iter().copied().filter(|row| !self.graphs.contains_key(row)).collect();
        if rows.is_empty() {
            return;
        }
        let (steps, order) =
            (self.steps.get_or_insert_with(|| Steps::new(profile, report.graph.by_line)), report.call_order());
        let keys: Vec<_> = rows.iter().map(|row| self.lines[*row].row.key).collect();
        let occurrences = Grouper::new(profile, &report.grouping, threads).occurrences(
            &section.sides[0],
            &keys,
            order == Order::Caller,
        );
        for (row, occurrences) in rows.into_iter().zip(occurrences) {
            let threshold = Threshold::Absolute(self.lines[row].sides[0].total.period as f64 * LEAST_SHARE);
            self.graphs.insert(row, Builder { profile, classes: &steps.classes, order, threshold }.build(&occurrences));
        }
    }

    fn path_of_row(&self, row: usize) -> Path {
        vec![label(&self.lines[row].row.cells)]
    }

    fn lay_out(&mut self, subject: Subject) {
        let open: Vec<usize> = (0..self.lines.len())
            .filter(|row| !self.unfolded.is_empty() && self.unfolded.contains(&self.path_of_row(*row)))
            .collect();
        self.grow_graphs(subject, &open);
        let mut entries = Vec::with_capacity(self.lines.len());
        for row in 0..self.lines.len() {
            entries.push(Entry { row, call: None });
            if open.binary_search(&row).is_ok() {
                self.add_branches(row, &self.graphs[&row], &self.path_of_row(row), &mut entries);
            }
        }
        self.entries = entries;
    }

    fn step_name(&self, class: u32) -> &str {
        self.steps.as_ref().map_or("", |steps| &steps.names[class as usize].0)
    }

    fn path_of_branch(&self, above: &Path, branch: &Node) -> Path {
        [&above[..], &[self.step_name(branch.steps[0]).to_owned()]].concat()
    }

    fn add_branches(&self, row: usize, node: &Node, above: &Path, entries: &mut Vec<Entry>) {
        for branch in &node.children {
            let (path, can_unfold) =
                (self.path_of_branch(above, branch), branch.steps.len() > 1 || !branch.children.is_empty());
            let is_open = self.unfolded.contains(&path);
            for (index, class) in branch.steps.iter().enumerate().take(if is_open { usize::MAX } else { 1 }) {
                let percent = (index == 0).then(|| 100.0 * branch.total.period as f64 / self.wholes[0].period.max(1.0));
                entries.push(Entry {
                    row,
                    call: Some(Call { class: *class, depth: above.len(), percent, path: path.clone(), can_unfold }),
                });
            }
            if is_open {
                self.add_branches(row, branch, &path, entries);
            }
        }
    }

    /// The row under the cursor, and the function there if the cursor is in its graph.
    pub fn selected(&self) -> Option<(&Line, Option<FunctionId>)> {
        let Entry { row, call } = self.entries.get(self.list.cursor)?;
        Some((
            self.lines.get(*row)?,
            call.as_ref().zip(self.steps.as_ref()).map(|(call, steps)| steps.names[call.class as usize].1),
        ))
    }

    fn selected_path(&self) -> Option<Path> {
        let Entry { row, call } = self.entries.get(self.list.cursor)?;
        Some(call.as_ref().map_or_else(|| self.path_of_row(*row), |call| call.path.clone()))
    }

    /// Unfolds what is under the cursor, or folds it. Says whether that changed anything.
    pub fn set_unfolded(&mut self, subject: Subject, is_wanted: impl FnOnce(bool) -> bool) -> bool {
        let Some(path) = self.selected_path().filter(|_| subject.profile.has_stacks()) else { return false };
        let was_open = self.unfolded.remove(&path);
        let is_open = is_wanted(was_open);
        if is_open {
            // A row with one way on is of no use until that is open too.
            self.unfold_below(subject, self.entries[self.list.cursor].row, &path, |node| node.children.len() == 1);
        } else {
            let is_inside = |entry: &Entry| entry.call.as_ref().is_some_and(|call| call.percent.is_none());
            self.list.cursor -=
                self.entries[..=self.list.cursor].iter().rev().take_while(|entry| is_inside(entry)).count();
        }
        self.lay_out(subject);
        is_open != was_open
    }

    /// Unfolds `start`, and goes on through the nodes that `goes_on` chooses.
    fn unfold_below(&mut self, subject: Subject, row: usize, start: &Path, goes_on: impl Fn(&Node) -> bool) {
        self.grow_graphs(subject, &[row]);
        let (mut pending, mut opened) = (vec![(&self.graphs[&row], self.path_of_row(row))], Vec::new());
        while let Some((node, path)) = pending.pop() {
            if (start.starts_with(&path) && *start != path) || (path.starts_with(start) && goes_on(node)) {
                pending.extend(node.children.iter().map(|branch| (branch, self.path_of_branch(&path, branch))));
            }
            opened.extend(path.starts_with(start).then_some(path));
        }
        self.unfolded.extend(opened);
    }

    pub fn unfold_wholly(&mut self, subject: Subject, all_rows: bool) {
        const MOST_ROWS: usize = 100;
        let Some(path) = self.selected_path().filter(|_| subject.profile.has_stacks()) else { return };
        if all_rows {
            let rows: Vec<usize> = (0..self.lines.len().min(MOST_ROWS)).collect();
            self.grow_graphs(subject, &rows);
            rows.into_iter().for_each(|row| self.unfold_below(subject, row, &self.path_of_row(row), |_| true));
        } else {
            self.unfold_below(subject, self.entries[self.list.cursor].row, &path, |_| true);
        }
        self.lay_out(subject);
    }

    pub fn fold_all(&mut self, subject: Subject) {
        self.list.cursor = self.entries.get(self.list.cursor).map_or(0, |entry| entry.row);
        self.unfolded.clear();
        self.lay_out(subject);
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    fn text(&self, index: usize, table: &Table, has_stacks: bool) -> (String, Style) {
        let Entry { row, call } = &self.entries[index];
        let sign = |can_unfold: bool, path: &Path| {
            if !can_unfold {
                ' '
            } else if self.unfolded.contains(path) {
                '-'
            } else {
                '+'
            }
        };
        let Some(Call { class, depth, percent, path, can_unfold }) = call else {
            let line = &self.lines[*row];
            return (
                format!("{}{}", sign(has_stacks, &self.path_of_row(*row)), table.line(line)),
                heat(Figure::Children.value(&line.sides[0], self.wholes[0])),
            );
        };
        let head = percent.map_or(String::new(), |percent| format!("{} {percent:.2}%", sign(*can_unfold, path)));
        (
            format!("{:indent$}{head:<9} {}", "", self.step_name(*class), indent = (3 * depth).min(600)),
            percent.map_or(Style::new(), heat),
        )
    }

    pub fn draw(&mut self, subject: Subject, area: Rect, buffer: &mut Buffer) {
        let table = Table { report: subject.report, wholes: &self.wholes, key_widths: self.key_widths.clone() };
        let [head, body] =
            Layout::vertical([Constraint::Length((area.height > 2).into()), Constraint::Fill(1)]).areas(area);
        let headings: Vec<String> = subject.report.columns.iter().map(|column| table.heading(column)).collect();
        draw_line(
            &self.list.shifted(&format!("   {}", headings.join(table.separator()))),
            Style::new().bold(),
            head,
            buffer,
        );
        let mut list = std::mem::take(&mut self.list);
        list.draw(self.entries.len(), |index| self.text(index, &table, subject.profile.has_stacks()), body, buffer);
        self.list = list;
    }
}
