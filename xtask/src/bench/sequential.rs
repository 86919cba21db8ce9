//! The share of a job that only one thread at a time can do, by a profile of oxperf on one thread.

use anyhow::{Result, ensure};

use super::rig::Rig;

/// What runs under these is divided among the threads.
const DIVIDED: &str = "oxperf_analysis::parallel::on_each";
/// But for these, which the threads do in turn.
const IN_TURN: [&str; 2] = ["oxperf_analysis::feed::Feed::step", "oxperf_analysis::engine::turns::Turns"];

/// Of the CPU time, start and exit included.
pub fn share(rig: &Rig, job: &str) -> Result<f64> {
    let runs = format!("for turn in 1 2 3 4 5; do oxperf {job} --jobs 1; done >/dev/null 2>&1");
    let record = format!("oxperf record -q -F 2000 --call-graph auto -o own.data -- sh -c '{runs}'");
    let stacks = rig.shell(&format!("{record}; oxperf export --comms oxperf -i own.data 2>/dev/null"))?;
    let weigh = |is_counted: &dyn Fn(&str) -> bool| -> f64 {
        let counted = stacks.lines().filter(|line| is_counted(line));
        counted.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    };
    for name in [DIVIDED, IN_TURN[0]] {
        ensure!(stacks.contains(name), "no stack of `{job}` has {name}; if that has been renamed, rename it here too");
    }
    let is_sequential = |stack: &str| !stack.contains(DIVIDED) || IN_TURN.iter().any(|name| stack.contains(name));
    Ok(weigh(&is_sequential) / weigh(&|_| true))
}
