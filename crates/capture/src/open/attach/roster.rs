//! The threads that are to be attached to, as they change while we do so.

use crate::target::Processes;
use crate::{family, tasks};
use foldhash::HashMap;
use oxperf_base::{Diagnostic, Error, Machine, Pid, Result, Tid};
use rustix::io::Errno;
use std::collections::BTreeSet;

const MOST_LISTED: usize = 8;

pub(super) struct Roster<'a> {
    machine: &'a Machine,
    processes: &'a Processes,
    /// Kept from one listing to the next: a parent's exit hides its children, and the kernel's list may skip a child
    /// while another one exits.
    descendants: Vec<Pid>,
    /// For the threads of descendants.
    process_by_thread: HashMap<Tid, Pid>,
    /// The descendants that we may not observe.
    refused: BTreeSet<Pid>,
}

fn is_refusal(error: &Error) -> bool {
    [Errno::ACCESS, Errno::PERM].iter().any(|errno| error.errno() == Some(errno.raw_os_error()))
}

impl<'a> Roster<'a> {
    pub fn new(machine: &'a Machine, processes: &'a Processes) -> Self {
        let (descendants, process_by_thread, refused) = Default::default();
        Self { machine, processes, descendants, process_by_thread, refused }
    }

    /// Those that are there now. The named processes come first, since most new ones are their children.
    pub fn threads(&mut self) -> Vec<Tid> {
        if self.processes.has_descendants() {
            self.find_descendants();
        }
        let mut threads: Vec<Tid> =
            self.processes.iter().flat_map(|pid| tasks::threads_of(self.machine, *pid)).collect();
        self.descendants.retain(|pid| {
            let of_descendant = tasks::threads_of(self.machine, *pid);
            self.process_by_thread.extend(of_descendant.iter().map(|tid| (*tid, *pid)));
            threads.extend(&of_descendant);
            !of_descendant.is_empty()
        });
        threads
    }

    fn find_descendants(&mut self) {
        let mut known = self.processes.named(self.machine);
        known.extend(&self.descendants);
        for pid in &known {
            tasks::wait_out_fork(self.machine, *pid);
        }
        self.descendants.extend(family::descendants(self.machine, &known, usize::MAX));
    }

    /// Passes on the outcome of opening a thread's events, but takes a descendant that we may not observe as gone.
    pub fn excuse<T>(&mut self, tid: Tid, opened: Result<Option<T>>) -> Result<Option<T>> {
        match (opened, self.process_by_thread.get(&tid)) {
            (Err(error), Some(pid)) if is_refusal(&error) => {
                // The kernel may also refuse one that is in the middle of its exit.
                if tasks::is_alive(self.machine, tid) {
                    self.refused.insert(*pid);
                }
                Ok(None)
            }
            (opened, _) => opened,
        }
    }

    /// Names the descendants that were excused.
    pub fn warning(&self) -> Option<Diagnostic> {
        let describe = |pid: &Pid| match tasks::name_of(self.machine, pid.main_thread()) {
            Some(name) => format!("{pid} ({name})"),
            None => pid.to_string(),
        };
        let mut listed = self.refused.iter().take(MOST_LISTED).map(describe).collect::<Vec<_>>().join(", ");
        if self.refused.len() > MOST_LISTED {
            listed += &format!(" and {} more", self.refused.len() - MOST_LISTED);
        }
        let cause = format!("these descendants are left out, since you may not observe them: {listed}");
        let cure = "they belong to another user, or have changed their privileges; run as root to include them";
        (!self.refused.is_empty()).then(|| Diagnostic::new(cause, cure))
    }
}
