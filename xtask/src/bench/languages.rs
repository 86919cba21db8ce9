//! What reading an interpreter's frames costs the program.

use anyhow::Result;

use super::rig::{Rig, print_headings};
use crate::process::{Run, command, folder, root};

/// Each with its number of runs. py-spy can take fifty times as long where it stops the program.
const PROFILERS: [(&str, &str, usize); 4] = [
    ("`oxperf profile`", "oxperf profile -q --", 31),
    ("`oxperf profile --no-runtimes`", "oxperf profile -q --no-runtimes --", 31),
    ("py-spy `--nonblocking`", "py-spy record -r 999 --nonblocking -f raw -o spy.txt --", 31),
    ("py-spy", "py-spy record -r 999 -f raw -o spy.txt --", 3),
];

pub fn slowdown(rig: &Rig) -> Result<()> {
    let py_spy = folder("tools/py-spy")?;
    if !py_spy.join("bin").exists() {
        command("python3 -m pip install --quiet py-spy==0.4.1 --target").arg(&py_spy).run()?;
    }
    let program = root().join("crates/cli/tests/programs/languages/timed.py");
    let seconds_under = |profiler: &str, calls: &str| {
        let run = format!("{profiler} /usr/bin/python3 '{}' {calls}", program.display());
        rig.number(&format!("PATH=$PATH:'{}/bin'; {run} 2>&1 | sed -n 's/^seconds //p'", py_spy.display()))
    };
    print_headings(&["Profiler", "Calls of milliseconds", "Calls of microseconds"]);
    for (title, profiler, runs) in PROFILERS {
        print!("| {title} |");
        for calls in ["long", "short"] {
            // Each run is beside one without the profiler, so that the machine's moods are the same for both.
            let ratio = |_| Ok(seconds_under(profiler, calls)? / seconds_under("", calls)?);
            let mut ratios = (0..runs).map(ratio).collect::<Result<Vec<f64>>>()?;
            ratios.sort_by(f64::total_cmp);
            print!(" {:.0}% |", 100.0 * (ratios[runs / 2] - 1.0));
        }
        println!();
    }
    Ok(())
}
