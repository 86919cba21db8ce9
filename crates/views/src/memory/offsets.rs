//! The table of who accesses which bytes of each contended line.

use super::grid::{Grid, percent, print_title};
use super::sharing::{NodeDetail, Printer};
use crate::report::{Form, GraphPrinter, Steps};
use oxperf_analysis::query::callgraph::{Builder, Order};
use oxperf_analysis::query::sharing::{ByDistance, Coalescing, Contention, OffsetRow, SharedLine, Tally};
use oxperf_base::Cpu;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// Of a symbol's column, unless whole names are asked for.
const LONGEST_SYMBOL: usize = 30;

type Row<'a> = (&'a SharedLine<'a>, &'a OffsetRow<'a>);

fn share_of_line(count: impl Fn(&Tally) -> u64) -> impl Fn(&Row) -> String {
    move |(line, row)| format!("{:.2}%", percent(count(&row.accesses.tally), count(&line.accesses.tally)))
}

fn mean(cycles: impl Fn(&Tally) -> u64, loads: impl Fn(&Tally) -> u64) -> impl Fn(&Row) -> String {
    move |(_, row)| format!("{:.0}", cycles(&row.accesses.tally) as f64 / loads(&row.accesses.tally).max(1) as f64)
}

/// Such as `0-2,5`.
fn cpu_list(cpus: &[(Cpu, &Tally)]) -> String {
    let runs = cpus.chunk_by(|(a, _), (b, _)| b.0 - a.0 == 1).map(|run| match run {
        [(first, _), .., (last, _)] => format!("{first}-{last}"),
        _ => run[0].0.to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

impl Printer<'_> {
    fn is_of_peers(&self) -> bool {
        self.report.query.contention == Contention::Peer
    }

    fn contended(&self, tally: &Tally) -> ByDistance {
        if self.is_of_peers() { tally.peer } else { tally.hitm }
    }

    fn tells(&self, coalescing: Coalescing) -> bool {
        self.report.query.coalescing.contains(&coalescing)
    }

    fn describe_node(&self, node: u32, cpus: &[(Cpu, &Tally)], all: &Tally) -> String {
        let share = |count: &dyn Fn(&Tally) -> u64| match count(all) {
            0 => format!("{:>6}", "n/a"),
            whole => format!("{:5.1}%", percent(cpus.iter().map(|(_, tally)| count(tally)).sum(), whole)),
        };
        match self.report.node_detail {
            NodeDetail::Numbers => node.to_string(),
            NodeDetail::Shares => {
                let contended = share(&|tally| self.report.query.contention.of(tally));
                format!("{node}{{{:2} {contended} {}}}", cpus.len(), share(&|tally| tally.stores))
            }
            NodeDetail::Cpus => format!("{node}{{{}}}", cpu_list(cpus)),
        }
    }

    fn nodes_of_cpus(&self, row: &OffsetRow) -> String {
        let mut by_node = BTreeMap::<u32, Vec<(Cpu, &Tally)>>::new();
        for (cpu, tally) in &row.by_cpu {
            if let Some(node) = self.node_of(*cpu) {
                by_node.entry(node).or_default().push((*cpu, tally));
            }
        }
        let nodes: Vec<String> =
            by_node.iter().map(|(node, cpus)| self.describe_node(*node, cpus, &row.accesses.tally)).collect();
        if nodes.is_empty() { "N/A".to_owned() } else { nodes.join("  ") }
    }

    fn symbol(&self, row: &OffsetRow) -> String {
        let function = self.profile.function(row.frame);
        let prefix = if function.site.module.is_kernel() { "[k]" } else { "[.]" };
        let name = function.full_name().map_or_else(|| format!("{:#018x}", function.start), ToString::to_string);
        format!("{prefix} {name}")
            .chars()
            .take(if self.report.has_full_symbols { usize::MAX } else { LONGEST_SYMBOL })
            .collect()
    }

    fn source_line(&self, row: &OffsetRow) -> String {
        let line = self.profile.frame(row.frame).site.naming(self.profile.detail).line.as_ref();
        line.map_or("??:0".to_owned(), |line| format!("{}:{}", line.file_name(), line.line))
    }

    fn add_shares(&self, grid: &mut Grid<Row>) {
        let [title, remote, local] =
            if self.is_of_peers() { ["Peer Snoop", "Rmt", "Lcl"] } else { ["HITM", "RmtHitm", "LclHitm"] };
        grid.group(title).figure(remote, 7, share_of_line(|tally| self.contended(tally).remote));
        grid.figure(local, 7, share_of_line(|tally| self.contended(tally).local));
        grid.group("Store Refs").figure("L1 Hit", 7, share_of_line(|tally| tally.store_hits));
        grid.figure("L1 Miss", 7, share_of_line(|tally| tally.store_misses));
        grid.figure("N/A", 7, share_of_line(|tally| tally.unknown_stores));
    }

    fn add_cycles(&self, grid: &mut Grid<Row>) {
        let [remote, local] = if self.is_of_peers() { ["rmt peer", "lcl peer"] } else { ["rmt hitm", "lcl hitm"] };
        let cycles = |tally: &Tally| if self.is_of_peers() { tally.peer_cycles } else { tally.hitm_cycles };
        grid.group("cycles").figure(
            remote,
            8,
            mean(|tally| cycles(tally).remote, |tally| self.contended(tally).remote),
        );
        grid.figure(local, 8, mean(|tally| cycles(tally).local, |tally| self.contended(tally).local));
        grid.figure("load", 8, mean(|tally| tally.load_cycles, Tally::plain_loads));
    }

    fn add_code(&self, grid: &mut Grid<Row>) {
        let has_instruction = self.tells(Coalescing::Instruction);
        if has_instruction {
            grid.group("").text("Symbol", |(_, row)| self.symbol(row));
        }
        if has_instruction || self.tells(Coalescing::Module) {
            grid.group("Shared").text("Object", |(_, row)| self.profile.frame(row.frame).site.module.name.clone());
        }
        if has_instruction && self.report.has_source {
            grid.group("").text("Source:Line", |(_, row)| self.source_line(row));
        }
    }

    fn grid<'r>(&self, rows: &'r [Row<'r>]) -> Grid<'r, Row<'r>> {
        let mut grid = Grid::new(rows);
        grid.group("").figure("Num", 5, |_| "");
        self.add_shares(&mut grid);
        grid.group("Data address").figure("Offset", 18, |(_, row)| format!("{:#x}", row.offset));
        grid.figure("Node", 4, |(_, row)| self.nodes_of_memory(&row.accesses));
        grid.figure("PA cnt", 6, |(_, row)| row.accesses.physical_addresses.len());
        if self.tells(Coalescing::Process) {
            grid.group("").figure("Pid", 7, |(_, row)| row.context.pid.signed());
        }
        if self.tells(Coalescing::Thread) {
            grid.group("").text("Tid", |(_, row)| format!("{:7}:{}", row.context.tid.signed(), row.context.comm));
        }
        if self.tells(Coalescing::Instruction) {
            grid.group("").figure("Code address", 18, |(_, row)| format!("{:#x}", row.example.code_address.0));
        }
        self.add_cycles(&mut grid);
        grid.group("Total").figure("records", 7, |(_, row)| row.accesses.tally.records);
        grid.group("cpu").figure("cnt", 8, |(_, row)| row.by_cpu.keys().filter_map(|cpu| cpu.known()).count());
        self.add_code(&mut grid);
        let heading = match self.report.node_detail {
            NodeDetail::Numbers => "Node",
            NodeDetail::Shares if self.is_of_peers() => "Node{cpus %peers %stores}",
            NodeDetail::Shares => "Node{cpus %hitms %stores}",
            NodeDetail::Cpus => "Node{cpu list}",
        };
        grid.group("").text(heading, |(_, row)| self.nodes_of_cpus(row));
        if self.has_variables() {
            grid.group("").text("Variable", |(_, row)| row.example.variable.clone().unwrap_or_default());
        }
        grid
    }

    fn print_line_heading(&self, index: usize, line: &SharedLine, out: &mut dyn Write) -> io::Result<()> {
        let tally = &line.accesses.tally;
        let ByDistance { local, remote } = self.contended(tally);
        let counts = [remote, local, tally.store_hits, tally.store_misses, tally.unknown_stores]
            .map(|count| format!("  {count:7}"));
        let rule = "-".repeat(70);
        writeln!(out, "  {rule}\n  {index:5}{}  {:#18x}\n  {rule}", counts.concat(), line.address.0)
    }

    /// Its shares are of the row itself.
    fn print_call_graph(&self, row: &OffsetRow, steps: &Steps, out: &mut dyn Write) -> io::Result<()> {
        let style = &self.report.graph;
        let whole = row.occurrences.iter().map(|found| self.profile.sums[found.sum.index()].weight.period as f64).sum();
        let order = style.order.unwrap_or(Order::Callee);
        let builder =
            Builder { profile: self.profile, classes: &steps.classes, order, threshold: style.threshold(whole) };
        GraphPrinter { style, steps, whole, heap: None }.print(&builder.build(&row.occurrences), None, out)
    }

    pub(super) fn print_offsets(&self, out: &mut dyn Write) -> io::Result<()> {
        print_title("Shared Cache Line Distribution Pareto", out)?;
        let lines = &self.sharing.lines;
        let rows: Vec<Row> = lines.iter().flat_map(|line| line.rows.iter().map(move |row| (line, row))).collect();
        if rows.is_empty() {
            return writeln!(out, "#");
        }
        let grid = self.grid(&rows);
        grid.print_headings(out)?;
        let has_graphs = self.profile.has_stacks() && self.report.graph.form != Form::None;
        let steps = has_graphs.then(|| Steps::new(self.profile, self.report.graph.by_line));
        let mut numbers = 0..;
        for (index, line) in lines.iter().enumerate() {
            if index > 0 {
                writeln!(out)?;
            }
            self.print_line_heading(index, line, out)?;
            for (row, number) in line.rows.iter().zip(&mut numbers) {
                grid.print_row(number, out)?;
                if let Some(steps) = &steps {
                    self.print_call_graph(row, steps, out)?;
                }
            }
        }
        Ok(())
    }
}
