//! Which counters a run has: its events as the kernel accepts them, its places and its cgroups.

use super::config::CountConfig;
use crate::cgroup::{Cgroup, Hierarchy};
use crate::open::groups::{self, Membership, Policy, Remedy, TrialSite};
use crate::open::{self, diagnosis};
use crate::target::Target;
use crate::{Host, Notice, Notify, tasks};
use oxperf_base::{Cpu, Diagnostic, Machine, Pid, Result, Tid};
use oxperf_events::EventSpec;
use oxperf_format::attr::{AttrFlags, ReadFormat, pmu_type};
use oxperf_format::stat::Place;
use rustix::io::Errno;
use std::collections::BTreeSet;
use std::os::fd::OwnedFd;

/// What the indices of a slot stand for.
#[derive(Clone, Debug)]
pub struct CounterLayout {
    /// In the order in which they were asked for.
    pub events: Vec<EventSpec>,
    /// By event: whether this machine can count it.
    pub is_supported: Vec<bool>,
    /// The CPUs and threads that have counters.
    pub places: Vec<Place>,
    /// Empty unless every event is counted for each of them.
    pub cgroups: Vec<Cgroup>,
    /// The events that are opened together, each group's leader first.
    pub(super) groups: Vec<Vec<usize>>,
    pub(super) hierarchy: Option<Hierarchy>,
    pub(super) is_cpu_target: bool,
    /// How many of the last events are bound to one CPU, and only tell the time there.
    clocks: usize,
}

pub(super) fn thread_place(machine: &Machine, tid: Tid) -> Place {
    Place::Thread { tid, name: tasks::name_of(machine, tid).unwrap_or_default() }
}

/// Without the tool events, which are not the kernel's.
fn kernel_groups(config: &CountConfig) -> Vec<Vec<usize>> {
    let mut groups = Vec::new();
    let mut first = 0;
    for group in &config.groups {
        let members = (first..).zip(&group.members);
        let in_kernel: Vec<usize> = members.filter(|(_, spec)| spec.tool().is_none()).map(|(event, _)| event).collect();
        if !in_kernel.is_empty() {
            groups.push(in_kernel);
        }
        first += group.members.len();
    }
    groups
}

fn places_of(config: &CountConfig, machine: &Machine, workload: Option<Pid>) -> Vec<Place> {
    if let Target::Cpus(cpus) = &config.target {
        return machine.online_cpus().into_iter().filter(|cpu| cpus.contains(cpu)).map(Place::Cpu).collect();
    }
    let threads = config.target.threads(machine, workload).into_iter().map(|tid| thread_place(machine, tid));
    // What counts for a whole socket does so on one of its CPUs, whatever the target.
    let uncore_cpus: BTreeSet<Cpu> =
        config.specs().filter(|spec| spec.is_uncore).flat_map(|spec| spec.cpus.iter().flatten().copied()).collect();
    threads.chain(uncore_cpus.into_iter().map(Place::Cpu)).collect()
}

fn counts_at(spec: &EventSpec, place: &Place, is_cpu_target: bool) -> bool {
    match place {
        Place::Cpu(cpu) => (is_cpu_target || spec.is_uncore) && spec.counts_on(*cpu),
        Place::Thread { .. } => !spec.is_uncore,
    }
}

impl CounterLayout {
    /// Opens nothing. `workload` is the command's process.
    pub fn plan(config: &CountConfig, machine: &Machine, workload: Option<Pid>) -> Result<Self> {
        config.target.check(machine)?;
        let events: Vec<EventSpec> = config.specs().cloned().collect();
        let needs_hierarchy = config.cgroups.is_some() || events.iter().any(|spec| spec.cgroup.is_some());
        let hierarchy = if needs_hierarchy { Some(Hierarchy::find(machine)?) } else { None };
        let cgroups = match (&config.cgroups, &hierarchy) {
            (Some(selector), Some(hierarchy)) => selector.expand(hierarchy)?,
            _ => Vec::new(),
        };
        Ok(Self {
            is_supported: vec![true; events.len()],
            events,
            places: places_of(config, machine, workload),
            cgroups,
            groups: kernel_groups(config),
            hierarchy,
            is_cpu_target: config.target.is_cpus(),
            clocks: 0,
        })
    }

    /// Adds an event that counts for tasks only while they are on its one CPU.
    pub(super) fn add_clock(&mut self, clock: EventSpec) {
        self.groups.push(vec![self.events.len()]);
        self.events.push(clock);
        self.is_supported.push(true);
        self.clocks += 1;
    }

    /// `None` for an event that follows its task to any CPU.
    pub(super) fn cpu_of_clock(&self, event: usize) -> Option<Cpu> {
        self.events[event].cpus.as_ref().filter(|_| event + self.clocks >= self.events.len())?.first().copied()
    }

    /// With only the events that were asked for.
    pub(super) fn without_clocks(&self) -> Self {
        let asked = self.events.len() - self.clocks;
        let mut layout = Self { clocks: 0, ..self.clone() };
        layout.events.truncate(asked);
        layout.is_supported.truncate(asked);
        layout.groups.retain(|group| group[0] < asked);
        layout
    }

    /// The events that are opened together, each group's leader first.
    pub fn groups(&self) -> &[Vec<usize>] {
        &self.groups
    }

    /// How many rows of counters each place has.
    pub fn cgroup_count(&self) -> usize {
        self.cgroups.len().max(1)
    }

    /// How many of its events are the kernel's.
    pub fn kernel_event_count(&self) -> usize {
        self.groups.iter().map(Vec::len).sum()
    }

    /// Whether an event has a counter at a place.
    pub fn applies(&self, event: usize, place: &Place) -> bool {
        counts_at(&self.events[event], place, self.is_cpu_target)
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
        self.events.iter().any(open::lacks_kernel)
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
        let is_lone = |group: &mut Vec<usize>| matches!(group[..], [event] if is_plain(&self.events[event]));
        let lone: Vec<usize> = self.groups.extract_if(.., is_lone).flatten().collect();
        for event in &lone {
            // Should a kernel refuse the group, they are counted apart after all.
            self.events[*event].is_weak = true;
        }
        self.groups.extend(lone.chunks(LARGEST).map(<[usize]>::to_vec));
    }

    /// Settles each event's attribute by trying it, and leaves out what this machine cannot count. Gives a descriptor
    /// to hold until the real ones are open.
    pub(super) fn settle(&mut self, config: &CountConfig, host: &Host, notify: Notify) -> Result<Vec<OwnedFd>> {
        let mut policy = CountingPolicy { config, host, places: &self.places, reasons: Vec::new() };
        let settled = groups::settle(&host.kernel, &mut self.events, std::mem::take(&mut self.groups), &mut policy)?;
        policy.reasons.dedup();
        for reason in policy.reasons {
            notify(Notice::Unsupported(reason));
        }
        for event in settled.left_out {
            self.is_supported[event] = false;
        }
        self.groups = settled.groups;
        Ok(settled.held)
    }
}

struct CountingPolicy<'a> {
    config: &'a CountConfig,
    host: &'a Host,
    places: &'a [Place],
    /// Why events were left out.
    reasons: Vec<Diagnostic>,
}

impl Policy for CountingPolicy<'_> {
    fn site(&mut self, events: &[EventSpec], group: &[usize]) -> Option<TrialSite> {
        let is_cpu_target = self.config.target.is_cpus();
        let has_all = |place: &&Place| group.iter().all(|event| counts_at(&events[*event], place, is_cpu_target));
        Some(match self.places.iter().find(has_all)? {
            Place::Cpu(cpu) => TrialSite { is_of_tasks: false, cpu: Some(*cpu) },
            Place::Thread { .. } => TrialSite { is_of_tasks: true, cpu: None },
        })
    }

    fn prepare(&self, spec: &mut EventSpec, Membership { is_leader, is_alone, site }: Membership) {
        let CountConfig { target, schedule, inherits, .. } = self.config;
        let attr = &mut spec.attr;
        attr.read_format = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
        // A member must be readable on its own, for when the kernel dissolves its group.
        attr.read_format.set(ReadFormat::ID, !is_alone);
        attr.read_format.set(ReadFormat::GROUP, !is_alone && is_leader);
        attr.set(AttrFlags::INHERIT, site.is_of_tasks && spec.inherits.unwrap_or(*inherits));
        let starts_with_tasks = site.is_of_tasks && !schedule.starts_disabled;
        // Enabling later could miss a thread that is just being born.
        let counts_at_once = starts_with_tasks && target.is_running_tasks();
        attr.set(AttrFlags::DISABLED, is_leader && !counts_at_once);
        attr.set(AttrFlags::ENABLE_ON_EXEC, is_leader && starts_with_tasks && *target == Target::Workload);
    }

    fn break_up(&mut self, events: &mut [EventSpec], group: &[usize], member: usize) -> Vec<Vec<usize>> {
        log::debug!("the weak group with `{}` does not fit, so its events are counted apart", events[member].name);
        let (shares, others): (Vec<usize>, Vec<usize>) =
            group.iter().partition(|event| self.host.catalog.is_of_slots(&events[**event]));
        if shares.is_empty() || others.is_empty() {
            return group.iter().map(|event| vec![*event]).collect();
        }
        [shares].into_iter().chain(others.into_iter().map(|event| vec![event])).collect()
    }

    fn remedy(&mut self, spec: &mut EventSpec, membership: Membership, error: Errno) -> Result<Remedy> {
        let refusal = || diagnosis::refusal(self.host, "count", spec, membership.scope(), error);
        if !open::is_unsupported(error) || spec.probe.is_some() {
            return Err(refusal());
        }
        let reason = if diagnosis::is_hardware(&spec.attr) && !self.host.catalog.has_hardware_counters() {
            Diagnostic::without_help(diagnosis::no_counters(self.host.machine()))
        } else if error == Errno::INVAL && !membership.is_leader {
            let name = &spec.name;
            Diagnostic::without_help(format!(
                "`{name}` does not fit into its group; `{{...}}:W` counts such events apart"
            ))
        } else {
            refusal().diagnostic().clone()
        };
        self.reasons.push(reason);
        Ok(Remedy::LeaveOut)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::OpenRequest;
    use crate::open::simulated::Simulation;
    use oxperf_format::attr::software;

    /// The layout, and the reasons for what is not supported.
    fn settled(events: &str, refuse: fn(&OpenRequest) -> Option<Errno>) -> (CounterLayout, Vec<String>) {
        let host = Simulation::new(refuse).host();
        let config = CountConfig::new(host.catalog.parse(events).unwrap(), Target::CallingThread);
        let mut layout = CounterLayout::plan(&config, host.machine(), None).unwrap();
        let mut reasons = Vec::new();
        let mut notify = |notice| match notice {
            Notice::Unsupported(reason) => reasons.push(reason.cause),
            other => panic!("{other:?}"),
        };
        layout.settle(&config, &host, &mut notify).unwrap();
        (layout, reasons)
    }

    fn no_switches_in_groups(request: &OpenRequest) -> Option<Errno> {
        (request.leader.is_some() && request.attr.is_software(software::CONTEXT_SWITCHES)).then_some(Errno::INVAL)
    }

    #[test]
    fn a_weak_group_that_does_not_fit_is_counted_apart() {
        let (layout, reasons) = settled("{task-clock,faults,cs}:W,duration_time,migrations", no_switches_in_groups);
        assert_eq!(layout.groups, [[0], [1], [2], [4]]);
        assert_eq!(reasons, [""; 0]);
        assert!(layout.events[..3].iter().all(|spec| spec.attr.has(AttrFlags::DISABLED)));
        assert!(layout.events.iter().all(|spec| !spec.attr.read_format.contains(ReadFormat::GROUP)));
    }

    #[test]
    fn any_other_group_loses_the_member_that_does_not_fit() {
        let (layout, reasons) = settled("{task-clock,cs,faults}", no_switches_in_groups);
        assert_eq!(layout.groups, [[0, 2]]);
        assert_eq!(layout.is_supported, [true, false, true]);
        assert_eq!(reasons, ["`cs` does not fit into its group; `{...}:W` counts such events apart"]);
    }

    #[test]
    fn the_next_member_leads_where_the_leader_cannot_be_counted() {
        let no_pmu = |request: &OpenRequest| diagnosis::is_hardware(&request.attr).then_some(Errno::NOENT);
        let (layout, reasons) = settled("{cycles,cs,faults},instructions", no_pmu);
        assert_eq!(layout.groups, [[1, 2]]);
        assert!(layout.events[1].attr.read_format.contains(ReadFormat::GROUP));
        assert_eq!(reasons, ["this machine has no hardware counters"]);
    }
}
