//! What timing waits costs a program that does nothing but switch.

use anyhow::Result;

use super::rig::{Rig, print_headings};

const RUNS: usize = 11;
/// Prints the nanoseconds of one switch.
const PING_PONG: &str = "workload ping-pong 200000";
const RECORDERS: [(&str, &str); 3] = [
    ("`--wall`", "--wall"),
    ("`--wall --all-user`, as for an ordinary user", "--wall --all-user"),
    ("`--wall --off-cpu-thresh 0`", "--wall --off-cpu-thresh 0"),
];

pub fn slowdown(rig: &Rig) -> Result<()> {
    print_headings(&["Recording", "Slowdown", "Runs with losses", "Bytes a switch"]);
    for (title, flags) in RECORDERS {
        let mut ratios = Vec::new();
        let mut with_losses = 0;
        for _ in 0..RUNS {
            // Each run is beside one without the recorder, so that the machine's moods are the same for both.
            let recorded = rig.number(&format!("oxperf record -N -o own.data {flags} {PING_PONG} 2>said"))?;
            ratios.push(recorded / rig.number(PING_PONG)?);
            with_losses += usize::from(rig.shell("cat said")?.contains("warning"));
        }
        ratios.sort_by(f64::total_cmp);
        let bytes = rig.folder.join("own.data").metadata()?.len() / 400_000;
        println!("| {title} | {:.2} times | {with_losses} of {RUNS} | {bytes} |", ratios[RUNS / 2]);
    }
    Ok(())
}
