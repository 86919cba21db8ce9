//! The browser's main screen: a report's rows, each of which unfolds into its call graph.

use super::folds::{Folds, Path};
use super::list::{List, draw_line, heat};
use super::shown::Shown;
use super::terminal::Key;
use crate::amounts;
use crate::report::{Figure, Line, Lines, Steps, Table, Whole};
use foldhash::HashMap;
use oxperf_analysis::profile::{Estimate, FunctionId};
use oxperf_analysis::query::callgraph::{Builder, Node, Order, Threshold};
use oxperf_analysis::query::histogram::Row;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

/// Branches under this share of their row are left out.
const LEAST_SHARE: f64 = 0.001;
/// The most rows that one key unfolds.
const MOST_UNFOLDED_ROWS: usize = 100;
const DEEPEST_INDENT: usize = 600;

/// A line on the screen.
struct Entry {
    row: usize,
    /// For a call in the row's graph.
    call: Option<Call>,
}

struct Call {
    step: u32,
    depth: usize,
    /// For the first call of a branch.
    period: Option<u64>,
    /// The branch that it is in.
    path: Path,
    can_unfold: bool,
}

#[derive(Default)]
pub(super) struct Rows {
    /// The total, for a heap.
    pub estimate: Option<Estimate>,
    list: List,
    lines: Vec<Line>,
    wholes: Vec<Whole>,
    key_widths: Vec<usize>,
    /// Made with the first graph.
    steps: Option<Steps>,
    /// By row, for those that have been unfolded.
    graphs: HashMap<usize, Node>,
    folds: Folds,
    entries: Vec<Entry>,
}

fn label(row: &Row) -> String {
    row.cells.iter().map(|cell| &*cell.text).collect::<Vec<_>>().join("\n")
}

fn sign(can_unfold: bool, is_unfolded: bool) -> char {
    match (can_unfold, is_unfolded) {
        (false, _) => ' ',
        (true, true) => '-',
        (true, false) => '+',
    }
}

impl Rows {
    /// Groups the profile anew. The cursor stays on its row, or at the top if it was there.
    pub fn rebuild(&mut self, shown: &Shown, search: &str) {
        let selected = self.selected_row().filter(|_| self.list.cursor > 0).map(label);
        let report = &shown.report;
        let Lines { mut lines, wholes } = report.lines(&shown.grouper(), shown.section());
        let search = search.to_lowercase();
        let is_found = |line: &Line| search.is_empty() || label(&line.row).to_lowercase().contains(&search);
        lines.retain(|line| report.is_shown(&line.sides, &wholes) && is_found(line));
        self.key_widths = Table::new(report, &lines, &wholes).key_widths;
        self.lines = lines;
        self.wholes = wholes;
        self.estimate = shown.profile.estimate_total(shown.events());
        self.steps = None;
        self.graphs.clear();
        self.lay_out(shown);
        let find = |selected| self.entries.iter().position(|entry| label(&self.lines[entry.row].row) == selected);
        self.list.cursor = selected.and_then(find).unwrap_or(0);
    }

    fn grow_graphs(&mut self, shown: &Shown, rows: &[usize]) {
        let rows: Vec<usize> = rows.iter().copied().filter(|row| !self.graphs.contains_key(row)).collect();
        if rows.is_empty() {
            return;
        }
        let Shown { profile, report, .. } = shown;
        let steps = self.steps.get_or_insert_with(|| Steps::new(profile, report.graph.by_line));
        let order = report.call_order();
        let keys: Vec<_> = rows.iter().map(|row| self.lines[*row].row.key).collect();
        let occurrences = shown.grouper().occurrences(shown.events(), &keys, order == Order::Caller);
        for (row, occurrences) in rows.into_iter().zip(occurrences) {
            let threshold = Threshold::Absolute(self.lines[row].sides[0].total.period as f64 * LEAST_SHARE);
            self.graphs.insert(row, Builder { profile, classes: &steps.classes, order, threshold }.build(&occurrences));
        }
    }

    fn path_of_row(&self, row: usize, folds: &mut Folds) -> Path {
        folds.path(None, label(&self.lines[row].row))
    }

    fn path_of_branch(&self, above: Path, branch: &Node, folds: &mut Folds) -> Path {
        folds.path(Some(above), self.step_text(branch.steps[0]).to_owned())
    }

    fn is_row_unfolded(&self, row: usize) -> bool {
        self.folds.is_row_unfolded(|| label(&self.lines[row].row))
    }

    fn step_text(&self, step: u32) -> &str {
        self.steps.as_ref().map_or("", |steps| steps.text(step))
    }

    fn lay_out(&mut self, shown: &Shown) {
        let unfolded_rows: Vec<usize> = (0..self.lines.len()).filter(|row| self.is_row_unfolded(*row)).collect();
        self.grow_graphs(shown, &unfolded_rows);
        let mut folds = std::mem::take(&mut self.folds);
        let mut entries = Vec::with_capacity(self.lines.len());
        for row in 0..self.lines.len() {
            entries.push(Entry { row, call: None });
            if unfolded_rows.binary_search(&row).is_ok() {
                let path = self.path_of_row(row, &mut folds);
                self.add_branches(row, &self.graphs[&row], path, 1, &mut folds, &mut entries);
            }
        }
        (self.entries, self.folds) = (entries, folds);
    }

    fn add_branches(
        &self,
        row: usize,
        node: &Node,
        above: Path,
        depth: usize,
        folds: &mut Folds,
        entries: &mut Vec<Entry>,
    ) {
        for branch in &node.children {
            let path = self.path_of_branch(above, branch, folds);
            let can_unfold = branch.steps.len() > 1 || !branch.children.is_empty();
            let entry = |step, period| Entry { row, call: Some(Call { step, depth, period, path, can_unfold }) };
            entries.push(entry(branch.steps[0], Some(branch.total.period)));
            if folds.is_unfolded(path) {
                entries.extend(branch.steps[1..].iter().map(|step| entry(*step, None)));
                self.add_branches(row, branch, path, depth + 1, folds, entries);
            }
        }
    }

    fn selected(&self) -> Option<&Entry> {
        self.entries.get(self.list.cursor)
    }

    /// The row that the cursor is on, or in the graph of.
    pub fn selected_row(&self) -> Option<&Row> {
        Some(&self.lines.get(self.selected()?.row)?.row)
    }

    /// The function under the cursor, if that is in a graph.
    pub fn selected_call(&self) -> Option<FunctionId> {
        Some(self.steps.as_ref()?.function(self.selected()?.call.as_ref()?.step))
    }

    fn selected_path(&mut self) -> Option<Path> {
        match self.entries.get(self.list.cursor)? {
            Entry { call: Some(call), .. } => Some(call.path),
            Entry { row, call: None } => Some(self.folds.path(None, label(&self.lines[*row].row))),
        }
    }

    pub fn is_selection_unfolded(&self) -> bool {
        match self.selected() {
            Some(Entry { call: Some(call), .. }) => self.folds.is_unfolded(call.path),
            Some(Entry { row, call: None }) => self.is_row_unfolded(*row),
            None => false,
        }
    }

    pub fn navigate(&mut self, key: Key) {
        self.list.navigate(key, self.entries.len());
    }

    /// Unfolds what is under the cursor. A branch with one way on is of no use until that is unfolded too.
    pub fn unfold(&mut self, shown: &Shown) {
        self.unfold_selection(shown, |node| node.children.len() == 1);
    }

    pub fn unfold_wholly(&mut self, shown: &Shown) {
        self.unfold_selection(shown, |_| true);
    }

    pub fn unfold_all(&mut self, shown: &Shown) {
        if !shown.profile.has_stacks() {
            return;
        }
        let rows: Vec<usize> = (0..self.lines.len().min(MOST_UNFOLDED_ROWS)).collect();
        self.grow_graphs(shown, &rows);
        for row in rows {
            self.unfold_below(row, None, |_| true);
        }
        self.lay_out(shown);
    }

    fn unfold_selection(&mut self, shown: &Shown, goes_on: fn(&Node) -> bool) {
        let Some(path) = self.selected_path().filter(|_| shown.profile.has_stacks()) else { return };
        let row = self.entries[self.list.cursor].row;
        self.grow_graphs(shown, &[row]);
        self.unfold_below(row, Some(path), goes_on);
        self.lay_out(shown);
    }

    /// Unfolds `start`, or else the row, and goes on through the nodes that `goes_on` chooses. The row's graph must be
    /// there.
    fn unfold_below(&mut self, row: usize, start: Option<Path>, goes_on: fn(&Node) -> bool) {
        let mut folds = std::mem::take(&mut self.folds);
        let root = self.path_of_row(row, &mut folds);
        let start = start.unwrap_or(root);
        let on_the_way = folds.ancestors(start);
        let mut pending = vec![(&self.graphs[&row], root, false)];
        while let Some((node, path, is_below_start)) = pending.pop() {
            let is_inside = is_below_start || path == start;
            let descends = if is_inside { goes_on(node) } else { on_the_way.contains(&path) };
            if descends {
                let branches = node.children.iter();
                pending
                    .extend(branches.map(|branch| (branch, self.path_of_branch(path, branch, &mut folds), is_inside)));
            }
            if is_inside {
                folds.unfold(path);
            }
        }
        self.folds = folds;
    }

    /// Folds the branch that the cursor is in, and moves the cursor to its first line.
    pub fn fold(&mut self, shown: &Shown) {
        let Some(path) = self.selected_path() else { return };
        self.folds.fold(path);
        while self.entries[self.list.cursor].call.as_ref().is_some_and(|call| call.period.is_none()) {
            self.list.cursor -= 1;
        }
        self.lay_out(shown);
    }

    pub fn fold_all(&mut self, shown: &Shown) {
        self.list.cursor = self.selected().map_or(0, |entry| entry.row);
        self.folds = Folds::default();
        self.lay_out(shown);
    }

    fn text(&self, Entry { row, call }: &Entry, table: &Table, has_stacks: bool) -> (String, Style) {
        let Some(Call { step, depth, period, path, can_unfold }) = call else {
            let line = &self.lines[*row];
            let text = format!("{}{}", sign(has_stacks, self.is_row_unfolded(*row)), table.line(line));
            return (text, heat(Figure::Children.value(&line.sides[0], self.wholes[0])));
        };
        let indent = " ".repeat((3 * depth).min(DEEPEST_INDENT));
        let whole = self.wholes[0];
        let percent = period.map(|period| 100.0 * period as f64 / whole.period.max(1.0));
        let amount = amounts::cell(whole.heap, *period);
        let sign = sign(*can_unfold, self.folds.is_unfolded(*path));
        let head = percent.map_or(String::new(), |percent| format!("{sign} {percent:.2}%"));
        (format!("{indent}{head:<9} {amount}{}", self.step_text(*step)), percent.map_or(Style::new(), heat))
    }

    pub fn draw(&mut self, shown: &Shown, area: Rect, buffer: &mut Buffer) {
        let table = Table {
            report: &shown.report,
            wholes: &self.wholes,
            key_widths: self.key_widths.clone(),
            breakdowns: Vec::new(),
        };
        let [head, body] =
            Layout::vertical([Constraint::Length((area.height > 2).into()), Constraint::Fill(1)]).areas(area);
        let headings = format!("   {}", table.headings().join(table.separator()));
        draw_line(&self.list.shifted(&headings), Style::new().bold(), head, buffer);
        let mut list = std::mem::take(&mut self.list);
        let text = |index: usize| self.text(&self.entries[index], &table, shown.profile.has_stacks());
        list.draw(self.entries.len(), text, body, buffer);
        self.list = list;
    }
}
