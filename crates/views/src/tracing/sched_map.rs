//! `sched map`: a column for each CPU, and a line for each switch.

use super::missing_events;
use crate::digits::seconds;
use foldhash::HashMap;
use oxperf_analysis::tracing::sched::{Action, NamedTask, SchedulerStep};
use oxperf_base::text::printable_bytes;
use oxperf_base::{Cpu, Ledger, Nanos, Tid};
use std::io::{self, Write};

/// No kernel can be built for more, so a higher number is damage, and would make every line enormous.
const MOST_CPUS: u32 = 8192;
/// From `A0` to `Z9`. Then they begin again.
const LABELS: usize = 260;
const ON_RED: &str = "\x1b[41m";
const BLUE: &str = "\x1b[34m";
const PLAIN: &str = "\x1b[m";

/// What a map shows.
#[derive(Clone, Debug, Default)]
pub struct MapSettings {
    /// Whether only the CPUs that switch have columns, in the order in which they first do.
    pub is_compact: bool,
    /// Only their switches have lines. Empty for all.
    pub cpus: Vec<Cpu>,
    /// Only the tasks with these names have labels and lines. Empty for all.
    pub names: Vec<String>,
    /// Whether a part of a task's name is enough.
    pub is_fuzzy: bool,
    /// Their switches are marked in red.
    pub coloured_cpus: Vec<Cpu>,
    /// Their labels are blue.
    pub coloured_threads: Vec<Tid>,
}

impl MapSettings {
    fn chooses(&self, tid: Tid, name: &str) -> bool {
        let fits = |wanted: &String| if self.is_fuzzy { name.contains(wanted) } else { name == wanted };
        self.names.is_empty() || tid != Tid::IDLE && self.names.iter().any(fits)
    }
}

/// What runs on a CPU.
#[derive(Clone, Copy, Default)]
enum Cell {
    #[default]
    Unknown,
    Idle,
    NotChosen,
    Task {
        label: usize,
        is_coloured: bool,
    },
}

impl Cell {
    /// Its label, and then `rest` in the same colour.
    fn append(self, rest: &str, line: &mut Vec<u8>) {
        let label = match self {
            Self::Unknown => *b"  ",
            Self::Idle => *b". ",
            Self::NotChosen => *b"- ",
            Self::Task { label, .. } => [b'A' + (label % 26) as u8, b'0' + (label / 26) as u8],
        };
        let [start, end] = if matches!(self, Self::Task { is_coloured: true, .. }) { [BLUE, PLAIN] } else { [""; 2] };
        for part in [start.as_bytes(), &label, rest.as_bytes(), end.as_bytes()] {
            line.extend(part);
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Column {
    cell: Cell,
    has_had_line: bool,
}

/// Follows the steps of a schedule, and makes their lines.
#[derive(Default)]
pub struct CpuMap {
    settings: MapSettings,
    columns: Vec<Column>,
    /// For a compact map.
    column_by_cpu: HashMap<Cpu, usize>,
    label_by_thread: HashMap<Tid, usize>,
    /// The task that each label was last said to stand for. The idle tasks' dot is `None`.
    legend: HashMap<Option<usize>, (Tid, String)>,
    switches_on_no_cpu: u64,
}

impl CpuMap {
    /// Before the first step.
    pub fn new(settings: MapSettings) -> Self {
        Self { settings, ..Self::default() }
    }

    /// Whether no step has had a line.
    pub fn is_empty(&self) -> bool {
        !self.columns.iter().any(|column| column.has_had_line)
    }

    /// Appends the lines for a step, if it has any.
    pub fn append(&mut self, step: &SchedulerStep, out: &mut Vec<u8>) {
        if let Action::Left { next, .. } = step.action {
            let name = name_of(next);
            self.switch(step.time, step.cpu, (step.task.tid, step.task.name), (next.tid, &name), out);
        }
    }

    fn switch(&mut self, time: Nanos, cpu: Cpu, from: (Tid, &str), to: (Tid, &str), out: &mut Vec<u8>) {
        if cpu.0 >= MOST_CPUS {
            self.switches_on_no_cpu += 1;
            return;
        }
        let column = self.column_of(cpu);
        let is_shown = self.settings.cpus.is_empty() || self.settings.cpus.contains(&cpu);
        // Without a choice of tasks, one's leaving is the next one's line.
        if is_shown && !self.settings.names.is_empty() && self.settings.chooses(from.0, from.1) {
            self.columns[column].cell = Cell::NotChosen;
            self.start_line(time, cpu, column, out);
            self.end_line(cpu, column, out);
        }
        let is_chosen = self.settings.chooses(to.0, to.1);
        let cell = self.cell_for(to.0, is_chosen);
        self.columns[column].cell = cell;
        if is_shown && is_chosen {
            self.start_line(time, cpu, column, out);
            self.explain(cell, to, out);
            self.end_line(cpu, column, out);
        }
    }

    fn column_of(&mut self, cpu: Cpu) -> usize {
        let count = self.columns.len();
        let column =
            if self.settings.is_compact { *self.column_by_cpu.entry(cpu).or_insert(count) } else { cpu.0 as usize };
        self.columns.resize(count.max(column + 1), Column::default());
        column
    }

    fn cell_for(&mut self, tid: Tid, is_chosen: bool) -> Cell {
        if tid == Tid::IDLE {
            return Cell::Idle;
        }
        if !is_chosen {
            return Cell::NotChosen;
        }
        let unused = self.label_by_thread.len() % LABELS;
        let label = *self.label_by_thread.entry(tid).or_insert(unused);
        Cell::Task { label, is_coloured: self.settings.coloured_threads.contains(&tid) }
    }

    fn start_line(&self, time: Nanos, cpu: Cpu, switching: usize, out: &mut Vec<u8>) {
        out.extend(b"  ");
        for (index, column) in self.columns.iter().enumerate() {
            if index != switching {
                out.push(b' ');
            } else if self.settings.coloured_cpus.contains(&cpu) {
                _ = write!(out, "{ON_RED}*{PLAIN}");
            } else {
                out.push(b'*');
            }
            column.cell.append(" ", out);
        }
        _ = write!(out, "  {:>12} secs ", seconds(time));
    }

    /// Says whom a label stands for, unless that is what was last said of it.
    fn explain(&mut self, cell: Cell, (tid, name): (Tid, &str), out: &mut Vec<u8>) {
        let label = if let Cell::Task { label, .. } = cell { Some(label) } else { None };
        if self.legend.get(&label).is_none_or(|known| known.0 != tid || known.1 != name) {
            self.legend.insert(label, (tid, name.to_owned()));
            cell.append(&format!(" => {name}:{tid}"), out);
        }
    }

    fn end_line(&mut self, cpu: Cpu, column: usize, out: &mut Vec<u8>) {
        let is_first = !std::mem::replace(&mut self.columns[column].has_had_line, true);
        if is_first && self.settings.is_compact {
            _ = write!(out, " (CPU {cpu})");
        }
        out.push(b'\n');
    }

    /// After a lost switch, a column goes on showing a task that has left.
    pub fn print_losses(&self, ledger: &Ledger, out: &mut dyn Write) -> io::Result<()> {
        match missing_events(ledger).saturating_add(self.switches_on_no_cpu) {
            0 => Ok(()),
            count => writeln!(out, "# {count} events were lost, so this map is incomplete."),
        }
    }
}

/// The idle tasks are one task, although the kernel names each after its CPU.
fn name_of(task: &NamedTask) -> String {
    if task.tid == Tid::IDLE { "swapper".to_owned() } else { printable_bytes(task.name()) }
}

#[cfg(test)]
mod tests;
