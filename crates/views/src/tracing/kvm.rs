//! `kvm stat`

use std::io::{self, Write};

use oxperf_analysis::tracing::Durations;
use oxperf_analysis::tracing::kvm::Exits;

pub fn print(exits: &Exits, is_by_time: bool, out: &mut dyn Write) -> io::Result<()> {
    let pids: Vec<String> = exits.pids.iter().map(u32::to_string).collect();
    let machines = if pids.is_empty() { "all VMs".to_owned() } else { format!("pid(s) {}", pids.join(",")) };
    writeln!(
        out,
        "\n\nAnalyze events for {machines}, {}:\n",
        exits.vcpu.map_or("all VCPUs".to_owned(), |vcpu| format!("VCPU {vcpu}"))
    )?;
    writeln!(
        out,
        "{:>40} {:>10} {:>9} {:>9} {:>11} {:>11} {:>16}\n",
        "VM-EXIT", "Samples", "Samples%", "Time%", "Min Time", "Max Time", "Avg time"
    )?;
    let (mut rows, mut all): (Vec<_>, _) = (exits.by_reason.iter().collect(), Durations::default());
    rows.iter().for_each(|(_, own)| all.merge(own));
    rows.sort_by_key(|(_, own)| std::cmp::Reverse(if is_by_time { own.total } else { own.count }));
    for (reason, own) in rows {
        let [samples, time] = [(own.count, all.count), (own.total, all.total)]
            .map(|(part, whole)| 100.0 * part as f64 / whole.max(1) as f64);
        let [least, most, mean] =
            [own.shortest as f64, own.longest as f64, own.mean()].map(|nanoseconds| nanoseconds / 1e3);
        writeln!(
            out,
            "{reason:>40} {:>10} {samples:>8.2}% {time:>8.2}% {least:>9.2}us {most:>9.2}us {mean:>9.2}us ( +-{:>7.2}% )",
            own.count,
            own.spread()
        )?;
    }
    writeln!(out, "\nTotal Samples:{}, Total events handled time:{:.2}us.\n", all.count, all.total as f64 / 1e3)
}
