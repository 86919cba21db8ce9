//! The times that we measure ourselves: `duration_time`, `user_time` and `system_time`.

use crate::target::{Target, stat_after_name};
use oxperf_base::machine::read_text;
use std::collections::BTreeMap;
use std::time::Duration;

fn from_ticks(fields: &[&str], positions: &[usize]) -> Duration {
    let ticks: u64 = positions.iter().filter_map(|position| fields.get(*position)?.parse::<u64>().ok()).sum();
    Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
}

/// The user and system time of a target, to the kernel's tick.
#[derive(Default)]
pub struct CpuTimes {
    /// Only the CPUs that are online are listed. So each has its first times and its latest.
    by_cpu: BTreeMap<u32, [[Duration; 2]; 2]>,
}

fn of_task(path: String) -> [Duration; 2] {
    let status = stat_after_name(&path).unwrap_or_default();
    // The task's own times, then those of the children that it has waited for.
    let fields: Vec<&str> = status.split_whitespace().collect();
    [from_ticks(&fields, &[11, 13]), from_ticks(&fields, &[12, 14])]
}

impl CpuTimes {
    /// `workload` is the pid of the command.
    pub fn so_far(&mut self, target: &Target, workload: Option<u32>) -> [Duration; 2] {
        let parts: Vec<[Duration; 2]> = match target {
            Target::Workload => workload.iter().map(|pid| of_task(format!("/proc/{pid}/stat"))).collect(),
            Target::CallingThread => vec![of_task("/proc/thread-self/stat".to_owned())],
            Target::Processes(pids) => pids.iter().map(|pid| of_task(format!("/proc/{pid}/stat"))).collect(),
            Target::Threads(tids) => tids.iter().map(|tid| of_task(format!("/proc/{tid}/task/{tid}/stat"))).collect(),
            Target::Cpus(cpus) => self.of_cpus(cpus, &read_text("/proc/stat").unwrap_or_default()),
        };
        [0, 1].map(|kind| parts.iter().map(|part| part[kind]).sum())
    }

    /// For each CPU that has been seen, the times since then.
    fn of_cpus(&mut self, cpus: &[u32], statistics: &str) -> Vec<[Duration; 2]> {
        for line in statistics.lines() {
            let fields: Vec<&str> = line.split_whitespace().collect();
            let cpu = fields.first().and_then(|name| name.strip_prefix("cpu")?.parse().ok());
            if let Some(cpu) = cpu.filter(|cpu| cpus.contains(cpu)) {
                let times = [from_ticks(&fields, &[1, 2]), from_ticks(&fields, &[3])];
                self.by_cpu.entry(cpu).or_insert([times; 2])[1] = times;
            }
        }
        self.by_cpu
            .values()
            .map(|[first, latest]| [0, 1].map(|kind| latest[kind].saturating_sub(first[kind])))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_has_its_times_whatever_its_name() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, b"7 (a) \xff) S 1 1 1 0 0 0 0 0 0 0 10 20 1 2\n").unwrap();
        assert_eq!(of_task(file.path().display().to_string()), ["11", "22"].map(|ticks| from_ticks(&[ticks], &[0])));
    }

    #[test]
    fn a_cpu_brings_no_time_with_it_and_takes_none_away() {
        let mut times = CpuTimes::default();
        let mut user_time =
            |statistics| times.of_cpus(&[0, 1], statistics).iter().map(|[user, _]| *user).sum::<Duration>();
        let seen = ["cpu0 100 0 0", "cpu0 110 0 0\ncpu1 900 0 0", "cpu0 110 0 0\ncpu1 905 0 0", "cpu0 130 0 0"]
            .map(&mut user_time);
        assert_eq!(seen, ["0", "10", "15", "35"].map(|ticks| from_ticks(&[ticks], &[0])));
    }
}
