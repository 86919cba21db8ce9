//! Which counters a run has: its events as the kernel accepts them, its places and its cgroups.

use super::Config;
use crate::cgroup::{Cgroup, Hierarchy};
use crate::open::{is_unsupported, negotiate};
use crate::sys::Subject;
use crate::target::{Target, comm_of, threads_of};
use crate::{Notice, Notify, diagnosis};
use oxperf_base::{Result, Tid};
use oxperf_events::{Catalog, EventGroup, EventSpec};
use oxperf_format::attr::{AttrFlags, ReadFormat, pmu_type};
use oxperf_format::stat::Place;
use rustix::io::Errno;
use std::os::fd::{AsFd, OwnedFd};

#[derive(Clone, Debug)]
pub struct Layout {
    /// In the order in which they were asked for.
    pub events: Vec<EventSpec>,
    pub is_supported: Vec<bool>,
    pub places: Vec<Place>,
    /// Empty unless every event is counted for each of them.
    pub cgroups: Vec<Cgroup>,
    /// The events that are opened together, each group's leader first.
    pub(super) groups: Vec<Vec<usize>>,
    pub(super) hierarchy: Option<Hierarchy>,
    is_cpu_target: bool,
}

pub(super) fn thread_place(tid: u32) -> Place {
    Place::Thread { tid: Tid(tid), name: comm_of(tid).unwrap_or_default() }
}

impl Layout {
    /// Opens nothing.
    pub fn plan(config: &Config, catalog: &Catalog, workload: Option<u32>) -> Result<Self> {
        config.target.check()?;
        let events: Vec<EventSpec> = config.groups.iter().flat_map(|group| group.members.clone()).collect();
        let mut indices = 0..;
        let in_kernel = |group: &EventGroup| {
            group
                .members
                .iter()
                .zip(&mut indices)
                .filter(|(spec, _)| spec.tool().is_none())
                .map(|(_, index)| index)
                .collect()
        };
        let groups = config.groups.iter().map(in_kernel).filter(|group: &Vec<usize>| !group.is_empty()).collect();
        let mut places: Vec<Place> = match &config.target {
            Target::Workload | Target::CallingThread => vec![thread_place(workload.unwrap_or(0))],
            Target::Processes(pids) => pids.iter().flat_map(|pid| threads_of(*pid)).map(thread_place).collect(),
            Target::Threads(tids) => tids.iter().copied().map(thread_place).collect(),
            Target::Cpus(cpus) => catalog
                .machine
                .online_cpus()
                .into_iter()
                .filter(|cpu| cpus.contains(cpu))
                .map(|cpu| Place::Cpu(oxperf_base::Cpu(cpu)))
                .collect(),
        };
        // What counts for a whole socket does so on one of its CPUs, whatever the target.
        let uncore_cpus = events
            .iter()
            .filter(|spec| spec.is_uncore && !config.target.is_cpus())
            .flat_map(|spec| spec.cpus.iter().flatten());
        places.extend(
            uncore_cpus
                .copied()
                .collect::<std::collections::BTreeSet<u32>>()
                .into_iter()
                .map(|cpu| Place::Cpu(oxperf_base::Cpu(cpu))),
        );
        let needs_hierarchy = config.cgroups.is_some() || events.iter().any(|spec| spec.cgroup.is_some());
        let hierarchy = needs_hierarchy.then(|| Hierarchy::find(&catalog.machine)).transpose()?;
        let cgroups = config
            .cgroups
            .as_ref()
            .zip(hierarchy.as_ref())
            .map(|(selector, hierarchy)| selector.expand(hierarchy))
            .transpose()?;
        Ok(Self {
            is_supported: vec![true; events.len()],
            events,
            places,
            cgroups: cgroups.unwrap_or_default(),
            groups,
            hierarchy,
            is_cpu_target: config.target.is_cpus(),
        })
    }

    pub fn cgroup_count(&self) -> usize {
        self.cgroups.len().max(1)
    }

    /// Whether an event has a counter at a place.
    pub fn applies(&self, event: usize, place: &Place) -> bool {
        let spec = &self.events[event];
        match place {
            Place::Cpu(cpu) => (self.is_cpu_target || spec.is_uncore) && spec.counts_on((*cpu).0),
            Place::Thread { .. } => !spec.is_uncore,
        }
    }

    pub(super) fn groups_at<'a>(&'a self, place: &'a Place) -> impl Iterator<Item = &'a [usize]> {
        self.groups.iter().map(Vec::as_slice).filter(move |group| group.iter().all(|event| self.applies(*event, place)))
    }

    /// The kernel events that it takes to count once at every place.
    pub fn events_for_each_cgroup(&self) -> usize {
        self.places.iter().flat_map(|place| self.groups_at(place)).map(<[usize]>::len).sum()
    }

    /// Whether the kernel is left out although the user had not asked for that.
    pub fn lacks_kernel(&self) -> bool {
        self.events.iter().any(crate::open::lost_kernel)
    }

    /// Makes one group of the lone software events. They never wait for a counter, so that changes no count, and one
    /// read then serves them all.
    pub(super) fn group_software_events(&mut self) {
        const LARGEST: usize = 64;
        let is_plain = |spec: &EventSpec| {
            spec.attr.pmu_type == pmu_type::SOFTWARE
                && !spec.attr.has(AttrFlags::PINNED | AttrFlags::EXCLUSIVE)
                && spec.cpus.is_none()
                && spec.cgroup.is_none()
        };
        let lone: Vec<usize> = self
            .groups
            .extract_if(.., |group| matches!(group[..], [event] if is_plain(&self.events[event])))
            .flatten()
            .collect();
        // Should a kernel refuse the group, they are counted apart after all.
        lone.iter().for_each(|event| self.events[*event].is_weak = true);
        self.groups.extend(lone.chunks(LARGEST).map(<[usize]>::to_vec));
    }

    /// Settles each event's attribute by trying it, breaks up weak groups that do not fit, and leaves out what this
    /// machine cannot count. Gives a descriptor to hold until the real ones are open: opening the first event of a
    /// machine takes milliseconds.
    pub(super) fn negotiate(&mut self, config: &Config, catalog: &Catalog, notify: Notify) -> Result<Option<OwnedFd>> {
        let (mut pending, mut held, mut reasons) = (std::mem::take(&mut self.groups), None, Vec::new());
        pending.reverse();
        'groups: while let Some(group) = pending.pop() {
            let (subject, cpu) =
                match self.places.iter().find(|place| group.iter().all(|event| self.applies(*event, place))) {
                    Some(Place::Cpu(cpu)) => (Subject::Everyone, Some(cpu.0)),
                    Some(Place::Thread { .. }) => (Subject::Thread(0), None),
                    None => continue,
                };
            let (mut accepted, mut opened) = (Vec::new(), Vec::<OwnedFd>::new());
            for event in group.iter().copied() {
                let (spec, is_leader) = (&mut self.events[event], opened.is_empty());
                // A member must be readable on its own: see `Counters::read`.
                let grouping = match group.len() {
                    1 => ReadFormat::empty(),
                    _ if is_leader => ReadFormat::ID | ReadFormat::GROUP,
                    _ => ReadFormat::ID,
                };
                spec.attr.read_format = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING | grouping;
                spec.attr.set(AttrFlags::INHERIT, spec.inherits.unwrap_or(config.inherits) && cpu.is_none());
                // Enabling later could miss a thread that is just being born.
                let counts_at_once =
                    cpu.is_none() && config.target.is_running_tasks() && !config.schedule.starts_disabled;
                spec.attr.set(AttrFlags::DISABLED, is_leader && !counts_at_once);
                spec.attr.set(
                    AttrFlags::ENABLE_ON_EXEC,
                    is_leader && cpu.is_none() && config.target == Target::Workload && !config.schedule.starts_disabled,
                );
                match negotiate(spec, subject, cpu, opened.first().map(AsFd::as_fd)) {
                    Ok(descriptor) => {
                        opened.push(descriptor);
                        accepted.push(event);
                    }
                    Err(Errno::INVAL | Errno::BADF) if !is_leader && spec.is_weak => {
                        notify(Notice::Detail(format!(
                            "the weak group with `{}` does not fit, so its events are counted apart",
                            spec.name
                        )));
                        pending.extend(group.iter().rev().map(|event| vec![*event]));
                        continue 'groups;
                    }
                    Err(error) if is_unsupported(error) && spec.probe.is_none() => {
                        self.is_supported[event] = false;
                        let is_hardware =
                            matches!(spec.attr.pmu_type, pmu_type::HARDWARE | pmu_type::HW_CACHE | pmu_type::RAW);
                        reasons.push(match error {
                            _ if is_hardware && !catalog.has_hardware_counters() => {
                                diagnosis::no_counters(&catalog.machine)
                            }
                            Errno::INVAL if !is_leader => format!(
                                "`{}` does not fit into its group; `{{...}}:W` counts such events apart",
                                spec.name
                            ),
                            _ => diagnosis::refusal("count", spec, error, subject, catalog).to_string(),
                        });
                    }
                    Err(error) => return Err(diagnosis::refusal("count", spec, error, subject, catalog)),
                }
            }
            held = held.or(opened.pop().filter(|_| {
                accepted.last().is_some_and(|event| self.events[*event].attr.pmu_type == pmu_type::SOFTWARE)
            }));
            self.groups.extend(Some(accepted).filter(|accepted| !accepted.is_empty()));
        }
        reasons.dedup();
        reasons.into_iter().for_each(|reason| notify(Notice::Unsupported(reason)));
        Ok(held)
    }
}
