//! `lock contention`

use std::io::{self, Write};

use oxperf_analysis::tracing::locks::{By, Row};

pub struct Table<'a> {
    pub by: By,
    pub is_owner: bool,
    pub separator: Option<&'a str>,
    pub is_quiet: bool,
    /// How many frames to show under each row.
    pub frames: usize,
    pub type_name: fn(u64) -> &'static str,
}

fn duration(nanoseconds: f64) -> String {
    let units = [(3600e9, "h "), (60e9, "m "), (1e9, "s "), (1e6, "ms"), (1e3, "us")];
    units
        .iter()
        .find(|(size, _)| nanoseconds >= *size)
        .map_or(format!("{nanoseconds:.0} ns"), |(size, unit)| format!("{:.2} {unit}", nanoseconds / size))
}

impl Table<'_> {
    fn print_line(&self, cells: &[String], out: &mut dyn Write) -> io::Result<()> {
        let [count, total, longest, mean, first, second] = [0, 1, 2, 3, 4, 5].map(|index| &cells[index]);
        match self.separator {
            Some(separator) => writeln!(
                out,
                "{}",
                cells
                    .iter()
                    .map(|cell| cell.replace(separator, "."))
                    .collect::<Vec<_>>()
                    .join(&format!("{separator} "))
            ),
            None => writeln!(
                out,
                "{count:>10} {total:>12} {longest:>12} {mean:>12}   {first:>0$}   {second}",
                if self.by == By::Lock { 16 } else { 10 }
            ),
        }
    }

    pub fn print(&self, rows: &[Row], out: &mut dyn Write) -> io::Result<()> {
        let subject = match self.by {
            By::Caller => ["type", "caller"],
            By::Thread => ["pid", if self.is_owner { "owner" } else { "comm" }],
            By::Lock => ["address", "symbol"],
        };
        if !self.is_quiet {
            let mut headings: Vec<String> = ["contended", "total wait", "max wait", "avg wait"]
                .into_iter()
                .chain(subject)
                .map(str::to_owned)
                .collect();
            headings.extend((self.by == By::Lock && self.separator.is_some()).then(|| "type".to_owned()));
            write!(out, "{}", if self.separator.is_some() { "# output: " } else { "" })?;
            self.print_line(&headings, out)?;
            write!(out, "{}", if self.separator.is_some() { "" } else { "\n" })?;
        }
        for Row { name, number, flags, durations, stack } in rows {
            let times = [durations.total as f64, durations.longest as f64, durations.mean()];
            let times =
                times.map(|time| if self.separator.is_some() { format!("{}", time as u64) } else { duration(time) });
            let kind = (self.type_name)(*flags);
            let subject = match (self.by, self.separator) {
                (By::Caller, _) => vec![kind.to_owned(), name.clone()],
                (By::Thread, _) => vec![number.map_or(-1, |tid| tid as i64).to_string(), name.clone()],
                (By::Lock, Some(_)) => vec![format!("{:x}", number.unwrap_or(0)), name.clone(), kind.to_owned()],
                (By::Lock, None) => vec![
                    format!("{:016x}", number.unwrap_or(0)),
                    format!("{name} ({})", kind.split(':').next().unwrap_or(kind)),
                ],
            };
            self.print_line(&[&[durations.count.to_string()], &times[..], &subject].concat(), out)?;
            stack
                .iter()
                .take(self.frames)
                .try_for_each(|(address, name)| writeln!(out, "\t\t\t{address:#x}  {name}"))?;
        }
        Ok(())
    }
}
