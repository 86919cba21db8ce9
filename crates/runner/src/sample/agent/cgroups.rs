//! Which cgroup a sample was taken in.

use foldhash::HashMap;
use oxperf_analysis::feed::{Batch, Observation};
use oxperf_base::text::printable_bytes;
use oxperf_base::{Machine, Pid};
use std::sync::Arc;

/// The number of the hierarchy that the kernel's samples refer to, which is 0 for that of version 2.
fn hierarchy_of_samples(machine: &Machine) -> Option<u32> {
    let controllers = std::fs::read_to_string(machine.proc.join("cgroups")).ok()?;
    let mut fields = controllers.lines().find_map(|line| line.strip_prefix("perf_event\t"))?.split('\t');
    let (hierarchy, is_enabled) = (fields.next()?, fields.nth(1)?);
    hierarchy.parse().ok().filter(|_| is_enabled == "1")
}

/// Whether the kernel can tell that with each sample.
pub fn are_in_samples(machine: &Machine) -> bool {
    hierarchy_of_samples(machine).is_some()
}

/// From `/proc/PID/cgroup`. Under version 1, container runtimes use the hierarchy of `perf_event`, and systemd does
/// not.
fn path_in(listing: &str) -> &str {
    let of = |wanted: &str| {
        listing.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let is_wanted = controllers.split(',').any(|controller| controller == wanted) && path != "/";
            is_wanted.then(|| path.strip_suffix(" (deleted)").unwrap_or(path))
        })
    };
    let root = if listing.is_empty() { "" } else { "/" };
    ["perf_event", "", "name=systemd"].into_iter().find_map(of).unwrap_or(root)
}

/// Asks `/proc` where the kernel's records do not tell.
pub struct CgroupPaths {
    machine: Machine,
    /// Otherwise a sample in the root says little.
    is_unified: bool,
    /// With the id that the samples have, so that a move shows.
    by_process: HashMap<(Pid, u64), Arc<str>>,
    /// For a process that has gone before it could be asked.
    by_id: HashMap<u64, Arc<str>>,
}

impl CgroupPaths {
    pub fn new(machine: &Machine) -> Self {
        let is_unified = hierarchy_of_samples(machine) == Some(0);
        Self { machine: machine.clone(), is_unified, by_process: HashMap::default(), by_id: HashMap::default() }
    }

    /// Empty if it is not known.
    pub fn of(&mut self, Observation { sample, task, .. }: &Observation, batch: &Batch) -> Arc<str> {
        if let Some(path) = batch.cgroups.get(&sample.cgroup).filter(|path| self.is_unified || &***path != "/") {
            return path.clone();
        }
        let ask = || {
            let Ok(listing) = std::fs::read(self.machine.proc.join(format!("{}/cgroup", task.tid))) else {
                return self.by_id.get(&sample.cgroup).cloned().unwrap_or_default();
            };
            let path: Arc<str> = printable_bytes(path_in(&String::from_utf8_lossy(&listing)).as_bytes()).into();
            if self.is_unified {
                self.by_id.insert(sample.cgroup, path.clone());
            }
            path
        };
        self.by_process.entry((task.pid, sample.cgroup)).or_insert_with(ask).clone()
    }

    /// Has each process asked again.
    pub fn forget(&mut self) {
        self.by_process.clear();
        self.by_id.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hierarchy_that_says_most_is_taken() {
        assert_eq!(path_in("0::/a:b.service\n"), "/a:b.service");
        assert_eq!(path_in("5:cpu,perf_event:/docker/x\n1:name=systemd:/other\n0::/other\n"), "/docker/x");
        assert_eq!(path_in("5:perf_event:/\n4:memory:/m\n1:name=systemd:/a.service\n0::/\n"), "/a.service");
        assert_eq!([path_in("0::/\n"), path_in("0::/a (deleted)\n"), path_in("")], ["/", "/a", ""]);
    }
}
