//! The cgroups that limit a process's CPU time, and how long they have held it up.

use super::Hierarchy;
use oxperf_base::machine::read_text;
use oxperf_base::{Machine, Nanos, Pid};
use std::path::{Path, PathBuf};

/// The tree of cgroups that has the `cpu` controller.
pub struct Quotas {
    machine: Machine,
    hierarchy: Hierarchy,
}

impl Quotas {
    /// `None` if none is mounted.
    pub fn find(machine: &Machine) -> Option<Self> {
        Some(Self { machine: machine.clone(), hierarchy: Hierarchy::of_controller(machine, "cpu")? })
    }

    /// The folders of the cgroups with a quota that a process is in.
    pub fn of_process(&self, pid: Pid) -> Vec<PathBuf> {
        let memberships = read_text(self.machine.proc.join(format!("{pid}/cgroup"))).unwrap_or_default();
        let Some(own) = memberships.lines().find_map(|line| self.path_in(line)) else { return Vec::new() };
        // In a container only the lower part of the tree may be mounted, and then its root is the one that is there.
        let folders = Path::new(own.trim_start_matches('/')).ancestors().map(|path| self.hierarchy.mount.join(path));
        folders.filter(|folder| self.has_quota(folder)).collect()
    }

    /// A line is a number, the controllers and the path, between colons.
    fn path_in<'a>(&self, membership: &'a str) -> Option<&'a str> {
        let (controllers, path) = membership.split_once(':')?.1.split_once(':')?;
        let wanted = if self.hierarchy.is_version_1 { "cpu" } else { "" };
        controllers.split(',').any(|controller| controller == wanted).then_some(path)
    }

    fn has_quota(&self, folder: &Path) -> bool {
        let file = if self.hierarchy.is_version_1 { "cpu.cfs_quota_us" } else { "cpu.max" };
        read_text(folder.join(file)).is_some_and(|limit| limit.starts_with(|first: char| first.is_ascii_digit()))
    }

    /// Summed over the CPUs. It grows when the quota is renewed.
    pub fn throttled_time(&self, folder: &Path) -> Option<Nanos> {
        let (key, unit) = if self.hierarchy.is_version_1 { ("throttled_time ", 1) } else { ("throttled_usec ", 1000) };
        let statistics = read_text(folder.join("cpu.stat"))?;
        let time: u64 = statistics.lines().find_map(|line| line.strip_prefix(key))?.parse().ok()?;
        Some(Nanos(time.saturating_mul(unit)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::open::simulated::Simulation;

    #[test]
    fn a_process_is_under_the_quotas_of_its_cgroup_and_of_those_above_in_either_version() {
        for (mount, file, limit, none, statistics) in [
            ("cgroup2 rw", "cpu.max", "20000 100000", "max 100000", "nr_throttled 2\nthrottled_usec 7"),
            ("cgroup rw,cpu,cpuacct", "cpu.cfs_quota_us", "20000", "-1", "nr_throttled 2\nthrottled_time 7000"),
        ] {
            let simulation = Simulation::new(|_| None);
            let machine = simulation.host().machine().clone();
            let root = machine.sys.join("groups");
            simulation.describe("proc/mounts", &format!("none {} {mount} 0 0", root.display()));
            simulation.describe("proc/5/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/pod/app\n0::/pod/app");
            simulation.describe(&format!("sys/groups/pod/{file}"), limit);
            simulation.describe(&format!("sys/groups/pod/app/{file}"), none);
            simulation.describe("sys/groups/pod/cpu.stat", statistics);
            let quotas = Quotas::find(&machine).unwrap();
            assert_eq!(quotas.of_process(Pid(5)), [root.join("pod")]);
            assert_eq!(quotas.throttled_time(&root.join("pod")), Some(Nanos(7000)));
        }
    }
}
