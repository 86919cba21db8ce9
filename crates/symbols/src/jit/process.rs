//! What `/proc` says of a process that is still there.

use oxperf_base::Pid;
use rustix::time::{ClockId, clock_gettime};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// A process as it is now.
#[derive(Clone, Debug)]
pub struct LiveProcess {
    /// Its real, effective, saved and file system user.
    pub users: Vec<u32>,
    /// Whether it has the right to become any other user.
    pub can_change_user: bool,
    /// It had those users then, or a moment later.
    pub seen_at: SystemTime,
    /// When it started. This tells it from others with its id, whatever is done to the time of day.
    pub since_boot: Duration,
    /// The same, in ticks of the kernel.
    pub start_ticks: u64,
    /// The id that it has for itself, in the innermost of its namespaces.
    pub own_id: Pid,
    /// Its own root, which in a container is not ours.
    root: PathBuf,
    /// Has its own id.
    pub map_name: String,
}

/// The name of the map of the process that knows itself by `pid`.
pub fn map_name(pid: Pid) -> String {
    format!("perf-{pid}.map")
}

/// When this machine started.
pub fn boot_time() -> SystemTime {
    SystemTime::now() - Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default()
}

/// When this machine would have started had it never slept, which is what a recording's clock counts from.
pub fn waking_boot_time() -> SystemTime {
    SystemTime::now() - Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default()
}

impl LiveProcess {
    /// `None` if there is no such process below `proc`, or if it is hidden from us.
    pub fn observe(proc: &Path, pid: Pid) -> Option<Self> {
        /// Among the fields of `stat` that follow the name.
        const START_FIELD: usize = 19;
        const CAP_SETUID: u64 = 1 << 7;
        let seen_at = SystemTime::now();
        let process = proc.join(pid.to_string());
        let read = |name| Some(String::from_utf8_lossy(&std::fs::read(process.join(name)).ok()?).into_owned());

        let status = read("status")?;
        let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().trim();
        let numbers =
            |name: &str| -> Vec<u32> { field(name).split_whitespace().filter_map(|word| word.parse().ok()).collect() };
        // A thread has a folder too, under an id that a process may have had.
        if numbers("Tgid:") != [pid.0] {
            return None;
        }
        let ticks: u64 = read("stat")?.rsplit_once(')')?.1.split_whitespace().nth(START_FIELD)?.parse().ok()?;
        let own_id = numbers("NSpid:").last().map_or(pid, |own| Pid(*own));
        Some(Self {
            start_ticks: ticks,
            own_id,
            users: numbers("Uid:"),
            can_change_user: u64::from_str_radix(field("CapPrm:"), 16).unwrap_or(u64::MAX) & CAP_SETUID != 0,
            seen_at,
            since_boot: Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32,
            root: process.join("root"),
            map_name: map_name(own_id),
        })
    }

    /// The way to what the process knows by a path.
    pub fn path_of(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The folder of its map.
    pub fn folder(&self) -> PathBuf {
        self.root.join("tmp")
    }

    /// When it started, as a time of day.
    pub fn started(&self) -> SystemTime {
        boot_time() + self.since_boot
    }
}
