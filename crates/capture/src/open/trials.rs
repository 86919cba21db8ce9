//! Asks the kernel what its PMUs can count, and what they can count at once. No event is ever turned on.

use super::diagnosis;
use super::fallback::{Attempt, is_unsupported};
use crate::Host;
use crate::host::EventScope;
use oxperf_base::Result;
use oxperf_events::{EventGroup, EventSpec};
use oxperf_format::attr::{Attr, AttrFlags, pmu_type};
use rustix::io::Errno;
use std::cell::{OnceCell, RefCell};
use std::os::fd::{AsFd, OwnedFd};

/// The questions of one plan.
pub struct Trials<'a> {
    host: &'a Host,
    answers: RefCell<Vec<(Attr, Result<bool>)>>,
    /// A driver sets up its buffers for its first event, and would do so for each trial if all were closed.
    held: OnceCell<OwnedFd>,
    /// What the NMI watchdog counts, on each kind of core. Empty if it is off.
    watchdog: OnceCell<Vec<EventSpec>>,
    /// The events of this run that never give up their counters.
    pinned: Vec<EventSpec>,
}

fn scope_of(spec: &EventSpec) -> EventScope<'static> {
    if spec.is_uncore { EventScope::AllTasks } else { EventScope::CallingThread }
}

impl<'a> Trials<'a> {
    /// Opens nothing yet.
    pub fn new(host: &'a Host) -> Self {
        Self { host, answers: RefCell::default(), held: OnceCell::new(), watchdog: OnceCell::new(), pinned: Vec::new() }
    }

    /// From now on a group fits only if it leaves room for those of these groups that are pinned.
    pub fn leave_room_for(&mut self, groups: &[EventGroup]) {
        for spec in
            groups.iter().filter(|group| group.leader().attr.has(AttrFlags::PINNED)).flat_map(|group| &group.members)
        {
            self.pinned.push(EventSpec {
                attr: Attr { flags: spec.attr.flags - AttrFlags::PINNED, ..spec.attr },
                ..spec.clone()
            });
        }
    }

    /// Whether the machine can count an event. Fails if this user may not.
    pub fn can_count(&self, spec: &EventSpec) -> Result<bool> {
        if matches!(spec.attr.pmu_type, pmu_type::SOFTWARE | pmu_type::TOOL | pmu_type::TRACEPOINT) {
            return Ok(true);
        }
        if let Some((_, answer)) = self.answers.borrow().iter().find(|(attr, _)| *attr == spec.attr) {
            return answer.clone();
        }
        let answer = match self.open(vec![spec.clone()]) {
            Ok(()) => Ok(true),
            Err(error) if is_unsupported(error) => {
                log::debug!("`{}` cannot be counted: the kernel answers: {error}", spec.name);
                Ok(false)
            }
            Err(error) => Err(diagnosis::refusal(self.host, "count", spec, scope_of(spec), error)),
        };
        self.answers.borrow_mut().push((spec.attr, answer.clone()));
        answer
    }

    /// Whether the kernel takes some events as a group, which it checks against an idle PMU, but can never have it on.
    pub fn needs_watchdogs_counter(&self, members: &[EventSpec]) -> bool {
        let has_hardware = members.iter().any(|spec| self.host.catalog.counting_pmu(spec).is_some());
        let is_accepted_beside = |rivals| self.is_accepted_beside(members, rivals);
        has_hardware && !self.watchdog().is_empty() && is_accepted_beside(&[]) && !is_accepted_beside(self.watchdog())
    }

    /// Whether some events of one PMU are known to fit at once, beside the NMI watchdog and the pinned events.
    pub fn fits(&self, members: &[EventSpec]) -> bool {
        let pmus = self.host.catalog.pmu_types();
        let is_intels = |spec: &EventSpec| {
            pmus.iter().any(|(number, name)| *number == spec.attr.pmu_type && name.starts_with("uncore_"))
        };
        // Other drivers of an uncore, AMD's among them, may accept a group that is too large.
        let checks_groups = members.iter().all(|spec| !spec.is_uncore || is_intels(spec));
        checks_groups && self.is_accepted_beside(members, &[self.watchdog(), &self.pinned].concat())
    }

    fn is_accepted_beside(&self, members: &[EventSpec], others: &[EventSpec]) -> bool {
        let pmu_of = |spec| self.host.catalog.counting_pmu(spec);
        let rivals = others.iter().filter(|other| members.iter().any(|spec| pmu_of(spec) == pmu_of(other)));
        self.open(members.iter().chain(rivals).cloned().collect()).is_ok()
    }

    fn watchdog(&self) -> &[EventSpec] {
        self.watchdog.get_or_init(|| {
            let is_on = self.host.machine().sysctl("nmi_watchdog") == Some(1);
            let groups = is_on.then(|| self.host.catalog.parse("cycles").unwrap_or_default());
            let cycles = groups.into_iter().flatten().flat_map(|group| group.members);
            cycles.filter(|spec| self.can_count(spec).unwrap_or(false)).collect()
        })
    }

    fn open(&self, mut members: Vec<EventSpec>) -> Result<(), Errno> {
        self.host.catalog.lead_with_slots(&mut members).map_err(|_| Errno::INVAL)?;
        let mut descriptors: Vec<OwnedFd> = Vec::new();
        for spec in &mut members {
            let leader = descriptors.first().map(AsFd::as_fd);
            spec.attr.set(AttrFlags::DISABLED, leader.is_none());
            // These are for samples.
            spec.attr.set_precise_ip(0);
            spec.wants_precision = false;
            let cpu = spec.cpus.iter().flatten().copied().find(|_| spec.is_uncore);
            let attempt =
                Attempt { kernel: &self.host.kernel, scope: scope_of(spec), cpu, leader, verbosity: log::Level::Trace };
            descriptors.push(attempt.open_with_fallbacks(spec)?);
        }
        if let Some(leader) = descriptors.into_iter().next() {
            _ = self.held.set(leader);
        }
        Ok(())
    }
}
