//! The summary that `profile --wall` ends with.

use oxperf_analysis::profile::{FrameKind, Profile};
use oxperf_analysis::query::wall::{FunctionTimes, Split, ThreadTimes, WallSummary};
use oxperf_base::Nanos;
use std::io::{self, Write};
use std::time::Duration;

/// Less would read 0.000.
const LEAST_TIME: Nanos = Nanos(500_000);
/// Of the functions that are not the user's, where there are some that are.
const MOST_OTHER_FUNCTIONS: usize = 3;
/// They are left out under this part of the longest of those, or a program's start would always be among them.
const OTHERS_LEAST_PART: u64 = 10;
const MOST_THREADS: usize = 10;
/// In one cell or line.
const MOST_NAMES: usize = 3;
/// Longer names of functions push their threads to the right.
const WIDEST_FUNCTION: usize = 60;

/// Prints at most `count` of the user's functions, then the threads.
pub fn print(summary: &WallSummary, profile: &Profile, count: usize, out: &mut dyn Write) -> io::Result<()> {
    print_functions(&summary.functions, profile, count, out)?;
    print_threads(&summary.threads, out)?;
    print_idle_threads(&summary.idle_threads, profile, out)?;
    writeln!(out, "\n# `oxperf waits` lists the longest waits, with what woke them.")
}

fn seconds(time: Nanos) -> f64 {
    Duration::from(time).as_secs_f64()
}

fn headings(first: &str) -> String {
    format!("# {first:>8}    Running    Blocked  Preempted")
}

fn figures(split: Split) -> String {
    let times = [split.total(), split.running, split.blocked, split.preempted];
    times.map(|time| format!("{:10.3}", seconds(time))).join(" ")
}

/// Such as `pool (4), main`: the distinct names in their order, each with its count.
fn list(names: impl Iterator<Item = String>) -> String {
    let mut counts: Vec<(String, usize)> = Vec::new();
    let mut unlisted = 0;
    for name in names {
        if let Some((_, count)) = counts.iter_mut().find(|(known, _)| *known == name) {
            *count += 1;
        } else if counts.len() < MOST_NAMES {
            counts.push((name, 1));
        } else {
            unlisted += 1;
        }
    }
    let counted = |(name, count)| if count > 1 { format!("{name} ({count})") } else { name };
    let listed = counts.into_iter().map(counted).collect::<Vec<_>>().join(", ");
    if unlisted > 0 { format!("{listed} and {unlisted} more") } else { listed }
}

fn label(row: &FunctionTimes, profile: &Profile) -> String {
    let function = profile.function(row.frame);
    let file = &function.site.module.name;
    match &function.name {
        Some(name) if function.kind() == FrameKind::NoStack => name.to_string(),
        Some(name) => format!("{name} ({file})"),
        None => format!("{:#x} ({file})", function.start),
    }
}

fn print_functions(
    functions: &[FunctionTimes],
    profile: &Profile,
    count: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let notable = functions.iter().filter(|function| function.split.total() >= LEAST_TIME);
    let (mut own, mut others): (Vec<_>, Vec<_>) = notable.partition(|function| function.is_own);
    let longest = own.iter().map(|function| function.split.total().0).max().unwrap_or(0);
    others.retain(|function| function.split.total().0 >= longest / OTHERS_LEAST_PART);
    others.truncate(if own.is_empty() { count } else { MOST_OTHER_FUNCTIONS.min(count) });
    own.truncate(count);
    let widths = own.iter().chain(&others).map(|row| label(row, profile).chars().count());
    let width = widths.fold("Function".len(), usize::max).min(WIDEST_FUNCTION);
    let line = |row: &FunctionTimes| {
        let threads = list(row.threads.iter().map(|(_, name)| name.to_string()));
        format!("{}  {:width$}  {threads}", figures(row.split), label(row, profile))
    };
    writeln!(out, "\n# Seconds in your functions, with the libraries and the kernel below them\n#")?;
    writeln!(out, "{}  {:width$}  Threads", headings("Total"), "Function")?;
    for row in own {
        writeln!(out, "{}", line(row))?;
    }
    if !others.is_empty() {
        writeln!(out, "# With none of your functions on the stack:")?;
    }
    for row in others {
        writeln!(out, "{}", line(row))?;
    }
    Ok(())
}

fn total(threads: &[ThreadTimes]) -> Split {
    let mut total = Split::default();
    for thread in threads {
        total += thread.split;
    }
    total
}

fn print_threads(threads: &[ThreadTimes], out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "\n{}  {:>7}  Thread", headings("Elapsed"), "Tid")?;
    let (listed, rest) = threads.split_at(threads.len().min(MOST_THREADS));
    for thread in listed {
        writeln!(out, "{}  {:>7}  {}", figures(thread.split), thread.tid.signed(), thread.name)?;
    }
    if !rest.is_empty() {
        writeln!(out, "{}  {:7}  {} more", figures(total(rest)), "", rest.len())?;
    }
    Ok(())
}

fn print_idle_threads(threads: &[ThreadTimes], profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    if threads.is_empty() {
        return Ok(());
    }
    let (in_own_code, others): (Vec<_>, Vec<_>) = threads.iter().partition(|thread| thread.waits_in.is_some());
    let describe = |thread: &ThreadTimes| match thread.waits_in {
        Some(frame) => format!("{} in {}", thread.name, profile.function(frame).plain_label()),
        None => thread.name.to_string(),
    };
    let names = list(in_own_code.into_iter().chain(others).map(describe));
    writeln!(out, "{}  {:7}  {} idle, not counted above: {names}", figures(total(threads)), "", threads.len())
}

#[cfg(test)]
mod tests;
