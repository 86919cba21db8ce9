//! The summary that `profile --heap` ends with.

use oxperf_analysis::heap::HeapFacts;
use oxperf_analysis::profile::{Estimate, Profile};
use oxperf_analysis::query::heap::{HeapSummary, Owner};
use oxperf_base::ByteSize;
use oxperf_base::text::printable;
use oxperf_format::heap::HeapEvent;
use std::io::{self, Write};

/// A function with less than this part of a total is not listed.
const LEAST_PART: u64 = 1000;
/// Any program has this much in memory that is no heap.
const LEAST_RESIDENT: u64 = 8 << 20;
/// So many intervals go without a sample 5 times in 100.
const INTERVALS_UNSEEN: u64 = 3;

/// Such as `1,234,567`.
fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// All that the summary is made from.
pub struct HeapReport<'a> {
    /// The figures.
    pub summary: &'a HeapSummary,
    /// Names their frames.
    pub profile: &'a Profile,
    /// What the recording says of itself.
    pub facts: &'a HeapFacts,
    /// The most functions in a table.
    pub count: usize,
}

impl HeapReport<'_> {
    /// The totals, and then the holders of the peak, the leaks and the allocators.
    pub fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        self.print_totals(out)?;
        let peak = if self.summary.processes > 1 { "Held at each process's own peak" } else { "Held at the peak" };
        self.print_table(peak, HeapEvent::PeakBytes, out)?;
        self.print_leaks(out)?;
        self.print_table("Allocated in all", HeapEvent::AllocatedBytes, out)
    }

    /// Nothing where every figure is exact.
    fn margin(&self, figure: Estimate) -> String {
        match 100.0 * figure.margin() as f64 / figure.amount.max(1) as f64 {
            _ if self.summary.interval.is_exact() || figure.amount == 0 => String::new(),
            percent @ ..9.95 => format!(" ±{percent:.1}%"),
            percent => format!(" ±{percent:.0}%"),
        }
    }

    fn bytes(&self, figure: Estimate) -> String {
        match figure.amount {
            0 if !self.summary.interval.is_exact() => " no sample".to_owned(),
            bytes => format!("{:>10}{}", ByteSize(bytes), self.margin(figure)),
        }
    }

    fn is_cut_short(&self) -> bool {
        self.facts.outliving > 0 || self.facts.is_reconstructed
    }

    fn print_totals(&self, out: &mut dyn Write) -> io::Result<()> {
        let HeapSummary { interval, totals, processes, largest, peak_resident, .. } = self.summary;
        let peak = largest.peak;
        write!(out, "\n# Peak heap {}", self.bytes(peak))?;
        if *processes > 1 {
            write!(out, " in {} ({}), the largest of {processes} processes", largest.name, largest.pid)?;
        }
        writeln!(out)?;
        if let Some(resident) = peak_resident {
            writeln!(out, "# Peak RSS  {:>10}", ByteSize(*resident))?;
        }
        let end = if self.is_cut_short() { "Still held" } else { "Leaked" };
        writeln!(out, "# {end:<10}{}", self.bytes(totals.of(HeapEvent::LeakedBytes)))?;
        let (bytes, blocks) = (totals.of(HeapEvent::AllocatedBytes), totals.of(HeapEvent::Allocations));
        writeln!(
            out,
            "# Allocated {} in {}{} allocations\n#",
            self.bytes(bytes),
            grouped(blocks.amount),
            self.margin(blocks)
        )?;

        if interval.is_exact() {
            writeln!(out, "# Every allocation that could be seen was recorded, so the figures are exact.")?;
        } else {
            let mean = ByteSize(interval.0);
            writeln!(
                out,
                "# Sampled every {mean} on average. A figure is within its ± 95 times in 100; `--heap=1` is exact."
            )?;
        }
        if !self.facts.unseen.is_empty() {
            writeln!(out, "# Some allocations could not be seen, and are in no figure: see the warning.")?;
        }
        match *peak_resident {
            Some(resident) if resident < LEAST_RESIDENT && peak.amount < LEAST_RESIDENT => Ok(()),
            Some(resident) if resident / 2 > peak.amount.saturating_add(peak.margin()) => writeln!(
                out,
                "# Most of the memory, {}, is elsewhere: in code, stacks, static data or mapped files, or free but kept by\n\
                 # the allocator. `oxperf profile -e page-faults` shows what touches it.",
                ByteSize(resident - peak.amount)
            ),
            Some(resident) if peak.amount.saturating_sub(peak.margin()) / 2 > resident => {
                writeln!(out, "# Most of the heap was not in memory, as pages are not until they are touched.")
            }
            _ => Ok(()),
        }
    }

    fn print_leaks(&self, out: &mut dyn Write) -> io::Result<()> {
        let title =
            if self.is_cut_short() { "Still held when the recording ended" } else { "Leaked: still held at the end" };
        if self.summary.totals.of(HeapEvent::LeakedBytes).amount > 0 {
            return self.print_table(title, HeapEvent::LeakedBytes, out);
        }
        if self.summary.interval.is_exact() {
            writeln!(out, "\n# {title}\n#\n# Nothing that was seen.")
        } else {
            let most = ByteSize(self.summary.interval.0.saturating_mul(INTERVALS_UNSEEN));
            writeln!(out, "\n# {title}\n#\n# No sample, which up to {most} can escape.")
        }
    }

    fn print_table(&self, title: &str, event: HeapEvent, out: &mut dyn Write) -> io::Result<()> {
        let total = self.summary.totals.of(event).amount;
        let width = if self.summary.interval.is_exact() { 10 } else { 16 };
        let with_blocks =
            |blocks: &str| if event == HeapEvent::AllocatedBytes { format!("  {blocks:>13}") } else { String::new() };
        writeln!(out, "\n# {title}\n#\n{:<width$}   Share{}  Function", "#    Bytes", with_blocks("Allocations"))?;
        let ranked = self.summary.ranked_by(event);
        let is_notable = |index: &usize| ranked[*index].figures.of(event).amount >= total / LEAST_PART;
        let (listed, rest) = ranked.split_at((0..ranked.len().min(self.count)).take_while(is_notable).count());
        for function in listed {
            let figure = function.figures.of(event);
            let share = 100.0 * figure.amount as f64 / total as f64;
            let blocks = with_blocks(&grouped(function.figures.of(HeapEvent::Allocations).amount));
            writeln!(
                out,
                "{:<width$}  {share:5.1}%{blocks}  {}",
                self.bytes(figure),
                self.label(function.place(event))
            )?;
        }
        if !rest.is_empty() {
            let bytes = rest.iter().map(|function| function.figures.of(event).amount).fold(0, u64::saturating_add);
            let share = 100.0 * bytes as f64 / total as f64;
            writeln!(
                out,
                "{:<width$}  {share:5.1}%{}  {} more",
                format!("{:>10}", ByteSize(bytes)),
                with_blocks(""),
                rest.len()
            )?;
        }
        Ok(())
    }

    /// Such as `parse (parser.c:12), through xmalloc`.
    fn label(&self, Owner { frame, through }: Owner) -> String {
        let function = self.profile.function(frame);
        let place = match self.profile.frame(frame).line.as_ref().filter(|line| line.line > 0) {
            Some(line) => format!("{}:{}", printable(line.file_name()), line.line),
            None => function.site.module.name.clone(),
        };
        let name = function.name.as_ref().map_or_else(|| format!("{:#x}", function.start), ToString::to_string);
        match through.and_then(|through| self.profile.function(through).name.as_ref()) {
            Some(through) => format!("{name} ({place}), through {through}"),
            None => format!("{name} ({place})"),
        }
    }
}

#[cfg(test)]
mod tests;
