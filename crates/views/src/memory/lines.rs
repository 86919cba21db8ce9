//! The table of contended lines.

use super::grid::{Grid, percent, print_title};
use super::sharing::Printer;
use oxperf_analysis::query::sharing::{Contention, SharedLine, Tally};
use oxperf_analysis::sums::CACHE_LINE_SIZE;
use std::io::{self, Write};

type Row<'a> = (usize, &'a SharedLine<'a>);

fn of(count: fn(&Tally) -> u64) -> impl Fn(&Row) -> u64 {
    move |(_, line)| count(&line.accesses.tally)
}

/// Those of its rows, each once and without offsets.
fn variables(line: &SharedLine) -> String {
    let mut names = Vec::new();
    for variable in line.rows.iter().filter_map(|row| row.example.variable.as_deref()) {
        let name = variable.rsplit_once('+').map_or(variable, |(name, _)| name);
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names.join(", ")
}

impl Printer<'_> {
    fn add_contention(&self, grid: &mut Grid<Row>) {
        let contention = self.report.query.contention;
        let whole = contention.of(&self.sharing.all);
        let share = |(_, line): &Row| format!("{:.2}%", percent(contention.of(&line.accesses.tally), whole));
        match contention {
            Contention::AnyHitm => grid.group("Tot").figure("Hitm", 7, share),
            Contention::LocalHitm => grid.group("Lcl").figure("Hitm", 7, share),
            Contention::RemoteHitm => grid.group("Rmt").figure("Hitm", 7, share),
            Contention::Peer => grid.group("Peer").figure("Snoop", 7, share),
        };
        if contention == Contention::Peer {
            grid.group("Load Peer").figure("Total", 7, of(|tally| tally.peer.total()));
            grid.figure("Local", 7, of(|tally| tally.peer.local)).figure("Remote", 7, of(|tally| tally.peer.remote));
        } else {
            grid.group("Load Hitm").figure("Total", 7, of(|tally| tally.hitm.total()));
            grid.figure("LclHitm", 7, of(|tally| tally.hitm.local)).figure("RmtHitm", 7, of(|tally| tally.hitm.remote));
        }
    }

    pub(super) fn print_lines(&self, out: &mut dyn Write) -> io::Result<()> {
        let rows: Vec<Row> = self.sharing.lines.iter().enumerate().collect();
        let mut grid = Grid::new(&rows);
        grid.group("").figure("Index", 5, |(index, _)| *index);
        grid.group(if self.report.query.line_size > CACHE_LINE_SIZE { "Double-Cacheline" } else { "Cacheline" });
        grid.figure("Address", 18, |(_, line)| format!("{:#x}", line.address.0));
        grid.figure("Node", 4, |(_, line)| self.nodes_of_memory(&line.accesses));
        grid.figure("PA cnt", 6, |(_, line)| line.accesses.physical_addresses.len());
        self.add_contention(&mut grid);
        grid.group("Total").figure("records", 7, of(|tally| tally.records));
        grid.group("Total").figure("Loads", 7, of(|tally| tally.loads));
        grid.group("Total").figure("Stores", 7, of(|tally| tally.stores));
        grid.group("Stores").figure("L1Hit", 7, of(|tally| tally.store_hits));
        grid.figure("L1Miss", 7, of(|tally| tally.store_misses)).figure("N/A", 7, of(|tally| tally.unknown_stores));
        grid.group("Core Load Hit").figure("FB", 7, of(|tally| tally.fill_buffer_hits));
        grid.figure("L1", 7, of(|tally| tally.l1_hits)).figure("L2", 7, of(|tally| tally.l2_hits));
        grid.group("LLC Load Hit").figure("LclHit", 8, of(|tally| tally.far_hits.local));
        grid.figure("LclHitm", 7, of(|tally| tally.hitm.local));
        grid.group("RMT Load Hit").figure("RmtHit", 8, of(|tally| tally.far_hits.remote));
        grid.figure("RmtHitm", 7, of(|tally| tally.hitm.remote));
        grid.group("Load Dram").figure("Lcl", 8, of(|tally| tally.dram.local)).figure(
            "Rmt",
            8,
            of(|tally| tally.dram.remote),
        );
        if self.has_variables() {
            grid.group("").text("Variables", |(_, line)| variables(line));
        }
        print_title(" Shared Data Cache Line Table", out)?;
        grid.print_headings(out)?;
        for row in 0..rows.len() {
            grid.print_row(row, out)?;
        }
        Ok(())
    }
}
