//! What a run observes.

use crate::{family, tasks};
use oxperf_base::{Cpu, Error, Machine, Pid, Result, Tid};

/// Running processes. As a slice, it has the ids that the user has given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Processes {
    named: Vec<Pid>,
    has_descendants: bool,
}

impl From<Vec<Pid>> for Processes {
    fn from(named: Vec<Pid>) -> Self {
        Self { named, has_descendants: false }
    }
}

impl std::ops::Deref for Processes {
    type Target = [Pid];

    fn deref(&self) -> &[Pid] {
        &self.named
    }
}

impl Processes {
    /// With the children that they have already, and theirs. Those are looked for anew whenever they are needed.
    pub fn with_descendants(named: Vec<Pid>) -> Self {
        Self { named, has_descendants: true }
    }

    /// Whether they were made by [`Self::with_descendants`].
    pub fn has_descendants(&self) -> bool {
        self.has_descendants
    }

    /// The processes that the ids stand for, as far as they are still there.
    pub(crate) fn named(&self, machine: &Machine) -> Vec<Pid> {
        self.named.iter().filter_map(|id| tasks::process_of(machine, id.main_thread())).collect()
    }

    /// The ids, and after them the descendants that are meant and are there now.
    pub fn all(&self, machine: &Machine) -> Vec<Pid> {
        let mut all = self.named.clone();
        if self.has_descendants {
            all.extend(family::descendants(machine, &self.named(machine), usize::MAX));
        }
        all
    }
}

/// What a run observes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// The command that we start.
    Workload,
    /// Running processes, with all their threads.
    Processes(Processes),
    /// Running threads.
    Threads(Vec<Tid>),
    /// Each of them is observed whenever it is online.
    Cpus(Vec<Cpu>),
    /// For the library.
    CallingThread,
}

impl Target {
    /// Whether it is whole CPUs, whatever runs there.
    pub fn is_cpus(&self) -> bool {
        matches!(self, Self::Cpus(_))
    }

    /// Whether its tasks are running already, and so may fork while their events are being opened.
    pub fn is_running_tasks(&self) -> bool {
        matches!(self, Self::Processes(_) | Self::Threads(_))
    }

    /// The threads that the user has named. A process is named by its main thread, or by any other.
    pub fn named_threads(&self) -> Vec<Tid> {
        match self {
            Self::Processes(pids) => pids.iter().map(|pid| pid.main_thread()).collect(),
            Self::Threads(tids) => tids.clone(),
            Self::Workload | Self::Cpus(_) | Self::CallingThread => Vec::new(),
        }
    }

    /// The processes of those threads, as far as they are still there, with their descendants if those are meant.
    pub fn named_processes(&self, machine: &Machine) -> Vec<Pid> {
        let threads = match self {
            Self::Processes(pids) => pids.all(machine).into_iter().map(Pid::main_thread).collect(),
            _ => self.named_threads(),
        };
        threads.into_iter().filter_map(|tid| tasks::process_of(machine, tid)).collect()
    }

    /// Every thread that it has now. `workload` is the command's process.
    pub fn threads(&self, machine: &Machine, workload: Option<Pid>) -> Vec<Tid> {
        match self {
            Self::Processes(pids) => {
                pids.all(machine).into_iter().flat_map(|pid| tasks::threads_of(machine, pid)).collect()
            }
            Self::Threads(tids) => tids.clone(),
            Self::Workload => vec![workload.map_or_else(tasks::calling_thread, Pid::main_thread)],
            Self::CallingThread => vec![tasks::calling_thread()],
            Self::Cpus(_) => Vec::new(),
        }
    }

    /// Refuses ids that do not exist.
    pub fn check(&self, machine: &Machine) -> Result<()> {
        match self.named_threads().into_iter().find(|tid| tasks::process_of(machine, *tid).is_none()) {
            Some(id) => Err(Error::new(format!("there is no process or thread {id}"))
                .help("it may have exited; `ps -eL` lists those that run")),
            None => Ok(()),
        }
    }
}
