//! What a run observes.

use oxperf_base::machine::{list_folder, read_text};
use oxperf_base::text::printable_bytes;
use oxperf_base::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// The command that we start.
    Workload,
    Processes(Vec<u32>),
    Threads(Vec<u32>),
    /// Each of them is observed whenever it is online.
    Cpus(Vec<u32>),
    /// For the library.
    CallingThread,
}

impl Target {
    pub fn is_cpus(&self) -> bool {
        matches!(self, Self::Cpus(_))
    }

    pub(crate) fn is_running_tasks(&self) -> bool {
        matches!(self, Self::Processes(_) | Self::Threads(_))
    }

    /// Refuses ids that do not exist.
    pub(crate) fn check(&self) -> Result<()> {
        let (Self::Processes(ids) | Self::Threads(ids)) = self else { return Ok(()) };
        match ids.iter().find(|id| process_of(**id).is_none()) {
            Some(id) => Err(Error::new(format!("there is no process or thread {id}"))
                .help("it may have exited; `ps -eL` lists those that run")),
            None => Ok(()),
        }
    }
}

pub fn threads_of(pid: u32) -> Vec<u32> {
    numbered_entries(format!("/proc/{pid}/task"))
}

pub fn all_processes() -> Vec<u32> {
    numbered_entries("/proc".to_owned())
}

fn numbered_entries(folder: String) -> Vec<u32> {
    let mut numbers: Vec<u32> = list_folder(folder).iter().filter_map(|name| name.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}

pub fn status_field(id: u32, name: &str) -> Option<String> {
    oxperf_base::Machine::running().proc_field(&format!("{id}/status"), name)
}

pub fn process_of(tid: u32) -> Option<u32> {
    status_field(tid, "Tgid")?.parse().ok()
}

pub(crate) fn raw_comm(tid: u32) -> Option<Vec<u8>> {
    let mut name = std::fs::read(format!("/proc/{tid}/comm")).ok()?;
    name.pop_if(|last| *last == b'\n');
    Some(name)
}

pub fn comm_of(tid: u32) -> Option<String> {
    raw_comm(tid).map(|name| printable_bytes(&name))
}

/// Whether a thread has been on a CPU. Taken to be so where the kernel does not say.
pub(crate) fn has_run(tid: u32) -> bool {
    read_text(format!("/proc/{tid}/schedstat")).is_none_or(|text| {
        !text.ends_with(" 0") || read_text("/proc/self/schedstat").is_some_and(|own| own.ends_with(" 0"))
    })
}

/// A task's `stat` file from after its name, which may itself have blanks and parentheses.
pub(crate) fn stat_after_name(path: &str) -> Option<String> {
    let bytes = std::fs::read(path).ok()?;
    Some(String::from_utf8_lossy(&bytes).rsplit_once(')')?.1.to_owned())
}

/// The CPU on which a process's first thread last ran.
pub(crate) fn last_cpu(pid: u32) -> Option<u32> {
    const POSITION: usize = 36;
    stat_after_name(&format!("/proc/{pid}/stat"))?.split_whitespace().nth(POSITION)?.parse().ok()
}

/// A thread that has exited but has not been waited for is not alive.
pub(crate) fn is_alive(tid: u32) -> bool {
    status_field(tid, "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
}
