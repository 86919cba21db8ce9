//! Processes and threads, as `/proc` shows them.

pub use crate::sys::read_memory;

use oxperf_base::machine::{list_folder, read_text};
use oxperf_base::text::printable_bytes;
use oxperf_base::{Cpu, Machine, Pid, Tid};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

/// The thread that this code runs on.
pub fn calling_thread() -> Tid {
    Tid(rustix::thread::gettid().as_raw_pid().cast_unsigned())
}

/// By number.
pub fn threads_of(machine: &Machine, pid: Pid) -> Vec<Tid> {
    numbered_entries(&machine.proc.join(format!("{pid}/task")))
}

/// By number.
pub fn all_processes(machine: &Machine) -> Vec<Pid> {
    numbered_entries(&machine.proc)
}

/// The processes that its threads have started, and that have not been waited for. Empty where the kernel does not say.
pub(crate) fn children_of(machine: &Machine, pid: Pid) -> Vec<Pid> {
    let lists = threads_of(machine, pid).into_iter();
    let lists = lists.filter_map(|tid| read_text(machine.proc.join(format!("{pid}/task/{tid}/children"))));
    lists.collect::<Vec<_>>().join(" ").split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

/// `None` once the process is gone.
pub(crate) fn parent_of(machine: &Machine, pid: Pid) -> Option<Pid> {
    status_field(machine, pid.main_thread(), "PPid")?.parse().ok()
}

/// Returns once a process is not copying its memory for a child.
///
/// A child takes its parent's events before that copy, which can last many milliseconds, and is listed only after it.
/// Reading the command line waits for the lock that the copy holds.
pub(crate) fn wait_out_fork(machine: &Machine, pid: Pid) {
    if let Ok(mut file) = File::open(machine.proc.join(format!("{pid}/cmdline"))) {
        _ = file.read(&mut [0]);
    }
}

fn numbered_entries<T: FromStr + Ord>(folder: &Path) -> Vec<T> {
    let mut numbers: Vec<T> = list_folder(folder).iter().filter_map(|name| name.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}

/// A line of a thread's `status` file.
pub fn status_field(machine: &Machine, tid: Tid, name: &str) -> Option<String> {
    machine.proc_field(&format!("{tid}/status"), name)
}

/// `None` once the thread is gone.
pub fn process_of(machine: &Machine, tid: Tid) -> Option<Pid> {
    status_field(machine, tid, "Tgid")?.parse().ok()
}

/// A thread's name as the kernel has it.
pub(crate) fn raw_name(machine: &Machine, tid: Tid) -> Option<Vec<u8>> {
    let mut name = std::fs::read(machine.proc.join(format!("{tid}/comm"))).ok()?;
    name.pop_if(|last| *last == b'\n');
    Some(name)
}

/// A thread's name, safe to print.
pub(crate) fn name_of(machine: &Machine, tid: Tid) -> Option<String> {
    raw_name(machine, tid).map(|name| printable_bytes(&name))
}

/// Whether a thread has been on a CPU. Taken to be so where the kernel does not say.
pub(crate) fn has_run(machine: &Machine, tid: Tid) -> bool {
    let has_no_turns =
        |task: &str| read_text(machine.proc.join(task).join("schedstat")).is_some_and(|text| text.ends_with(" 0"));
    !has_no_turns(&tid.to_string()) || has_no_turns("self")
}

/// A thread that has exited but has not been waited for is not alive.
pub fn is_alive(machine: &Machine, tid: Tid) -> bool {
    is_runnable(machine, tid).is_some()
}

/// Whether a thread is on a CPU or wants one. `None` unless it is alive.
pub fn is_runnable(machine: &Machine, tid: Tid) -> Option<bool> {
    let state = status_field(machine, tid, "State").filter(|state| !state.starts_with(['Z', 'X']))?;
    Some(state.starts_with('R'))
}

/// Time on a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuTime {
    /// In the program's own code.
    pub user: Duration,
    /// In the kernel.
    pub system: Duration,
}

impl CpuTime {
    /// From the clock ticks that `/proc` counts in.
    pub fn from_ticks(user: u64, system: u64) -> Self {
        let duration = |ticks: u64| Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second());
        Self { user: duration(user), system: duration(system) }
    }

    /// What has been added since an earlier reading.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        Self { user: self.user.saturating_sub(earlier.user), system: self.system.saturating_sub(earlier.system) }
    }
}

impl std::iter::Sum for CpuTime {
    fn sum<I: Iterator<Item = Self>>(times: I) -> Self {
        times.fold(Self::default(), |sum, time| Self { user: sum.user + time.user, system: sum.system + time.system })
    }
}

/// What a task's `stat` file says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Statistics {
    /// With that of the children that it has waited for.
    pub cpu_time: CpuTime,
    /// Where it ran last.
    pub last_cpu: Option<Cpu>,
}

impl Statistics {
    /// `task` is a folder below `/proc`, such as `12/task/13`.
    pub fn read(machine: &Machine, task: &str) -> Option<Self> {
        Self::parse(&String::from_utf8_lossy(&std::fs::read(machine.proc.join(task).join("stat")).ok()?))
    }

    fn parse(text: &str) -> Option<Self> {
        // As proc(5) numbers them.
        const STATE: usize = 3;
        const USER_TIME: usize = 14;
        const SYSTEM_TIME: usize = 15;
        const CHILDREN_USER_TIME: usize = 16;
        const CHILDREN_SYSTEM_TIME: usize = 17;
        const PROCESSOR: usize = 39;
        // The name before the state may itself have blanks and parentheses.
        let fields: Vec<&str> = text.rsplit_once(')')?.1.split_whitespace().collect();
        let field = |number: usize| fields.get(number - STATE);
        let ticks = |number| field(number).and_then(|text| text.parse::<u64>().ok()).unwrap_or(0);
        Some(Self {
            cpu_time: CpuTime::from_ticks(
                ticks(USER_TIME) + ticks(CHILDREN_USER_TIME),
                ticks(SYSTEM_TIME) + ticks(CHILDREN_SYSTEM_TIME),
            ),
            last_cpu: field(PROCESSOR).and_then(|text| text.parse().ok()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_has_its_times_and_its_cpu_whatever_its_name() {
        let text = format!("7 (a) \u{fffd}) S 1 1 1 0 0 0 0 0 0 0 10 20 1 2 {}5 0\n", "0 ".repeat(21));
        let expected = Statistics { cpu_time: CpuTime::from_ticks(11, 22), last_cpu: Some(Cpu(5)) };
        assert_eq!(Statistics::parse(&text), Some(expected));
    }
}
