//! What an agent costs, and whether that grows.

use anyhow::{Context, Result};

use super::rig::{Rig, print_headings};
use super::workloads::{self, RIPGREP};
use crate::process::root;

/// The agent starts afresh this often, so its start weighs as it does in the long run.
const SECONDS: u32 = 300;
const BINARIES: u32 = 2000;
const PROCESSES: u32 = 100_000;
/// The build id of the program that the distinct binaries are copies of.
const BUILD_ID: [u8; 8] = *b"oxperfid";

const PYTHON: &str = "import ast, json, argparse, inspect
while True: json.dumps(ast.dump(ast.parse(inspect.getsource(argparse))))";
const JAVASCRIPT: &str = "const text = require('fs').readFileSync('texts/0', 'utf8').slice(0, 1e6);
for (;;) JSON.parse(JSON.stringify(text.split(/\\W+/).map((word) => ({ word })).sort((a, b) => a.word.localeCompare(b.word))));";

pub fn costs(rig: &Rig) -> Result<()> {
    workloads::prepare(rig)?;
    std::fs::write(rig.folder.join("busy.py"), PYTHON)?;
    std::fs::write(rig.folder.join("busy.js"), JAVASCRIPT)?;
    let programs = [
        ("3,200 functions in C", format!("./layers {SECONDS}0")),
        ("ripgrep, again and again", format!("while true; do {}; done", RIPGREP.replace("-j2", "-j1"))),
        ("Python", "exec /usr/bin/python3 busy.py".to_owned()),
        ("Node", "exec node busy.js".to_owned()),
    ];
    print_headings(&["Program", "Its CPU time", "The agent's", "Of that", "Peak memory", "Each file"]);
    // Two at a time, so that both cores are busy.
    for pair in programs.chunks(2) {
        std::thread::scope(|scope| {
            let start = |(place, (_, program)): (usize, &(&str, String))| {
                let program = program.clone();
                scope.spawn(move || cost_of(rig, &program, place))
            };
            let runs: Vec<_> = pair.iter().enumerate().map(start).collect();
            for ((title, _), run) in pair.iter().zip(runs) {
                println!("| {title} | {} |", run.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            }
            anyhow::Ok(())
        })?;
    }
    Ok(())
}

/// The cells of a row. `place` keeps its files apart from those of another run.
fn cost_of(rig: &Rig, program: &str, place: usize) -> Result<String> {
    std::fs::write(rig.folder.join(format!("job{place}")), program)?;
    // `timeout` ends the whole group of processes that it has started.
    let figures = rig.shell(&format!(
        "files=agent{place}; rm -rf $files; timeout {SECONDS} sh job{place} >/dev/null & sleep 0.5
         command time -o cost{place} -f %M oxperf agent -q -p $! --descendants --dir $files & timed=$!
         sleep {almost}; agent=$(cat /proc/$timed/task/$timed/children)
         cat /proc/${{agent% }}/task/*/schedstat | awk '{{ sum += $1 }} END {{ print sum / 1e9 }}'; wait
         cat cost{place}; oxperf export -i $files | awk '{{ sum += $NF }} END {{ print sum / 1e9 }}'
         find $files -type f -printf '%s\\n' | sort -n | tail -1",
        almost = SECONDS - 1
    ))?;
    let figures: Vec<f64> = figures.lines().filter_map(|line| line.parse().ok()).collect();
    let [own, kilobytes, busy, bytes] = figures[..].try_into().context("the agent gave other figures")?;
    let (share, megabytes) = (100.0 * own / busy, kilobytes / 1024.0);
    Ok(format!("{busy:.0} s | {own:.2} s | {share:.2}% | {megabytes:.0} MB | {:.0} KB", bytes / 1024.0))
}

fn write_distinct_binaries(rig: &Rig) -> Result<()> {
    let id: String = BUILD_ID.iter().map(|byte| format!("{byte:02x}")).collect();
    let source = root().join("crates/cli/tests/programs/workload.c");
    rig.shell(&format!(
        "mkdir -p distinct; gcc -O2 -g -pthread -Wl,--build-id=0x{id} '{}' -o distinct/0",
        source.display()
    ))?;
    let mut bytes = std::fs::read(rig.folder.join("distinct/0"))?;
    let place =
        bytes.windows(BUILD_ID.len()).position(|window| window == BUILD_ID).context("the build id is not there")?;
    for number in 1..=BINARIES {
        bytes[place..][..4].copy_from_slice(&number.to_le_bytes());
        std::fs::write(rig.folder.join(format!("distinct/{number}")), &bytes)?;
    }
    rig.shell("chmod +x distinct/*").map(drop)
}

/// Each binary runs for longer than a period, so that it is sampled, unwound and named.
pub fn churn(rig: &Rig) -> Result<()> {
    write_distinct_binaries(rig)?;
    let each = PROCESSES / BINARIES - 1;
    let job = format!(
        "sleep 1; for n in $(seq {BINARIES}); do distinct/$n spin 60; i=0; while [ $((i += 1)) -le {each} ]; do distinct/$n spin 0; done; done"
    );
    std::fs::write(rig.folder.join("job"), job)?;
    let printed = rig.shell(
        "rm -rf agent; sh job & job=$!; oxperf agent -p $job --interval 150ms --dir agent --keep 1M 2>said & agent=$!
         while sleep 0.5; kill -0 $job 2>/dev/null; do
             echo $(awk '/VmRSS/ { print $2 }' /proc/$agent/status) $(ls /proc/$agent/fd | wc -l)
         done 2>/dev/null; wait $agent",
    )?;
    let reading = |line: &str| {
        let (kilobytes, descriptors) = line.split_once(' ')?;
        Some([kilobytes.parse::<u32>().ok()? / 1024, descriptors.parse().ok()?])
    };
    let readings: Vec<[u32; 2]> = printed.lines().filter_map(reading).collect();
    print_headings(&["Quarter of the run", "Median memory", "Most", "Median descriptors", "Most"]);
    for (quarter, readings) in (1..).zip(readings.chunks(readings.len().div_ceil(4))) {
        let [[memory, most_memory], [descriptors, most]] = [0, 1].map(|column| {
            let mut figures: Vec<u32> = readings.iter().map(|reading| reading[column]).collect();
            figures.sort_unstable();
            [figures[figures.len() / 2], figures[figures.len() - 1]]
        });
        println!("| {quarter} | {memory} MB | {most_memory} MB | {descriptors} | {most} |");
    }
    println!("\n{}", rig.shell("cat said")?);
    Ok(())
}
