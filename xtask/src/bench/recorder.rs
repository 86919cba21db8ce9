//! What recording costs, and what it gets.

use anyhow::Result;

use super::rig::{Rig, print_headings};
use super::workloads::{self, CPYTHON, RIPGREP, RUSTC, samples};

/// Gives the recorder's own CPU seconds, without its workload's.
fn record(rig: &Rig, tool: &str, options: &str, command: &str) -> Result<f64> {
    rig.shell(&format!("rm -rf own.data cache perf-cache; oxperf stat -x, -e task-clock -o all -- {tool} record -e cpu-clock -o own.data {options} -- oxperf stat -x, -e task-clock -o inner -- {command}"))?;
    Ok((rig.number("cut -d, -f1 all")? - rig.number("cut -d, -f1 inner")?) / 1000.0)
}

pub fn costs(rig: &Rig) -> Result<()> {
    print_headings(&["Job", "oxperf", "Faster perf", "Ratio"]);
    for (job, turns) in [("stat true", 100), ("record true", 5)] {
        let repeated = |tool| format!("for turn in $(seq {turns}); do {tool} {job}; done");
        let ours = rig.measure(&repeated("oxperf"))?;
        let (peer, theirs) = rig.best_peer(&rig.peers, &repeated("perf"))?;
        let [ours, theirs] = [ours, theirs].map(|cost| 1000.0 * cost.seconds / f64::from(turns));
        println!("| `{job}` | {ours:.1} ms | {peer}: {theirs:.1} ms | {:.1}x |", theirs / ours);
    }
    for method in ["fp", "dwarf"] {
        let cost = |tool: &str| {
            Ok(1e6 * record(rig, tool, &format!("-F 10000 --call-graph {method}"), "workload deep 12 4000")?
                / samples(rig, "own.data")?)
        };
        let ours = cost("oxperf")?;
        let theirs = rig
            .peers
            .iter()
            .map(|peer| cost(&peer.command))
            .collect::<Result<Vec<f64>>>()?
            .into_iter()
            .fold(f64::MAX, f64::min);
        println!("| CPU for each sample, `{method}` | {ours:.1} us | {theirs:.1} us | {:.1}x |", theirs / ours);
    }
    Ok(())
}

pub fn stacks(rig: &Rig) -> Result<()> {
    workloads::prepare(rig)?;
    // A stack is whole if its outermost frame is one with which a thread starts.
    let whole = |tool: &str| {
        let count = "awk '/^\\t/ { last = $2 } !/^\\t/ && last { all++; whole += last ~ /^(_start|_dl_start_user|_*(GI_*)?clone3?)$/; last = 0 } END { print 100 * whole / all }'";
        rig.number(&format!("{tool} script --no-inline -F ip,sym -i own.data 2>/dev/null | {count}"))
    };
    print_headings(&[
        "Program",
        "Whole with `auto`",
        "Of all, joined",
        "Bytes a sample",
        "Lost",
        "Recorder's CPU",
        "Whole with perf's `dwarf`",
        "The same read by oxperf",
        "perf's bytes a sample",
    ]);
    for (title, command) in [("ripgrep", RIPGREP), ("CPython", CPYTHON), ("rustc", RUSTC)] {
        let size =
            || Ok::<_, anyhow::Error>(rig.folder.join("own.data").metadata()?.len() as f64 / samples(rig, "own.data")?);
        let share = 100.0 * record(rig, "oxperf", "-F 999 --call-graph auto", command)?
            / (rig.number("cut -d, -f1 inner")? / 1000.0);
        let report = |pattern: &str| {
            rig.number(&format!(
                "oxperf report -g none -i own.data 2>&1 | sed -n 's/{pattern}/\\1/p' | grep . || echo 0"
            ))
        };
        let joined = report(".* stacks (\\(.*\\)%) were too deep.*")?;
        let lost = report("# Total Lost Samples: \\(.*\\)")?;
        print!("| {title} | {:.1}% | {joined}% | {:.0} | {lost} | {share:.1}% ", whole("oxperf")?, size()?);
        rig.shell(&format!(
            "{} record -e cpu-clock -F 999 --call-graph dwarf -o own.data -- {command}",
            rig.peers[0].command
        ))?;
        println!("| {:.1}% | {:.1}% | {:.0} |", whole(&rig.peers[0].command)?, whole("oxperf")?, size()?);
    }
    Ok(())
}

pub fn scale(rig: &Rig) -> Result<()> {
    print_headings(&["Job", "oxperf"]);
    for size in ["200M", "2000M"] {
        rig.shell(&format!("rm -f large.data; oxperf record -q --call-graph dwarf -F 20000 --max-size {size} -o large.data workload deep 6 600000"))?;
        println!("| `report` of {size}B | {} |", rig.measure("oxperf report --stdio -i large.data")?);
    }
    for forks in [10_000, 100_000] {
        println!(
            "| `record` of {forks} forks | {} |",
            rig.measure(&format!("oxperf record -o large.data workload forks {forks} 0"))?
        );
    }
    let idle = "workload idle-threads 3000 & trap \"kill $!\" EXIT; until [ $(ls /proc/$!/task | wc -l) -gt 3000 ]; do sleep 0.1; done";
    let seconds =
        rig.number(&format!("{idle}; time -f %e oxperf record -q -o large.data -p $! true; rm large.data*"))?;
    println!("| `record -p` on 3,000 threads, from start to end | {seconds} s |");
    Ok(())
}
