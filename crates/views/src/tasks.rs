//! `report --tasks`, `--mmaps` and `-T`: a recording's threads.

use oxperf_analysis::feed::Tally;
use oxperf_analysis::query::tasks::RecordedTask;
use oxperf_format::metadata::{EventIndex, Metadata};
use oxperf_format::sideband::describe_access;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// A longer line of descent is not indented further.
const DEEPEST: usize = 256;
/// A longer name does not widen its column further.
const WIDEST: usize = 1024;

/// Each thread under the one that started it.
pub fn print_tasks(tasks: &[RecordedTask], with_maps: bool, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "# {:>8} {:>8} {:>8}  comm", "pid", "tid", "ppid")?;
    for task in tasks {
        let indent = " ".repeat(task.depth.min(DEEPEST) + 1);
        let parent = task.parent.map_or(-1, |parent| parent.signed());
        writeln!(out, "  {:>8} {:>8} {parent:>8} |{indent}{}", task.pid.signed(), task.tid.signed(), task.comm)?;
        if !with_maps {
            continue;
        }
        for (start, map) in task.maps.iter() {
            let (end, access) = (start.end_of(map.length), describe_access(map.protection, map.flags));
            writeln!(
                out,
                "{:32}{indent}{start:x}-{end:x} {access} {:08x} {} {}",
                "", map.offset, map.identity, map.path
            )?;
        }
    }
    Ok(())
}

fn print_row(
    margin: char,
    cells: impl Iterator<Item = String>,
    widths: &[usize],
    out: &mut dyn Write,
) -> io::Result<()> {
    let cells: Vec<String> = cells.zip(widths).map(|(cell, width)| format!("{cell:>width$}")).collect();
    writeln!(out, "{margin} {}", cells.join("  "))
}

/// A column's heading, and the width that fits it and all its cells.
fn column(heading: &str, cells: impl Iterator<Item = String>) -> (String, usize) {
    (heading.to_owned(), cells.map(|cell| cell.len()).fold(heading.len(), usize::max).min(WIDEST))
}

/// What each thread counted: a column for each event, or with `is_raw` a row for each.
pub fn print_thread_counts(tally: &Tally, metadata: &Metadata, is_raw: bool, out: &mut dyn Write) -> io::Result<()> {
    let mut highest = BTreeMap::<EventIndex, u64>::new();
    for (event, count) in tally.thread_counts.values().flatten() {
        let known = highest.entry(*event).or_default();
        *known = (*known).max(*count);
    }
    let name = |event: &EventIndex| metadata.event(*event).name.clone();
    let number = |event: &EventIndex| format!("{:x}", event.index());
    let mut columns = vec![
        column("PID", tally.thread_counts.keys().map(|(pid, _)| pid.to_string())),
        column("TID", tally.thread_counts.keys().map(|(_, tid)| tid.to_string())),
    ];
    if is_raw {
        columns.push(column("Name", highest.keys().map(name)));
        columns.push(column("Raw", highest.keys().map(number)));
        columns.push(column("Count", highest.values().map(u64::to_string)));
    } else {
        columns.extend(highest.iter().map(|(event, count)| column(&name(event), [count.to_string()].into_iter())));
    }
    let (headings, widths): (Vec<String>, Vec<usize>) = columns.into_iter().unzip();
    print_row('#', headings.into_iter(), &widths, out)?;
    for ((pid, tid), counts) in &tally.thread_counts {
        let ids = [pid.to_string(), tid.to_string()].into_iter();
        let count = |event| counts.get(event).unwrap_or(&0).to_string();
        if is_raw {
            for event in highest.keys() {
                print_row(' ', ids.clone().chain([name(event), number(event), count(event)]), &widths, out)?;
            }
        } else {
            print_row(' ', ids.chain(highest.keys().map(count)), &widths, out)?;
        }
    }
    Ok(())
}
