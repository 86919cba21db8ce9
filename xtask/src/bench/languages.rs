//! What reading an interpreter's frames costs the program.

use anyhow::Result;

use super::rig::{Rig, print_headings};
use crate::process::{Run, command, folder, root};

/// The tools take turns, so that the machine's moods are the same for all.
const ROUNDS: usize = 21;

const PROFILERS: [(&str, &str); 5] = [
    ("None", ""),
    ("`oxperf profile`", "oxperf profile -q --"),
    ("`oxperf profile --no-runtimes`", "oxperf profile -q --no-runtimes --"),
    ("py-spy", "py-spy record -r 999 -f raw -o spy.txt --"),
    ("py-spy `--nonblocking`", "py-spy record -r 999 --nonblocking -f raw -o spy.txt --"),
];

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

pub fn slowdown(rig: &Rig) -> Result<()> {
    let py_spy = folder("tools/py-spy")?;
    if !py_spy.join("bin").exists() {
        command("python3 -m pip install --quiet py-spy==0.4.1 --target").arg(&py_spy).run()?;
    }
    let program = root().join("crates/cli/tests/programs/languages/timed.py");
    let seconds_under = |profiler: &str| {
        let run = format!("{profiler} /usr/bin/python3 '{}'", program.display());
        rig.number(&format!("PATH=$PATH:'{}/bin'; {run} 2>&1 | sed -n 's/^seconds //p'", py_spy.display()))
    };
    let round = |_| PROFILERS.iter().map(|(_, profiler)| seconds_under(profiler)).collect::<Result<Vec<f64>>>();
    let rounds = (0..ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
    print_headings(&["Profiler", "The program's own time", "Slowed by"]);
    for (index, (title, _)) in PROFILERS.iter().enumerate() {
        let seconds = median(rounds.iter().map(|round| round[index]).collect());
        let ratio = median(rounds.iter().map(|round| round[index] / round[0]).collect());
        println!("| {title} | {seconds:.3} s | {:.1}% |", 100.0 * (ratio - 1.0));
    }
    Ok(())
}
