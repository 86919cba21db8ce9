//! Opens a recording's events on every thread and CPU that it observes.

use super::Config;
use super::filters::Filters;
use crate::cgroup::Hierarchy;
use crate::open::{is_unsupported, negotiate, open, set_ftrace_filter};
use crate::sys::{self, Subject};
use crate::target::{Target, threads_of};
use crate::{Notice, Notify, attach, diagnosis};
use foldhash::HashMap;
use oxperf_base::{Error, Result};
use oxperf_events::{Catalog, EventGroup, EventSpec};
use oxperf_format::attr::{AttrFlags, SampleType, pmu_type, software};
use rustix::io::Errno;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

pub struct Descriptor {
    pub handle: Arc<OwnedFd>,
    /// Counting through all groups.
    pub event: usize,
    pub cpu: u32,
    pub is_leader: bool,
    /// The kernel's.
    pub id: u64,
    /// Whether it is for a whole CPU rather than for a task, and so ends when that goes offline.
    pub is_of_cpu: bool,
    /// The event of a relayed tracepoint never hangs up, so watching it would keep the run alive.
    pub keeps_run_alive: bool,
}

/// What it takes to open a run's events, at its start or later.
pub struct Sites {
    target: Target,
    cgroups: HashMap<String, OwnedFd>,
}

/// Words the kernel's refusal of an event.
pub type Explain<'a> = &'a dyn Fn(&EventSpec, Errno, Subject) -> Error;

impl Sites {
    /// Processes are tracked on every CPU, since one may map its code on one CPU and be sampled on another.
    fn is_wanted_on(&self, group: &EventGroup, cpu: u32) -> bool {
        let is_chosen = match &self.target {
            Target::Cpus(cpus) => is_tracker(group.leader()) || cpus.binary_search(&cpu).is_ok(),
            _ => true,
        };
        is_chosen && group.members.iter().all(|member| member.counts_on(cpu))
    }

    fn subject(&self, spec: &EventSpec, tid: Option<u32>) -> Subject<'_> {
        match (spec.cgroup.as_ref().and_then(|name| self.cgroups.get(name)), tid) {
            (Some(folder), _) => Subject::Cgroup(folder.as_fd()),
            (None, Some(tid)) => Subject::Thread(tid),
            (None, None) => Subject::Everyone,
        }
    }

    /// Whether an event is opened for whole CPUs. Relayed tracepoints are, whatever the target.
    pub fn is_of_cpus(&self, event: usize, filters: &Filters) -> bool {
        self.target.is_cpus() || filters.is_written_by_program(event)
    }

    /// Opens on some CPUs the events of a thread, or without one those of whole CPUs. `None` if the thread has exited.
    pub fn open(
        &self,
        groups: &[EventGroup],
        filters: &Filters,
        tid: Option<u32>,
        cpus: &[u32],
        explain: Explain,
    ) -> Result<Option<Vec<Descriptor>>> {
        let (mut descriptors, mut first_event) = (Vec::<Descriptor>::new(), 0);
        for group in groups {
            let (is_relayed, is_of_cpu) =
                (filters.is_written_by_program(first_event), self.is_of_cpus(first_event, filters));
            for cpu in cpus.iter().copied().filter(|cpu| is_of_cpu == tid.is_none() && self.is_wanted_on(group, *cpu)) {
                let leader = descriptors.len();
                for (index, spec) in group.members.iter().enumerate() {
                    let output = is_relayed.then(|| Filters::relay_output(spec));
                    let (spec, subject) = (output.as_ref().unwrap_or(spec), self.subject(spec, tid));
                    let handle =
                        match open(spec, subject, Some(cpu), descriptors.get(leader).map(|own| own.handle.as_fd())) {
                            Ok(handle) => handle,
                            Err(Errno::SRCH) => return Ok(None),
                            Err(error) => return Err(explain(spec, error, subject)),
                        };
                    set_ftrace_filter(spec, &handle)?;
                    filters.apply(first_event + index, cpu, &handle)?;
                    descriptors.push(Descriptor {
                        id: sys::event_id(handle.as_fd()).map_err(|error| explain(spec, error, subject))?,
                        handle: Arc::new(handle),
                        event: first_event + index,
                        cpu,
                        is_leader: index == 0,
                        is_of_cpu,
                        keeps_run_alive: !is_relayed,
                    });
                }
            }
            first_event += group.members.len();
        }
        Ok(Some(descriptors))
    }
}

pub struct Opener<'a> {
    catalog: &'a Catalog,
    config: &'a Config,
    pub online: Vec<u32>,
    pub sites: Sites,
    /// The descriptors from negotiating. Opening the first event of a machine takes milliseconds, and so would
    /// opening the next if these were closed.
    trials: Vec<OwnedFd>,
}

pub fn is_tracker(spec: &EventSpec) -> bool {
    spec.attr.is_software(software::DUMMY) && spec.attr.has(AttrFlags::MMAP)
}

impl<'a> Opener<'a> {
    pub fn new(catalog: &'a Catalog, config: &'a Config) -> Result<Self> {
        let mut cgroups = HashMap::default();
        for name in config.groups.iter().flat_map(|group| &group.members).filter_map(|spec| spec.cgroup.as_ref()) {
            let hierarchy = Hierarchy::find(&catalog.machine)?;
            cgroups.insert(
                name.clone(),
                hierarchy
                    .open(&hierarchy.named(name)?)
                    .map_err(|error| Error::io(format_args!("cannot open the cgroup {name}"), error))?,
            );
        }
        let sites = Sites { target: config.target.clone(), cgroups };
        Ok(Self { catalog, config, online: catalog.machine.online_cpus(), sites, trials: Vec::new() })
    }

    fn cpus_of(&self, group: &EventGroup) -> Vec<u32> {
        self.online.iter().copied().filter(|cpu| self.sites.is_wanted_on(group, *cpu)).collect()
    }

    /// Settles each event's attribute by trying it: on ourselves where the target is tasks, since those may exit.
    pub fn negotiate(&mut self, groups: Vec<EventGroup>, notify: Notify) -> Result<Vec<EventGroup>> {
        let (mut settled, mut pending, mut trials) = (Vec::<EventGroup>::new(), groups, Vec::new());
        let tid = (!self.config.target.is_cpus()).then_some(0);
        pending.reverse();
        'groups: while let Some(mut group) = pending.pop() {
            let Some(cpu) = self.cpus_of(&group).first().copied() else {
                notify(Notice::Note(format!("`{}` does not count on the chosen CPUs", group.leader().name)));
                continue;
            };
            let mut opened: Vec<OwnedFd> = Vec::new();
            for index in 0..group.members.len() {
                let (spec, leader) = (&mut group.members[index], opened.first().map(AsFd::as_fd));
                let (subject, inherited) = (self.sites.subject(spec, tid), spec.attr.has(AttrFlags::INHERIT));
                let mut outcome = negotiate(spec, subject, Some(cpu), leader);
                if outcome.as_ref().is_err_and(|error| is_unsupported(*error)) && is_plain_cycles(spec) && index == 0 {
                    let why = if self.catalog.has_hardware_counters() {
                        "its counters cannot sample them".to_owned()
                    } else {
                        diagnosis::no_counters(&self.catalog.machine)
                    };
                    notify(Notice::Note(format!("sampling `cpu-clock` instead of `cycles`: {why}")));
                    become_cpu_clock(spec);
                    outcome = negotiate(spec, subject, Some(cpu), leader);
                }
                match outcome {
                    Ok(event) => opened.push(event),
                    Err(Errno::INVAL | Errno::BADF) if index > 0 && spec.is_weak => {
                        notify(Notice::Note(format!(
                            "the group of `{}` does not fit, so its events are sampled apart",
                            group.leader().name
                        )));
                        let flags = group.leader().attr.flags & (AttrFlags::DISABLED | AttrFlags::ENABLE_ON_EXEC);
                        group.members.iter_mut().for_each(|member| member.attr.flags |= flags);
                        pending.extend(group.members.into_iter().rev().map(EventGroup::alone));
                        continue 'groups;
                    }
                    Err(error) => return Err(diagnosis::refusal("sample", spec, error, subject, self.catalog)),
                }
                if inherited && !spec.attr.has(AttrFlags::INHERIT) && index == 0 {
                    notify(Notice::Warning(
                        "children are not sampled: samples that read counters are inherited only from Linux 6.12"
                            .to_owned(),
                    ));
                }
            }
            trials.extend(
                opened.pop().filter(|_| trials.is_empty() && group.leader().attr.pmu_type == pmu_type::SOFTWARE),
            );
            settled.push(group);
        }
        self.trials = trials;
        if settled.iter().all(|group| {
            is_tracker(group.leader())
                && self.config.groups.iter().all(|own| !own.leader().attr.is_software(software::DUMMY))
        }) {
            return Err(Error::new("none of the events counts on the chosen CPUs").help("choose other CPUs with `-C`"));
        }
        Ok(settled)
    }

    pub fn open_all(&self, groups: &[EventGroup], filters: &Filters, workload: Option<u32>) -> Result<Vec<Descriptor>> {
        let each_thread: usize = groups.iter().map(|group| group.members.len() * self.cpus_of(group).len()).sum();
        let tids: Vec<Option<u32>> = match &self.config.target {
            Target::Workload | Target::CallingThread => vec![workload.or(Some(0))],
            Target::Cpus(_) => Vec::new(),
            Target::Threads(tids) => tids.iter().copied().map(Some).collect(),
            Target::Processes(pids) => pids.iter().flat_map(|pid| threads_of(*pid)).map(Some).collect(),
        };
        diagnosis::check_descriptors(each_thread * tids.len().max(1), "")?;
        // A task's events reach its children only if they are there before, so they are also opened for the CPUs that
        // may come online, as far as there are descriptors to spare.
        let mut offline = self.catalog.machine.present_cpus();
        offline.retain(|cpu| self.online.binary_search(cpu).is_err());
        let events: usize = groups.iter().map(|group| group.members.len()).sum();
        if diagnosis::check_descriptors((each_thread + events * offline.len()) * tids.len(), "").is_err() {
            offline.clear();
        }
        let explain = |spec: &EventSpec, error, subject: Subject| {
            diagnosis::refusal("sample", spec, error, subject, self.catalog)
        };
        let open_on = |tid: Option<u32>| {
            let Some(mut descriptors) = self.sites.open(groups, filters, tid, &self.online, &explain)? else {
                return Ok(None);
            };
            for cpu in offline.iter().filter(|_| tid.is_some()) {
                // Not every PMU takes an event for a CPU that is offline.
                descriptors.extend(
                    self.sites.open(groups, filters, tid, &[*cpu], &explain).ok().flatten().into_iter().flatten(),
                );
            }
            Ok(Some(descriptors))
        };
        let mut opened = Vec::new();
        match &self.config.target {
            Target::Processes(pids) if self.config.inherits => {
                for (_, descriptors) in attach::to_processes(pids, &self.online, |tid| open_on(Some(tid)))? {
                    opened.extend(descriptors);
                }
            }
            _ => {
                for tid in tids {
                    opened.extend(open_on(tid)?.unwrap_or_default());
                }
            }
        }
        if opened.is_empty() && !self.config.target.is_cpus() {
            return Err(
                Error::new("the process exited before it could be sampled").help("start it under oxperf instead")
            );
        }
        opened.extend(open_on(None)?.unwrap_or_default());
        Ok(opened)
    }
}

/// Without a branch stack, which no clock can give.
fn is_plain_cycles(spec: &EventSpec) -> bool {
    spec.attr.pmu_type == pmu_type::HARDWARE
        && spec.attr.config as u32 == 0
        && !spec.attr.samples(SampleType::BRANCH_STACK)
}

fn become_cpu_clock(spec: &mut EventSpec) {
    (spec.attr.pmu_type, spec.attr.config, spec.wants_precision) = (pmu_type::SOFTWARE, software::CPU_CLOCK, false);
    spec.attr.set_precise_ip(0);
    spec.name = oxperf_format::naming::name_from_attr(&spec.attr);
}
