//! Settles the attributes of the events to sample. One that cannot be had ends the run, unless a clock can stand in.

use super::attributes::is_tracker;
use super::config::SampleConfig;
use super::opening::Scopes;
use crate::host::EventScope;
use crate::open::groups::{self, Membership, Policy, Remedy, TrialSite};
use crate::open::{diagnosis, is_unsupported};
use crate::{Host, Notice, Notify};
use oxperf_base::{Cpu, Diagnostic, Error, Result};
use oxperf_events::{EventGroup, EventSpec};
use oxperf_format::attr::{AttrFlags, SampleType, pmu_type, software};
use rustix::io::Errno;
use std::os::fd::{AsFd, OwnedFd};

/// Gives the groups as the kernel takes them, and a descriptor to hold until the real ones are open.
pub(super) fn settle(
    wanted: &[EventGroup],
    config: &SampleConfig,
    scopes: &Scopes,
    host: &Host,
    notify: Notify,
) -> Result<(Vec<EventGroup>, Vec<OwnedFd>)> {
    let original: Vec<&EventSpec> = wanted.iter().flat_map(|group| &group.members).collect();
    let mut indices = 0..;
    let wanted_indices: Vec<Vec<usize>> =
        wanted.iter().map(|group| indices.by_ref().take(group.members.len()).collect()).collect();
    let mut events: Vec<EventSpec> = original.iter().copied().cloned().collect();
    let mut policy = SamplingPolicy { config, scopes, host, online: host.machine().online_cpus(), notify };
    let settled = groups::settle(&host.kernel, &mut events, wanted_indices.clone(), &mut policy)?;

    let mut groups = Vec::new();
    for members in &settled.groups {
        let leader = members[0];
        if original[leader].attr.has(AttrFlags::INHERIT) && !events[leader].attr.has(AttrFlags::INHERIT) {
            notify(Notice::warning(
                "children are not sampled: samples that read counters are inherited only from Linux 6.12",
            ));
        }
        let unbroken = wanted_indices.iter().position(|indices| indices == members);
        let name = unbroken.and_then(|group| wanted[group].name.clone());
        groups.push(EventGroup { name, members: members.iter().map(|event| events[*event].clone()).collect() });
    }
    if let Some(spec) = events.iter().find(|spec| mixes_moments(config, spec)) {
        notify(Notice::Note(Diagnostic::new(
            format!(
                "precise samples of `{}` have their address from one moment and their stack from a later one",
                spec.name
            ),
            "their callers may be wrong; without precision they are exact, where the event can do without",
        )));
    }
    let is_dummy_wanted = config.groups.iter().any(|group| group.leader().attr.is_software(software::DUMMY));
    if groups.iter().all(|group| is_tracker(group.leader()) && !is_dummy_wanted) {
        return Err(Error::new("none of the events counts on the chosen CPUs").help("choose other CPUs with `-C`"));
    }
    Ok((groups, settled.held))
}

/// PEBS and IBS note an instruction, and interrupt later. Arm's cores ignore the request for precision.
fn mixes_moments(config: &SampleConfig, spec: &EventSpec) -> bool {
    let is_precise = spec.attr.precise_ip() > 0 && spec.attr.pmu_type != pmu_type::SOFTWARE;
    cfg!(target_arch = "x86_64") && is_precise && config.call_graph_of(spec).takes_snapshots()
}

struct SamplingPolicy<'a> {
    config: &'a SampleConfig,
    scopes: &'a Scopes,
    host: &'a Host,
    online: Vec<Cpu>,
    notify: Notify<'a>,
}

impl Policy for SamplingPolicy<'_> {
    fn site(&mut self, events: &[EventSpec], group: &[usize]) -> Option<TrialSite> {
        let members: Vec<EventSpec> = group.iter().map(|event| events[*event].clone()).collect();
        let Some(cpu) = self.online.iter().find(|cpu| self.scopes.is_wanted_on(&members, **cpu)) else {
            (self.notify)(Notice::note(format!("`{}` does not count on the chosen CPUs", members[0].name)));
            return None;
        };
        let is_of_cpus = self.config.target.is_cpus() || self.config.services.of(&members[0].name).is_of_all_cpus;
        Some(TrialSite { is_of_tasks: !is_of_cpus, cpu: Some(*cpu) })
    }

    fn cgroup_of(&self, spec: &EventSpec) -> Option<&OwnedFd> {
        self.scopes.cgroup_of(spec)
    }

    fn break_up(&mut self, events: &mut [EventSpec], group: &[usize], _member: usize) -> Vec<Vec<usize>> {
        let leader = &events[group[0]];
        let text = format!("the group of `{}` does not fit, so its events are sampled apart", leader.name);
        (self.notify)(Notice::note(text));
        let starting = leader.attr.flags & (AttrFlags::DISABLED | AttrFlags::ENABLE_ON_EXEC);
        for event in group {
            events[*event].attr.flags |= starting;
        }
        group.iter().map(|event| vec![*event]).collect()
    }

    fn remedy(&mut self, spec: &mut EventSpec, membership: Membership, error: Errno) -> Result<Remedy> {
        // Where only the precision is refused, a clock would be further from what was asked for than `cycles` is.
        let is_too_precise = spec.attr.precise_ip() > 0 && diagnosis::can_count_roughly(self.host, spec);
        if !(membership.is_leader && is_unsupported(error) && is_plain_cycles(spec)) || is_too_precise {
            let scope = self.cgroup_of(spec).map_or(membership.scope(), |folder| EventScope::Cgroup(folder.as_fd()));
            return Err(diagnosis::refusal(self.host, "sample", spec, scope, error));
        }
        let why = match self.host.catalog.has_hardware_counters() {
            false => diagnosis::no_counters(self.host.machine()),
            true if error == Errno::OPNOTSUPP && diagnosis::can_count_roughly(self.host, spec) => {
                "this machine's counters count them, but cannot interrupt for samples".to_owned()
            }
            true => format!("the kernel answers: {}", std::io::Error::from(error)),
        };
        (self.notify)(Notice::note(format!("sampling `cpu-clock` instead of `{}`: {why}", shown_name(spec))));
        become_cpu_clock(spec);
        Ok(Remedy::TryAgain)
    }
}

/// Without a branch stack, which no clock can give.
fn is_plain_cycles(spec: &EventSpec) -> bool {
    const CPU_CYCLES: u32 = 0;
    // On hybrid machines the upper half of the config selects the PMU.
    let is_cycles = spec.attr.pmu_type == pmu_type::HARDWARE && spec.attr.config as u32 == CPU_CYCLES;
    is_cycles && !spec.attr.samples(SampleType::BRANCH_STACK)
}

fn shown_name(cycles: &EventSpec) -> &str {
    if cycles.core_kind.is_some() { &cycles.name } else { "cycles" }
}

fn become_cpu_clock(spec: &mut EventSpec) {
    spec.attr.pmu_type = pmu_type::SOFTWARE;
    spec.attr.config = software::CPU_CLOCK;
    spec.attr.set_precise_ip(0);
    spec.wants_precision = false;
    spec.name = oxperf_format::naming::name_from_attr(&spec.attr);
}
