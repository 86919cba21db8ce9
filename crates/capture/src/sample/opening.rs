//! Opens a recording's events on every thread and CPU that it observes.

use super::attributes::is_tracker;
use super::config::{SampleConfig, Services, SpareRing};
use super::filters::Filters;
use crate::Host;
use crate::cgroup::Hierarchy;
use crate::host::{EventScope, Kernel};
use crate::open::{attach, diagnosis};
use crate::target::Target;
use foldhash::HashMap;
use oxperf_base::{Cpu, Error, Machine, Pid, Result, Tid};
use oxperf_events::{EventGroup, EventSpec};
use oxperf_format::metadata::EventIndex;
use rustix::io::Errno;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

/// One event, open on one CPU.
pub(super) struct Descriptor {
    pub handle: Arc<OwnedFd>,
    pub event: EventIndex,
    pub cpu: Cpu,
    pub is_leader: bool,
    /// The kernel's.
    pub id: u64,
    /// Whether it is for a whole CPU rather than for a task, and so ends when that goes offline.
    pub is_of_cpu: bool,
    /// An event of a whole CPU never hangs up, so watching it would keep a run on tasks alive.
    pub keeps_run_alive: bool,
    /// `None` for the usual one.
    pub ring: Option<SpareRing>,
}

/// Where a run's events observe.
pub(super) struct Scopes {
    pub target: Target,
    pub services: Services,
    /// By name.
    cgroups: HashMap<String, OwnedFd>,
}

impl Scopes {
    pub fn new(config: &SampleConfig, machine: &Machine) -> Result<Self> {
        let mut cgroups = HashMap::default();
        for name in config.specs().filter_map(|spec| spec.cgroup.as_ref()) {
            let hierarchy = Hierarchy::find(machine)?;
            cgroups.insert(name.clone(), hierarchy.open(&hierarchy.named(name)?)?);
        }
        Ok(Self { target: config.target.clone(), services: config.services.clone(), cgroups })
    }

    /// Processes are tracked on every CPU, since one may map its code on one CPU and be sampled on another.
    pub fn is_wanted_on(&self, group: &[EventSpec], cpu: Cpu) -> bool {
        let is_chosen = match &self.target {
            Target::Cpus(_) if self.services.of(&group[0].name).is_of_all_cpus => true,
            Target::Cpus(cpus) => is_tracker(&group[0]) || cpus.binary_search(&cpu).is_ok(),
            _ => true,
        };
        is_chosen && group.iter().all(|member| member.counts_on(cpu))
    }

    pub fn cgroup_of(&self, spec: &EventSpec) -> Option<&OwnedFd> {
        self.cgroups.get(spec.cgroup.as_ref()?)
    }

    fn scope(&self, spec: &EventSpec, tid: Option<Tid>) -> EventScope<'_> {
        match (self.cgroup_of(spec), tid) {
            (Some(folder), _) => EventScope::Cgroup(folder.as_fd()),
            (None, Some(tid)) => EventScope::Thread(tid),
            (None, None) => EventScope::AllTasks,
        }
    }

    /// Whether an event is opened for whole CPUs. Relayed tracepoints are, whatever the target.
    pub fn is_of_cpus(&self, event: EventIndex, spec: &EventSpec, filters: &Filters) -> bool {
        self.target.is_cpus() || self.services.of(&spec.name).is_of_all_cpus || filters.is_written_by_program(event)
    }
}

/// What it takes to open a run's events, at its start or later.
pub(super) struct EventOpener<'a> {
    pub kernel: &'a Kernel,
    pub groups: &'a [EventGroup],
    pub scopes: &'a Scopes,
    pub filters: &'a Filters,
    /// Words the kernel's refusal of an event.
    pub explain: &'a dyn Fn(&EventSpec, EventScope, Errno) -> Error,
}

impl EventOpener<'_> {
    /// Opens on some CPUs the events of a thread, or without one those of whole CPUs. `None` if the thread has exited.
    pub fn open(&self, tid: Option<Tid>, cpus: &[Cpu]) -> Result<Option<Vec<Descriptor>>> {
        let mut descriptors = Vec::new();
        let mut first_event = 0;
        for group in self.groups {
            let is_of_cpus = self.scopes.is_of_cpus(EventIndex::at(first_event), group.leader(), self.filters);
            let wanted_cpus = cpus.iter().filter(|cpu| self.scopes.is_wanted_on(&group.members, **cpu));
            if is_of_cpus == tid.is_none() {
                for cpu in wanted_cpus {
                    let Some(mut opened) = self.open_group(group, first_event, tid, *cpu)? else { return Ok(None) };
                    descriptors.append(&mut opened);
                }
            }
            first_event += group.members.len();
        }
        Ok(Some(descriptors))
    }

    fn open_group(
        &self,
        group: &EventGroup,
        first_event: usize,
        tid: Option<Tid>,
        cpu: Cpu,
    ) -> Result<Option<Vec<Descriptor>>> {
        let is_relayed = self.filters.is_written_by_program(EventIndex::at(first_event));
        let mut opened: Vec<Descriptor> = Vec::new();
        for (event, member) in (first_event..).map(EventIndex::at).zip(&group.members) {
            let output = is_relayed.then(|| Filters::relay_output(member));
            let spec = output.as_ref().unwrap_or(member);
            let scope = self.scopes.scope(spec, tid);
            let leader = opened.first().map(|leader| leader.handle.as_fd());
            let handle = match self.kernel.open_spec(spec, scope, Some(cpu), leader) {
                Ok(handle) => handle,
                Err(Errno::SRCH) => return Ok(None),
                Err(error) => return Err((self.explain)(spec, scope, error)),
            };
            self.kernel.set_ftrace_filter(spec, &handle)?;
            self.filters.apply(self.kernel, event, cpu, handle.as_fd())?;
            opened.push(Descriptor {
                id: self.kernel.id_of(&handle).map_err(|error| (self.explain)(spec, scope, error))?,
                handle: Arc::new(handle),
                event,
                cpu,
                is_leader: opened.is_empty(),
                is_of_cpu: tid.is_none(),
                keeps_run_alive: tid.is_some() || (self.scopes.target.is_cpus() && !is_relayed),
                ring: self.scopes.services.of(&member.name).ring,
            });
        }
        Ok(Some(opened))
    }

    /// A task's events reach its children only if they are there before, so they are also opened for the CPUs that may
    /// come online, as far as there are descriptors to spare. Refuses a run that has too few even without those.
    fn affordable_offline_cpus(&self, machine: &Machine, online: &[Cpu], threads: usize) -> Result<Vec<Cpu>> {
        let descriptors_of = |group: &EventGroup| {
            group.members.len() * online.iter().filter(|cpu| self.scopes.is_wanted_on(&group.members, **cpu)).count()
        };
        let for_each_thread: usize = self.groups.iter().map(descriptors_of).sum();
        diagnosis::check_descriptors(for_each_thread * threads.max(1), "")?;
        let mut offline = machine.present_cpus();
        offline.retain(|cpu| online.binary_search(cpu).is_err());
        let events: usize = self.groups.iter().map(|group| group.members.len()).sum();
        if diagnosis::check_descriptors((for_each_thread + events * offline.len()) * threads, "").is_err() {
            offline.clear();
        }
        Ok(offline)
    }

    fn open_on_thread(&self, tid: Tid, online: &[Cpu], offline: &[Cpu]) -> Result<Option<Vec<Descriptor>>> {
        let Some(mut descriptors) = self.open(Some(tid), online)? else { return Ok(None) };
        for cpu in offline {
            // Not every PMU takes an event for a CPU that is offline.
            if let Ok(Some(mut for_later)) = self.open(Some(tid), &[*cpu]) {
                descriptors.append(&mut for_later);
            }
        }
        Ok(Some(descriptors))
    }

    /// At the start of a run.
    pub fn open_all(
        &self,
        config: &SampleConfig,
        host: &Host,
        online: &[Cpu],
        workload: Option<Pid>,
    ) -> Result<Vec<Descriptor>> {
        let threads = config.target.threads(host.machine(), workload);
        let offline = self.affordable_offline_cpus(host.machine(), online, threads.len())?;
        let open_on = |tid| self.open_on_thread(tid, online, &offline);
        let by_thread = match &config.target {
            Target::Processes(pids) if config.inherits => attach::to_processes(host, pids, open_on)?,
            _ => threads.into_iter().filter_map(|tid| open_on(tid).transpose()).collect::<Result<_>>()?,
        };
        let mut opened: Vec<Descriptor> = by_thread.into_iter().flatten().collect();
        if opened.is_empty() && !config.target.is_cpus() {
            return Err(
                Error::new("the process exited before it could be sampled").help("start it under oxperf instead")
            );
        }
        opened.extend(self.open(None, online)?.unwrap_or_default());
        Ok(opened)
    }
}
