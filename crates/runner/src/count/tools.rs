//! The times that we measure ourselves: `duration_time`, `user_time` and `system_time`.

use oxperf_base::machine::read_text;
use oxperf_base::{Cpu, Machine, Pid};
use oxperf_capture::target::Target;
use oxperf_capture::tasks::{CpuTime, Statistics};
use oxperf_events::Tool;
use oxperf_format::stat::Count;
use std::collections::BTreeMap;
use std::time::Duration;

/// A reading of all three.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct ToolTimes {
    /// For how long the counters have been on.
    pub duration: Duration,
    pub cpu: CpuTime,
}

impl ToolTimes {
    /// Moves on to a later reading, and gives what has been added. A task that has gone takes no time away.
    pub fn advance_to(&mut self, now: Self) -> Self {
        let added = Self { duration: now.duration.saturating_sub(self.duration), cpu: now.cpu.since(self.cpu) };
        self.duration += added.duration;
        self.cpu.user += added.cpu.user;
        self.cpu.system += added.cpu.system;
        added
    }

    /// As if a counter had counted it.
    pub fn count(&self, tool: Tool) -> Count {
        let time = match tool {
            Tool::Duration => self.duration,
            Tool::UserTime => self.cpu.user,
            Tool::SystemTime => self.cpu.system,
        };
        let duration = self.duration.as_nanos() as u64;
        Count { value: time.as_nanos() as u64, enabled: duration, running: duration }
    }
}

/// For how long the counters have been on. Its moments are times since the start of the run.
#[derive(Default)]
pub(super) struct Stopwatch {
    /// Up to the last switch.
    counted: Duration,
    on_since: Option<Duration>,
}

impl Stopwatch {
    pub fn switch(&mut self, on: bool, now: Duration) {
        self.counted = self.read(now);
        self.on_since = on.then_some(now);
    }

    pub fn read(&self, now: Duration) -> Duration {
        self.counted + self.on_since.map_or(Duration::ZERO, |since| now.saturating_sub(since))
    }
}

struct SeenTimes {
    first: CpuTime,
    latest: CpuTime,
}

/// Reads the user and system time of a target, to the kernel's tick.
#[derive(Default)]
pub(super) struct CpuClock {
    /// The kernel lists only the CPUs that are online, so each is remembered.
    by_cpu: BTreeMap<Cpu, SeenTimes>,
}

impl CpuClock {
    /// `workload` is the command's process.
    pub fn read(&mut self, machine: &Machine, target: &Target, workload: Option<Pid>) -> CpuTime {
        let of_task = |task: &str| Statistics::read(machine, task).map(|task| task.cpu_time).unwrap_or_default();
        match target {
            Target::Workload => workload.map(|pid| of_task(&pid.to_string())).unwrap_or_default(),
            Target::CallingThread => of_task("thread-self"),
            Target::Processes(pids) => pids.all(machine).iter().map(|pid| of_task(&pid.to_string())).sum(),
            Target::Threads(tids) => tids.iter().map(|tid| of_task(&format!("{tid}/task/{tid}"))).sum(),
            Target::Cpus(cpus) => self.of_cpus(cpus, &read_text(machine.proc.join("stat")).unwrap_or_default()),
        }
    }

    /// Each CPU's time counts from when it was first seen.
    fn of_cpus(&mut self, cpus: &[Cpu], statistics: &str) -> CpuTime {
        for (cpu, time) in statistics.lines().filter_map(parse_cpu_line) {
            if cpus.contains(&cpu) {
                self.by_cpu.entry(cpu).or_insert(SeenTimes { first: time, latest: time }).latest = time;
            }
        }
        self.by_cpu.values().map(|seen| seen.latest.since(seen.first)).sum()
    }
}

/// A line of `/proc/stat`, if it is about one CPU.
fn parse_cpu_line(line: &str) -> Option<(Cpu, CpuTime)> {
    let mut fields = line.split_whitespace();
    let cpu = fields.next()?.strip_prefix("cpu")?.parse().ok()?;
    let mut ticks = || fields.next()?.parse::<u64>().ok();
    let user = ticks()?;
    let nice = ticks()?;
    let system = ticks()?;
    Some((cpu, CpuTime::from_ticks(user + nice, system)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cpu_brings_no_time_with_it_and_takes_none_away() {
        let mut clock = CpuClock::default();
        let mut read = |statistics| clock.of_cpus(&[Cpu(0), Cpu(1)], statistics);
        assert_eq!(read("cpu 999 0 0\ncpu0 100 0 7"), CpuTime::default());
        assert_eq!(read("cpu0 108 2 8\ncpu1 900 0 0\ncpu2 5 5 5"), CpuTime::from_ticks(10, 1));
        assert_eq!(read("cpu0 108 2 8\ncpu1 905 0 0\ncpu2 9 9 9"), CpuTime::from_ticks(15, 1));
        assert_eq!(read("cpu0 128 2 8"), CpuTime::from_ticks(35, 1));
    }

    #[test]
    fn time_that_goes_with_a_task_is_not_counted_again() {
        let at = |ticks| ToolTimes { duration: Duration::ZERO, cpu: CpuTime::from_ticks(ticks, 0) };
        let mut times = ToolTimes::default();
        assert_eq!([30, 10, 40].map(|ticks| times.advance_to(at(ticks))), [30, 0, 10].map(at));
    }

    #[test]
    fn the_stopwatch_runs_only_while_the_counters_are_on() {
        let mut stopwatch = Stopwatch::default();
        for (on, second) in [(true, 1), (true, 2), (false, 4), (false, 5), (true, 10)] {
            stopwatch.switch(on, Duration::from_secs(second));
        }
        assert_eq!(stopwatch.read(Duration::from_secs(12)), Duration::from_secs(5));
    }
}
