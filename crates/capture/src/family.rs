//! The descendants of running processes.

use crate::tasks;
use foldhash::{HashMap, HashSet};
use oxperf_base::{Machine, Pid};

/// Says which children a process has.
enum Parentage<'a> {
    /// The kernel keeps a list for each thread.
    Listed(&'a Machine),
    /// It was built without those lists, so every process has been asked for its parent.
    Gathered(HashMap<Pid, Vec<Pid>>),
}

impl<'a> Parentage<'a> {
    fn of(machine: &'a Machine) -> Self {
        if machine.proc.join("thread-self/children").exists() {
            return Self::Listed(machine);
        }
        let mut children = HashMap::<Pid, Vec<Pid>>::default();
        for pid in tasks::all_processes(machine) {
            if let Some(parent) = tasks::parent_of(machine, pid) {
                children.entry(parent).or_default().push(pid);
            }
        }
        Self::Gathered(children)
    }

    fn children_of(&self, pid: Pid) -> Vec<Pid> {
        match self {
            Self::Listed(machine) => tasks::children_of(machine, pid),
            Self::Gathered(children) => children.get(&pid).cloned().unwrap_or_default(),
        }
    }
}

/// The nearest `most` descendants of `ancestors`, each once and none of them an ancestor, parents before their
/// children.
///
/// We may have been started by one of them, and are left out with all that we have started.
pub fn descendants(machine: &Machine, ancestors: &[Pid], most: usize) -> Vec<Pid> {
    if ancestors.is_empty() {
        return Vec::new();
    }
    let parentage = Parentage::of(machine);
    let mut seen: HashSet<Pid> = ancestors.iter().copied().chain([Pid::current()]).collect();
    let mut family = ancestors.to_vec();
    let mut next = 0;
    while next < family.len() && family.len() - ancestors.len() < most {
        for child in parentage.children_of(family[next]) {
            if seen.insert(child) {
                family.push(child);
            }
        }
        next += 1;
    }
    family.into_iter().skip(ancestors.len()).take(most).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::open::simulated::Simulation;

    /// Above any that a kernel gives out, so that none is the test's own.
    const BASE: u32 = 1 << 23;

    /// Each pair is a parent and its child. Gives the descendants of `ancestors`.
    fn walk(has_lists: bool, births: &[(u32, u32)], ancestors: &[u32], most: usize) -> Vec<u32> {
        let simulation = Simulation::new(|_| None);
        for (thread, (parent, child)) in births.iter().enumerate() {
            if has_lists {
                simulation.describe("proc/thread-self/children", "");
                simulation.describe(&format!("proc/{parent}/task/{thread}/children"), &format!("{child} "));
            } else {
                simulation.describe(&format!("proc/{child}/status"), &format!("PPid:\t{parent}\n"));
            }
        }
        let ancestors: Vec<Pid> = ancestors.iter().copied().map(Pid).collect();
        descendants(simulation.host().machine(), &ancestors, most).into_iter().map(|pid| pid.0).collect()
    }

    #[test]
    fn each_descendant_is_found_once_with_or_without_the_kernels_lists() {
        let [master, worker, other_worker, helper, stranger] = [1, 2, 3, 4, 5].map(|number| BASE + number);
        let births = [(master, worker), (master, other_worker), (worker, helper), (BASE, stranger), (BASE, master)];
        for has_lists in [true, false] {
            assert_eq!(walk(has_lists, &births, &[master], usize::MAX), [worker, other_worker, helper]);
            assert_eq!(walk(has_lists, &births, &[master, worker], usize::MAX), [other_worker, helper]);
            assert_eq!(walk(has_lists, &births, &[master], 1), [worker]);
        }
    }

    #[test]
    fn we_and_our_command_are_left_out() {
        let (shell, job, command, us) = (BASE, BASE + 1, BASE + 2, Pid::current().0);
        for has_lists in [true, false] {
            assert_eq!(walk(has_lists, &[(shell, us), (us, command), (shell, job)], &[shell], usize::MAX), [job]);
        }
    }
}
