//! What such runs have in common: whom they observe, their start, and the wait for their end.

use crate::launch::Launch;
use crate::task_watch::TaskWatch;
use foldhash::HashMap;
use oxperf_analysis::tracing::Durations;
use oxperf_base::text::printable;
use oxperf_base::{Nanos, Result};
use oxperf_bpf::totals::Lengths;
use oxperf_bpf::{Kernel, ObservedTasks};
use oxperf_capture::cgroup::Hierarchy;
use oxperf_capture::target::Target;
use oxperf_capture::wait::{Driver, Schedule};
use oxperf_capture::{Host, Notice, Notify, bpf};

/// What a run observes.
#[derive(Clone, Debug)]
pub struct SummingScope {
    /// The tasks or the CPUs.
    pub target: Target,
    /// If there are any, only the tasks in these cgroups, and in those below them.
    pub cgroups: Vec<String>,
}

/// The paths of the cgroups that were there when a run began or ended.
#[derive(Default)]
pub(super) struct CgroupNames {
    by_id: HashMap<u64, String>,
}

impl CgroupNames {
    fn add_all(&mut self, hierarchy: Option<&Hierarchy>) {
        for cgroup in hierarchy.map(Hierarchy::all).unwrap_or_default() {
            self.by_id.insert(cgroup.id, format!("/{}", printable(cgroup.name.trim_start_matches('/'))));
        }
    }

    pub fn get(&self, id: u64) -> String {
        self.by_id.get(&id).cloned().unwrap_or_else(|| format!("[cgroup {id}]"))
    }
}

/// What the kernel has summed, as the tables take it.
pub(super) fn durations(lengths: &Lengths) -> Durations {
    Durations {
        count: lengths.count,
        total: Nanos(lengths.total),
        shortest: Nanos(lengths.shortest),
        longest: Nanos(lengths.longest),
        sum_of_squares: 0.0,
    }
}

/// Programs that are attached, and wait to be told to work.
pub(super) trait Attached {
    type Sums;

    fn start(&self);
    fn finish(self) -> Self::Sums;
}

pub(super) struct Completed<T> {
    pub sums: T,
    pub cgroup_names: CgroupNames,
    /// That of the command, or 0.
    pub exit_code: u8,
}

/// A run whose command is still held.
pub(super) struct SummingRun<'a> {
    driver: Driver,
    tasks: TaskWatch<'a>,
    /// If the results need the names of its cgroups.
    named_hierarchy: Option<Hierarchy>,
}

impl<'a> SummingRun<'a> {
    /// Also gives the scope as the programs are to see it.
    pub fn prepare(
        scope: &'a SummingScope,
        names_cgroups: bool,
        launch: Launch,
        host: &'a Host,
        kernel: &Kernel,
    ) -> Result<(Self, ObservedTasks)> {
        let machine = host.machine();
        let target = &scope.target;
        target.check(machine)?;
        let mut driver = launch.prepare()?;
        let tasks = TaskWatch::new(machine, target, &mut driver)?;
        let inherits = !matches!(target, Target::Threads(_));
        let mut observed = bpf::observed_tasks(machine, kernel, target, driver.workload(), inherits)?;
        let mut named_hierarchy = None;
        if names_cgroups || !scope.cgroups.is_empty() {
            let hierarchy = Hierarchy::find(machine)?;
            hierarchy.check_controller(&host.kernel, kernel.cpus.online[0])?;
            if !scope.cgroups.is_empty() {
                let place_of = |name: &String| bpf::place_of(&hierarchy.named(name)?, &hierarchy, kernel);
                observed = observed.within(kernel, scope.cgroups.iter().map(place_of).collect::<Result<_>>()?)?;
            }
            named_hierarchy = names_cgroups.then_some(hierarchy);
        }
        Ok((Self { driver, tasks, named_hierarchy }, observed))
    }

    /// Starts the programs and the command, and waits for the end.
    pub fn complete<T: Attached>(
        mut self,
        programs: T,
        observed: &ObservedTasks,
        notify: Notify,
    ) -> Result<Completed<T::Sums>> {
        let mut cgroup_names = CgroupNames::default();
        cgroup_names.add_all(self.named_hierarchy.as_ref());
        programs.start();
        self.driver.start(&Schedule::default())?;
        while let Some(wakeup) = self.driver.wait()? {
            self.tasks.handle(&wakeup, &mut self.driver);
        }
        let sums = programs.finish();
        cgroup_names.add_all(self.named_hierarchy.as_ref());
        if let Some(warning) = observed.warning() {
            notify(Notice::Warning(warning));
        }
        Ok(Completed { sums, cgroup_names, exit_code: self.driver.finish().map_or(0, |exit| exit.code) })
    }
}
