//! `kvm stat`

use oxperf_analysis::tracing::Durations;
use oxperf_analysis::tracing::kvm::Exits;
use oxperf_base::Nanos;
use std::cmp::Reverse;
use std::io::{self, Write};

fn microseconds(Nanos(nanoseconds): Nanos) -> f64 {
    nanoseconds as f64 / 1e3
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

fn print_headings(exits: &Exits, out: &mut dyn Write) -> io::Result<()> {
    let pids: Vec<String> = exits.pids.iter().map(ToString::to_string).collect();
    let machines = if pids.is_empty() { "all VMs".to_owned() } else { format!("pid(s) {}", pids.join(",")) };
    let cpus = exits.vcpu.map_or("all VCPUs".to_owned(), |vcpu| format!("VCPU {vcpu}"));
    writeln!(out, "\n\nAnalyze events for {machines}, {cpus}:\n")?;
    writeln!(
        out,
        "{:>40} {:>10} {:>9} {:>9} {:>11} {:>11} {:>16}\n",
        "VM-EXIT", "Samples", "Samples%", "Time%", "Min Time", "Max Time", "Avg time"
    )
}

/// One row for each reason: first the most frequent, or with `is_by_time` the one that took longest in all.
pub fn print(exits: &Exits, is_by_time: bool, out: &mut dyn Write) -> io::Result<()> {
    print_headings(exits, out)?;
    let mut all = Durations::default();
    for durations in exits.by_reason.values() {
        all.merge(durations);
    }
    let mut rows: Vec<_> = exits.by_reason.iter().collect();
    if is_by_time {
        rows.sort_by_key(|(_, durations)| Reverse(durations.total));
    } else {
        rows.sort_by_key(|(_, durations)| Reverse(durations.count));
    }
    for (reason, durations) in rows {
        writeln!(
            out,
            "{reason:>40} {:>10} {:>8.2}% {:>8.2}% {:>9.2}us {:>9.2}us {:>9.2}us ( +-{:>7.2}% )",
            durations.count,
            percent(durations.count, all.count),
            percent(durations.total.0, all.total.0),
            microseconds(durations.shortest),
            microseconds(durations.longest),
            durations.mean() / 1e3,
            durations.spread()
        )?;
    }
    writeln!(out, "\nTotal Samples:{}, Total events handled time:{:.2}us.\n", all.count, microseconds(all.total))
}
