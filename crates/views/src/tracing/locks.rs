//! `lock contention` and `lock hold`

use super::latency::bar;
use oxperf_analysis::tracing::locks::{By, LockFigure, LockRow};
use oxperf_base::{Ledger, Loss};
use oxperf_format::histogram::Buckets;
use std::io::{self, Write};

/// What was timed.
#[derive(Clone, Copy, PartialEq)]
pub enum LockActivity {
    /// From wanting a lock to having it.
    Waits,
    /// From having it to letting it go.
    Holds,
}

fn heading(figure: LockFigure, subject: LockActivity) -> String {
    let (count, noun) = if subject == LockActivity::Waits { ("contended", "wait") } else { ("held", "hold") };
    match figure {
        LockFigure::Count => count.to_owned(),
        LockFigure::Total => format!("total {noun}"),
        LockFigure::Longest => format!("max {noun}"),
        LockFigure::Shortest => format!("min {noun}"),
        LockFigure::Mean => format!("avg {noun}"),
    }
}

/// The rows of waits or of holds.
pub struct LockTable<'a> {
    /// What was timed.
    pub subject: LockActivity,
    /// What a row is of.
    pub by: By,
    /// The figures of each row.
    pub columns: &'a [LockFigure],
    /// Whether a row's thread is the one that held the lock, rather than the one that waited.
    pub is_owner: bool,
    /// What sets columns apart, in the place of padding.
    pub separator: Option<&'a str>,
    /// Whether the headings are left out.
    pub is_quiet: bool,
    /// How many frames to show under each row.
    pub frames: usize,
    /// With these, each row's histogram is shown under it.
    pub buckets: Option<Buckets>,
    /// Names the kernel's bits for a lock's type and mode.
    pub type_name: fn(u64) -> &'static str,
}

fn duration(nanoseconds: u64) -> String {
    // Single precision rounds a last digit of 5 the way that perf prints it.
    let length = nanoseconds as f32;
    let units = [(3600e9, "h "), (60e9, "m "), (1e9, "s "), (1e6, "ms"), (1e3, "us")];
    units
        .iter()
        .find(|(size, _)| length >= *size)
        .map_or(format!("{nanoseconds} ns"), |(size, unit)| format!("{:.2} {unit}", length / size))
}

impl LockTable<'_> {
    /// `figures` has a cell for each column, and `names` says what the row is of.
    fn print_line(&self, figures: &[String], names: &[String], out: &mut dyn Write) -> io::Result<()> {
        if let Some(separator) = self.separator {
            let cells: Vec<String> = figures.iter().chain(names).map(|cell| cell.replace(separator, ".")).collect();
            return writeln!(out, "{}", cells.join(&format!("{separator} ")));
        }
        for (column, cell) in self.columns.iter().zip(figures) {
            write!(out, "{cell:>0$} ", if *column == LockFigure::Count { 10 } else { 12 })?;
        }
        match names {
            [first, second] => writeln!(out, "  {first:>0$}   {second}", if self.by == By::Lock { 16 } else { 10 }),
            _ => writeln!(out, "  {}", names.concat()),
        }
    }

    fn print_heading(&self, out: &mut dyn Write) -> io::Result<()> {
        let names: &[&str] = match self.by {
            By::Caller => &["type", "caller"],
            By::Thread => &["pid", if self.is_owner { "owner" } else { "comm" }],
            By::Lock if self.separator.is_some() => &["address", "symbol", "type"],
            By::Lock => &["address", "symbol"],
            By::Cgroup => &["cgroup"],
        };
        let figures: Vec<String> = self.columns.iter().map(|column| heading(*column, self.subject)).collect();
        write!(out, "{}", if self.separator.is_some() { "# output: " } else { "" })?;
        self.print_line(&figures, &names.iter().copied().map(str::to_owned).collect::<Vec<_>>(), out)?;
        write!(out, "{}", if self.separator.is_some() { "" } else { "\n" })
    }

    fn names_of(&self, LockRow { name, number, flags, .. }: &LockRow) -> Vec<String> {
        let kind = (self.type_name)(*flags);
        match (self.by, self.separator) {
            (By::Caller, _) => vec![kind.to_owned(), name.clone()],
            (By::Thread, _) => vec![number.map_or(-1, |tid| tid as i64).to_string(), name.clone()],
            (By::Lock, Some(_)) => vec![format!("{:x}", number.unwrap_or(0)), name.clone(), kind.to_owned()],
            (By::Lock, None) => {
                vec![
                    format!("{:016x}", number.unwrap_or(0)),
                    format!("{name} ({})", kind.split(':').next().unwrap_or(kind)),
                ]
            }
            (By::Cgroup, _) => vec![name.clone()],
        }
    }

    /// From the first bucket that has any to the last. Beside rows for programs, its lines are comments.
    fn print_histogram(&self, row: &LockRow, buckets: &Buckets, out: &mut dyn Write) -> io::Result<()> {
        let Some((first, last)) = row.histogram.keys().min().zip(row.histogram.keys().max()) else { return Ok(()) };
        for index in *first..=*last {
            let count = row.histogram.get(&index).copied().unwrap_or(0);
            let (start, end) = buckets.range(index);
            let (start, end) = (start * buckets.unit, end.map(|end| end * buckets.unit));
            if let Some(separator) = self.separator {
                let end = end.map_or(String::new(), |end| end.to_string());
                writeln!(out, "# bucket: {start}{separator} {end}{separator} {count}")?;
            } else {
                let (start, end) = (duration(start), end.map_or("...   ".to_owned(), duration));
                writeln!(out, "{start:>23} - {end:>10} | {count:>10} | {} |", bar(count, row.durations.count))?;
            }
        }
        write!(out, "{}", if self.separator.is_some() { "" } else { "\n" })
    }

    /// In the order given.
    pub fn print(&self, rows: &[LockRow], out: &mut dyn Write) -> io::Result<()> {
        if !self.is_quiet {
            self.print_heading(out)?;
        }
        for row in rows {
            let cell = |column: &LockFigure| match column.of(&row.durations) {
                time if self.separator.is_none() && *column != LockFigure::Count => duration(time),
                figure => figure.to_string(),
            };
            self.print_line(&self.columns.iter().map(cell).collect::<Vec<_>>(), &self.names_of(row), out)?;
            for (address, name) in row.stack.iter().take(self.frames) {
                writeln!(out, "\t\t\t{address:#x}  {name}")?;
            }
            if let Some(buckets) = &self.buckets {
                self.print_histogram(row, buckets, out)?;
            }
        }
        Ok(())
    }
}

/// What is missing from a table.
#[derive(Clone, Copy, Default)]
pub struct Gaps {
    /// The waits or holds that are in no row.
    pub missing: u64,
    /// Of those, how many for want of room.
    pub overflows: u64,
    /// Runs of the programs that were skipped, whatever the lock.
    pub skipped: u64,
}

impl Gaps {
    /// What a ledger says of them.
    pub fn of(ledger: &Ledger) -> Self {
        let overflows = ledger.count(Loss::SumsFull);
        let not_summed = ledger.count(Loss::SpanNotFollowed).saturating_add(overflows);
        let missing = super::missing_events(ledger).saturating_add(not_summed);
        Self { missing, overflows, skipped: ledger.count(Loss::ProgramSkipped) }
    }

    /// Nothing, for a table that is whole.
    pub fn print(&self, subject: LockActivity, out: &mut dyn Write) -> io::Result<()> {
        match subject {
            LockActivity::Waits => super::print_missing_events(self.missing, out)?,
            LockActivity::Holds if self.missing > 0 => {
                writeln!(out, "# {} holds could not be timed, and are not in these totals.", self.missing)?;
            }
            LockActivity::Holds => {}
        }
        if self.overflows > 0 {
            writeln!(out, "# {} of them found no room among the sums, which `-M` enlarges.", self.overflows)?;
        }
        if self.skipped > 0 {
            let count = self.skipped;
            writeln!(
                out,
                "# Up to {count} runs of the hooks, on any lock, were skipped since one was running already."
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use oxperf_base::Nanos;
    use oxperf_format::histogram::Scale;

    use super::*;

    #[test]
    fn columns_are_chosen_and_a_histogram_follows_its_row() {
        let mut row = LockRow { name: "/a,b".to_owned(), histogram: [(10, 1), (12, 1)].into(), ..LockRow::default() };
        row.durations.add(Nanos(600));
        row.durations.add(Nanos(3000));
        let print = |separator| {
            let table = LockTable {
                subject: LockActivity::Holds,
                by: By::Cgroup,
                columns: &[LockFigure::Shortest, LockFigure::Count],
                is_owner: false,
                separator,
                is_quiet: false,
                frames: 0,
                buckets: Some(Buckets { unit: 1, scale: Scale::Doubling, count: 40 }),
                type_name: |_| "",
            };
            let mut out = Vec::new();
            table.print(std::slice::from_ref(&row), &mut out).unwrap();
            String::from_utf8(out).unwrap()
        };
        let buckets = "# bucket: 512, 1024, 1\n# bucket: 1024, 2048, 0\n# bucket: 2048, 4096, 1\n";
        assert_eq!(print(Some(",")), format!("# output: min hold, held, cgroup\n600, 2, /a.b\n{buckets}"));
        let start = "    min hold       held   cgroup\n\n      600 ns          2   /a,b\n                 512 ns -    1.02 us |          1 | ###";
        assert!(print(None).starts_with(start), "{}", print(None));
    }

    #[test]
    fn durations_are_rounded_as_perf_prints_them() {
        assert_eq!([999, 233_225, 1_500_000].map(duration), ["999 ns", "233.23 us", "1.50 ms"]);
    }
}
