//! Takes the CPU time of the recorded tasks from the kernel's accounts, to hold the samples against.

use oxperf_base::{Machine, Nanos, Pid};
use oxperf_capture::family;
use oxperf_capture::sample::SampleConfig;
use oxperf_capture::target::Target;
use oxperf_capture::tasks::{CpuTime, Statistics};
use oxperf_capture::wait::{Driver, monotonic_time};
use oxperf_format::activity::Activity;
use oxperf_format::record::{Record, kind};
use oxperf_format::sideband::Sideband;
use std::cmp::Reverse;

/// Bounds the work at the start, on a process such as `init`.
const MOST_DESCENDANTS: usize = 1024;

/// A process, and the CPU time that it had used at the start.
struct Account {
    pid: Pid,
    at_start: CpuTime,
}

impl Account {
    fn open(machine: &Machine, pid: Pid) -> Option<Self> {
        Some(Self { pid, at_start: Statistics::read(machine, &pid.to_string())?.cpu_time })
    }

    /// `None` once the process is gone.
    fn used(&self, machine: &Machine) -> Option<CpuTime> {
        Some(Self::open(machine, self.pid)?.at_start.since(self.at_start))
    }
}

/// Follows one run from its start.
pub struct ActivityWatch {
    machine: Machine,
    started: Nanos,
    /// Until then, records of forks only describe the threads that are there.
    has_started: bool,
    /// Empty for a command that we start.
    attached: Vec<Account>,
    earlier_children: Vec<Account>,
    tasks_started: u64,
    /// Those that have come from the kernel.
    pub samples: u64,
    /// The records that it says it has lost. It may tell of one twice, which only makes a warning less likely.
    pub lost: u64,
}

/// Whether its samples should stand for all the time of its target.
fn sees_all(config: &SampleConfig) -> bool {
    let is_always_on = !config.schedule.starts_disabled && !config.is_controlled && !config.overwrites;
    let is_unrestricted = config.specs().all(|spec| {
        spec.filters.is_empty()
            && spec.cgroup.is_none()
            && spec.cpus.is_none()
            && spec.inherits.unwrap_or(config.inherits)
    });
    is_always_on && is_unrestricted && matches!(config.target, Target::Workload | Target::Processes(_))
}

impl ActivityWatch {
    /// To be called just before the events are opened. `None` for a run that is meant to see only a part.
    pub fn begin(config: &SampleConfig, machine: &Machine) -> Option<Self> {
        if !sees_all(config) {
            return None;
        }
        let open_all = |pids: &[Pid]| pids.iter().filter_map(|pid| Account::open(machine, *pid)).collect();
        let attached = config.target.named_processes(machine);
        Some(Self {
            machine: machine.clone(),
            earlier_children: open_all(&family::descendants(machine, &attached, MOST_DESCENDANTS)),
            attached: open_all(&attached),
            started: Nanos::ZERO,
            has_started: false,
            tasks_started: 0,
            samples: 0,
            lost: 0,
        })
    }

    /// To be called once the events are on, since opening those of many threads takes a while.
    pub fn note_start(&mut self) {
        for account in self.attached.iter_mut().chain(&mut self.earlier_children) {
            if let Some(now) = Account::open(&self.machine, account.pid) {
                *account = now;
            }
        }
        self.started = monotonic_time();
        self.has_started = true;
    }

    /// Looks at records as they come from the kernel.
    pub fn follow(&mut self, records: &[u8]) {
        for record in Record::split(records) {
            if record.kind == kind::SAMPLE {
                self.samples += 1;
                continue;
            }
            match Sideband::parse(record) {
                Some(Sideband::Fork(_)) if self.has_started => self.tasks_started += 1,
                Some(Sideband::Lost { count, .. } | Sideband::LostSamples { count, .. }) => self.lost += count,
                _ => {}
            }
        }
    }

    /// To be called as the events stop. `None` if a process has gone, and its account with it.
    pub fn read(&self, driver: &Driver) -> Option<Activity> {
        let CpuTime { user, system } = if !self.attached.is_empty() {
            self.attached.iter().map(|account| account.used(&self.machine)).sum::<Option<_>>()?
        } else if let Some(exit) = driver.workload_exit() {
            exit.cpu_time
        } else {
            Statistics::read(&self.machine, &driver.workload()?.to_string())?.cpu_time
        };
        let mut activity = Activity {
            elapsed: monotonic_time() - self.started,
            user: user.into(),
            system: system.into(),
            tasks_started: self.tasks_started,
            ..Activity::default()
        };
        let mut children = Vec::new();
        for child in &self.earlier_children {
            // The time of one that has ended is in its parent's account, with all from before the run.
            let CpuTime { user, system } = child.used(&self.machine)?;
            activity.time_of_earlier_children += (user + system).into();
            children.push((Reverse(user + system), child.pid));
        }
        children.sort_unstable();
        activity.earlier_children = children.into_iter().map(|(_, pid)| pid).collect();
        Some(activity)
    }
}
