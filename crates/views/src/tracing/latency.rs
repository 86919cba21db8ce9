//! `ftrace latency`

use std::io::{self, Write};

use oxperf_analysis::tracing::latency::{Group, Histogram, Latencies};
use oxperf_base::Nanos;
use oxperf_format::histogram::{Buckets, Scale};
use serde_json::{Value, json};

const BAR_WIDTH: usize = 46;

/// A bucket's share of a histogram.
pub(super) fn bar(count: u64, total: u64) -> String {
    let length = u128::from(count) * BAR_WIDTH as u128 / u128::from(total.max(1));
    format!("{:BAR_WIDTH$}", "#".repeat(length as usize))
}

/// As in perf, doubling buckets step up to the next unit at 1,024.
fn label(buckets: &Buckets, index: usize) -> String {
    let units: &[&str] = if buckets.unit == 1 { &["ns", "us", "ms"] } else { &["us", "ms", "s "] };
    let (start, end) = buckets.range(index);
    let (magnitude, show): (usize, Box<dyn Fn(u64) -> String>) = match buckets.scale {
        Scale::Doubling => {
            let magnitude = (start.max(1).ilog2() / 10).min(2);
            (magnitude as usize, Box::new(move |bound| (bound >> (10 * magnitude)).to_string()))
        }
        Scale::Even { .. } if start < 1000 => (0, Box::new(|bound| bound.to_string())),
        Scale::Even { start, width } => {
            let decimals = if start % 10 == 0 && width % 10 == 0 { 2 } else { 3 };
            (1, Box::new(move |bound| format!("{:.decimals$}", bound as f64 / 1000.0)))
        }
    };
    format!("{:>4} - {:>4} {}", show(start), end.map_or("... ".to_owned(), &show), units[magnitude])
}

fn print_histogram(histogram: &Histogram, buckets: &Buckets, hides_empty: bool, out: &mut dyn Write) -> io::Result<()> {
    let durations = &histogram.durations;
    writeln!(out, "#   DURATION     |      COUNT | {:BAR_WIDTH$} |", "GRAPH")?;
    for index in 0..buckets.count {
        let count = histogram.counts.get(&index).copied().unwrap_or(0);
        if count > 0 || !hides_empty {
            writeln!(out, "  {} | {count:>10} | {} |", label(buckets, index), bar(count, durations.count))?;
        }
    }
    writeln!(out, "\n# statistics  (in {})", if buckets.unit == 1 { "nsec" } else { "usec" })?;
    let mean = (durations.mean() / buckets.unit as f64).round() as u64;
    for (name, figure) in [
        ("total time", durations.total.0 / buckets.unit),
        ("avg time", mean),
        ("max time", durations.longest.0 / buckets.unit),
        ("min time", durations.shortest.0 / buckets.unit),
        ("count", durations.count),
    ] {
        writeln!(out, "{name:>12}: {figure:>20}")?;
    }
    Ok(())
}

/// One histogram, or one for each group, and what is in none of them.
pub fn print(latencies: &Latencies, hides_empty: bool, out: &mut dyn Write) -> io::Result<()> {
    let parts = latencies.parts();
    let omissions = latencies.omissions;
    if latencies.whole.durations.count == 0 {
        writeln!(out, "No data found")?;
    } else if parts.is_empty() {
        print_histogram(&latencies.whole, &latencies.buckets, hides_empty, out)?;
    }
    for (index, (group, part)) in parts.into_iter().enumerate() {
        let title = match group {
            Group::Cgroup(path) => format!("cgroup: {path}"),
            Group::Comm(name) => format!("comm: {name}"),
            Group::Process(pid) => format!("pid: {pid} ({})", part.comm),
        };
        writeln!(out, "{}# {title}", if index == 0 { "" } else { "\n" })?;
        print_histogram(&part.histogram, &latencies.buckets, hides_empty, out)?;
    }
    let remarks = [
        (omissions.unpaired_beginnings, "unpaired beginnings, whose end was not seen"),
        (omissions.unpaired_ends, "unpaired ends, whose beginning was not seen"),
        (omissions.overflows, "pairs are left out, since there were too many groups"),
        (omissions.skipped, "events were skipped, since a BPF program was running already"),
    ];
    for (index, (count, remark)) in remarks.into_iter().filter(|(count, _)| *count > 0).enumerate() {
        writeln!(out, "{}# {count} {remark}", if index == 0 { "\n" } else { "" })?;
    }
    Ok(())
}

fn describe(histogram: &Histogram, buckets: &Buckets, hides_empty: bool) -> Value {
    let mut listed = Vec::new();
    for index in 0..buckets.count {
        let (start, end) = buckets.range(index);
        let count = histogram.counts.get(&index).copied().unwrap_or(0);
        if count > 0 || !hides_empty {
            listed.push(json!({"from": start * buckets.unit, "to": end.map(|end| end * buckets.unit), "count": count}));
        }
    }
    let durations = &histogram.durations;
    let if_any = |Nanos(time)| (durations.count > 0).then_some(time);
    json!({
        "count": durations.count,
        "sum": durations.total.0,
        "min": if_any(durations.shortest),
        "max": if_any(durations.longest),
        "buckets": listed,
    })
}

/// One object, with all times in nanoseconds.
pub fn print_json(latencies: &Latencies, hides_empty: bool, out: &mut dyn Write) -> io::Result<()> {
    let mut groups = Vec::new();
    for (group, part) in latencies.parts() {
        let mut described = describe(&part.histogram, &latencies.buckets, hides_empty);
        match group {
            Group::Cgroup(path) => described["cgroup"] = json!(path),
            Group::Comm(name) => described["comm"] = json!(name),
            Group::Process(pid) => {
                described["pid"] = json!(pid.0);
                described["comm"] = json!(part.comm);
            }
        }
        groups.push(described);
    }
    let omissions = latencies.omissions;
    let mut whole = describe(&latencies.whole, &latencies.buckets, hides_empty);
    whole["unpaired"] = json!({"begin": omissions.unpaired_beginnings, "end": omissions.unpaired_ends});
    whole["lost"] = json!(omissions.overflows + omissions.skipped);
    whole["groups"] = json!(groups);
    writeln!(out, "{whole}")
}

#[cfg(test)]
mod tests;
