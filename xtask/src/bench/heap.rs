//! What sampling a heap costs, and whether it agrees with heaptrack.

use std::time::Instant;

use anyhow::{Context, Result};

use super::rig::{Rig, print_headings};
use super::workloads;
use crate::apt;
use crate::process::root;

const SOURCE: &str = "#include <bits/stdc++.h>\nint main(int, char **words) { std::map<std::string, std::vector<int>> all; \
                      return std::regex_match(words[1], std::regex(words[2])) + all[words[1]].size(); }\n";
const COMPILER: &str = "clang++ -O2 -w -c heap.cc -o heap.o";
const RIPGREP: &str = "../tools/ripgrep/bin/rg -j32 --json -w 'self|import'";

struct Program {
    title: &'static str,
    /// The command whose heap is compared. heaptrack follows no children, so it is one process.
    compared: String,
    /// The same with more work, where that would be too short to time.
    timed: String,
    /// Whether it prints its own `seconds`. Otherwise the whole command is timed, with the profiler's start and end.
    times_itself: bool,
    pairs_of_runs: usize,
}

fn programs() -> Vec<Program> {
    let script = root().join("crates/cli/tests/programs/languages/timed.py");
    let real = |title, command: &str, [short, long]: [&str; 2]| Program {
        title,
        compared: format!("{command} {short}"),
        timed: format!("{command} {long}"),
        times_itself: false,
        pairs_of_runs: 15,
    };
    let bare = |title, command| Program { times_itself: true, pairs_of_runs: 11, ..real(title, command, [""; 2]) };
    vec![
        bare("`malloc` and `free` of 200 bytes", "./bare 20000000 1"),
        bare("The same on two threads", "./bare 10000000 2"),
        real("Clang", COMPILER, [""; 2]),
        real("Python", &format!("/usr/bin/python3 '{}' short", script.display()), ["5", "15"]),
        real("ripgrep on 32 threads", RIPGREP, ["texts/1?", "texts/[1-3]?"]),
    ]
}

fn seconds(rig: &Rig, profiler: &str, program: &Program) -> Result<f64> {
    if program.times_itself {
        return rig.number(&format!("{profiler} {} 2>&1 | sed -n 's/^seconds //p'", program.timed));
    }
    let started = Instant::now();
    rig.shell(&format!("{profiler} {} >/dev/null", program.timed))?;
    Ok(started.elapsed().as_secs_f64())
}

fn slowdown(rig: &Rig, programs: &[Program]) -> Result<()> {
    print_headings(&["Program", "`--heap`", "`--heap=1`", "heaptrack"]);
    for program in programs {
        print!("| {} |", program.title);
        let profilers = [
            ("oxperf record -q -N -o own.data --heap --", program.pairs_of_runs),
            ("oxperf record -q -N -o own.data --heap=1 --", 1),
            ("heaptrack -o track", 3),
        ];
        for (profiler, runs) in profilers {
            // Each run is beside one without the profiler, so that the machine's moods are the same for both.
            let ratio = |_| Ok(seconds(rig, profiler, program)? / seconds(rig, "", program)?);
            let mut ratios = (0..runs).map(ratio).collect::<Result<Vec<f64>>>()?;
            ratios.sort_by(f64::total_cmp);
            print!(" {:.2} |", ratios[runs / 2]);
        }
        println!();
    }
    Ok(())
}

/// A figure of heaptrack's summary, whose units are powers of 1000.
fn of_heaptrack(summary: &str, label: &str) -> Result<f64> {
    let text = summary.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
    let text = text.with_context(|| format!("heaptrack printed no `{label}`"))?;
    let power = ["B", "K", "M", "G"].iter().position(|unit| text.ends_with(unit)).unwrap_or(0);
    Ok(text.trim_end_matches(char::is_alphabetic).parse::<f64>()? * 1000f64.powi(power as i32))
}

/// heaptrack does not see `mmap`, so `mappers`, the functions that call it, are left out.
fn of_oxperf(rig: &Rig, event: &str, mappers: &str) -> Result<f64> {
    let folded = format!("oxperf export --native -i own.data --format folded -e {event} -o - 2>/dev/null");
    rig.number(&format!("{folded} | awk '!/({mappers})[^;]*$/ {{ sum += $NF }} END {{ printf \"%.0f\", sum }}'"))
}

fn agreement(rig: &Rig, programs: &[Program]) -> Result<()> {
    const MAPPERS: &str = "alloc_anon|ArenaMmap|stack_overflow";
    print_headings(&["Program", "Profiler", "Allocations", "Peak", "Leaked"]);
    let print_row = |program: &Program, profiler: &str, [blocks, peak, leaked]: [f64; 3]| {
        println!("| {} | {profiler} | {blocks:.0} | {:.2} MB | {:.2} MB |", program.title, peak / 1e6, leaked / 1e6);
    };
    for program in programs.iter().filter(|program| !program.times_itself) {
        let run =
            |profiler: &str| rig.shell(&format!("PYTHONMALLOC=malloc {profiler} {} >/dev/null", program.compared));
        run("heaptrack -o track")?;
        let summary = rig.shell("heaptrack_print --disable-builtin-suppressions track.* | tail")?;
        let labels = ["calls to allocation functions:", "peak heap memory consumption:", "total memory leaked:"];
        let [blocks, peak, leaked] = labels.map(|label| of_heaptrack(&summary, label));
        print_row(program, "heaptrack", [blocks?, peak?, leaked?]);
        for flag in ["--heap=1", "--heap=16K", "--heap"] {
            run(&format!("oxperf record -q -o own.data {flag} --"))?;
            let [blocks, peak, leaked] =
                ["allocations", "peak-bytes", "leaked-bytes"].map(|event| of_oxperf(rig, event, MAPPERS));
            print_row(program, &format!("`{flag}`"), [blocks?, peak?, leaked?]);
        }
    }
    Ok(())
}

fn recorders_memory(rig: &Rig) -> Result<()> {
    print_headings(&["Allocated and freed", "The recorder's memory", "The recording"]);
    for gigabytes in [1, 20, 400] {
        let command = format!("oxperf record -q -N -o own.data --heap -- ./bare {} 1", gigabytes * 5_000_000u64);
        let megabytes = rig.measure(&command)?.megabytes;
        let size = rig.folder.join("own.data").metadata()?.len() as f64 / 1e6;
        println!("| {gigabytes} GB | {megabytes:.0} MB | {size:.2} MB |");
    }
    Ok(())
}

pub fn compare(rig: &Rig) -> Result<()> {
    apt::install("clang heaptrack")?;
    workloads::prepare(rig)?;
    std::fs::write(rig.folder.join("heap.cc"), SOURCE)?;
    let bare = root().join("crates/cli/tests/programs/heap/bare.c");
    rig.shell(&format!("gcc -O2 -g -pthread '{}' -o bare", bare.display()))?;
    let programs = programs();
    slowdown(rig, &programs)?;
    println!();
    agreement(rig, &programs)?;
    println!();
    recorders_memory(rig)
}
