//! The times that we measure ourselves: `duration_time`, `user_time` and `system_time`.

use crate::target::Target;
use oxperf_events::machine::read_text;
use std::time::Duration;

fn from_ticks(fields: &[&str], positions: &[usize]) -> Duration {
    let ticks: u64 = positions.iter().filter_map(|position| fields.get(*position)?.parse::<u64>().ok()).sum();
    Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
}

/// The user and system time of a target so far, to the kernel's tick. `workload` is the pid of the command.
pub fn cpu_times(target: &Target, workload: Option<u32>) -> [Duration; 2] {
    let of_task = |path: String| {
        let status = read_text(path).unwrap_or_default();
        // The fields after the name: the task's own times, then those of the children that it has waited for.
        let fields: Vec<&str> = status.rsplit(')').next().unwrap_or_default().split_whitespace().collect();
        [from_ticks(&fields, &[11, 13]), from_ticks(&fields, &[12, 14])]
    };
    let parts: Vec<[Duration; 2]> = match target {
        Target::Workload => workload.iter().map(|pid| of_task(format!("/proc/{pid}/stat"))).collect(),
        Target::CallingThread => vec![of_task("/proc/thread-self/stat".to_owned())],
        Target::Processes(pids) => pids.iter().map(|pid| of_task(format!("/proc/{pid}/stat"))).collect(),
        Target::Threads(tids) => tids.iter().map(|tid| of_task(format!("/proc/{tid}/task/{tid}/stat"))).collect(),
        Target::Cpus(cpus) => {
            let statistics = read_text("/proc/stat").unwrap_or_default();
            let lines = statistics.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
            let is_chosen = |fields: &Vec<&str>| {
                fields
                    .first()
                    .and_then(|name| name.strip_prefix("cpu")?.parse().ok())
                    .is_some_and(|cpu| cpus.contains(&cpu))
            };
            lines.filter(is_chosen).map(|fields| [from_ticks(&fields, &[1, 2]), from_ticks(&fields, &[3])]).collect()
        }
    };
    [0, 1].map(|kind| parts.iter().map(|part| part[kind]).sum())
}
