//! A run in which programs in the kernel do the summing, and we only wait for its end.

use crate::cgroup::Hierarchy;
use crate::driver::Driver;
use crate::target::{Target, is_alive, process_of};
use crate::workload::{self, Exit};
use crate::{Notice, Notify, bpf};
use foldhash::HashMap;
use oxperf_base::text::printable;
use oxperf_base::{Machine, Result};
use oxperf_bpf::Kernel;
use oxperf_bpf::filter::Audience;

/// What such a run observes.
pub struct Scope {
    pub target: Target,
    pub command: Option<workload::Command>,
    /// If there are any, only the tasks in these cgroups, and in those below them.
    pub cgroups: Vec<String>,
    /// Whether the results will need the names of cgroups.
    pub names_cgroups: bool,
}

/// The paths of the cgroups that were there when a run began or ended.
#[derive(Default)]
pub struct CgroupNames(HashMap<u64, String>);

impl CgroupNames {
    fn add_all(&mut self, hierarchy: &Hierarchy) {
        for cgroup in hierarchy.all() {
            self.0.insert(cgroup.id, format!("/{}", printable(cgroup.name.trim_start_matches('/'))));
        }
    }

    pub fn get(&self, id: u64) -> String {
        self.0.get(&id).cloned().unwrap_or_else(|| format!("[cgroup {id}]"))
    }
}

pub struct Outcome<T> {
    pub measured: T,
    pub cgroup_names: CgroupNames,
    pub exit: Option<Exit>,
}

/// Programs that are attached, and wait to be told to work.
pub(crate) trait Attached {
    type Measured;

    fn start(&self);
    fn finish(self) -> Self::Measured;
}

/// A run whose command is still held.
pub(crate) struct Run<'a> {
    scope: &'a Scope,
    driver: Driver,
    hierarchy: Option<Hierarchy>,
}

impl<'a> Run<'a> {
    pub fn prepare(scope: &'a Scope, machine: &Machine, kernel: &Kernel) -> Result<(Self, Audience)> {
        let Scope { target, command, .. } = scope;
        target.check()?;
        let mut driver = Driver::new(command.as_ref())?;
        workload::raise_descriptor_limit();
        if let (Target::Processes(ids) | Target::Threads(ids), None) = (target, command) {
            for handle in ids.iter().filter_map(|id| workload::process_handle(process_of(*id)?).ok()) {
                driver.watch_process(handle)?;
            }
        }
        let workload = driver.workload.as_ref().map(|workload| workload.pid);
        let mut audience = bpf::audience(kernel, target, workload, !matches!(target, Target::Threads(_)))?;
        let needs_hierarchy = scope.names_cgroups || !scope.cgroups.is_empty();
        let hierarchy = needs_hierarchy.then(|| Hierarchy::find(machine)).transpose()?;
        if let Some(hierarchy) = &hierarchy {
            hierarchy.check_controller(kernel.cpus.online[0])?;
        }
        if let Some(hierarchy) = hierarchy.as_ref().filter(|_| !scope.cgroups.is_empty()) {
            let place = |name: &String| bpf::place_of(&hierarchy.named(name)?, hierarchy, kernel);
            audience = audience.within(kernel, scope.cgroups.iter().map(place).collect::<Result<_>>()?)?;
        }
        Ok((Self { scope, driver, hierarchy: hierarchy.filter(|_| scope.names_cgroups) }, audience))
    }

    pub fn complete<T: Attached>(
        mut self,
        programs: T,
        audience: &Audience,
        notify: Notify,
    ) -> Result<Outcome<T::Measured>> {
        let mut cgroup_names = CgroupNames::default();
        if let Some(hierarchy) = &self.hierarchy {
            cgroup_names.add_all(hierarchy);
        }
        programs.start();
        self.driver.start(&Default::default())?;
        self.wait()?;
        let measured = programs.finish();
        if let Some(hierarchy) = &self.hierarchy {
            cgroup_names.add_all(hierarchy);
        }
        if let Some(warning) = audience.warning() {
            notify(Notice::Warning(warning));
        }
        Ok(Outcome { measured, cgroup_names, exit: self.driver.finish() })
    }

    fn wait(&mut self) -> Result<()> {
        // Threads cannot be waited for, and a process may have ended before it could be.
        let tasks = match &self.scope.target {
            Target::Processes(ids) | Target::Threads(ids) if self.scope.command.is_none() => Some(ids),
            _ => None,
        };
        if tasks.is_some() {
            self.driver.every(std::time::Duration::from_millis(100))?;
        }
        let is_there = |id: &u32| match self.scope.target {
            Target::Threads(_) => is_alive(*id),
            _ => process_of(*id).is_some(),
        };
        while self.driver.wait()?.is_some() && tasks.is_none_or(|ids| ids.iter().any(is_there)) {}
        Ok(())
    }
}
