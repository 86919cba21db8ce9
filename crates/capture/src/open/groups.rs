//! Settles the attributes of a run's events by trying them, group by group. Counting and sampling share this, and
//! differ only in their [`Policy`].

use super::fallback::Attempt;
use crate::host::Kernel;
use crate::sys::EventScope;
use oxperf_base::{Cpu, Result};
use oxperf_events::EventSpec;
use oxperf_format::attr::pmu_type;
use rustix::io::Errno;
use std::os::fd::{AsFd, OwnedFd};

/// Where a group is tried. Tasks are stood in for by the calling thread, since they may exit.
#[derive(Clone, Copy)]
pub(crate) struct TrialSite {
    pub is_of_tasks: bool,
    pub cpu: Option<Cpu>,
}

/// An event's place in the group that is being tried.
#[derive(Clone, Copy)]
pub(crate) struct Membership {
    /// Whether none before it was taken.
    pub is_leader: bool,
    pub is_alone: bool,
    pub site: TrialSite,
}

impl Membership {
    pub fn scope(self) -> EventScope<'static> {
        if self.site.is_of_tasks { EventScope::CallingThread } else { EventScope::AllTasks }
    }
}

/// What to do about an event that the kernel has refused in every form.
pub(crate) enum Remedy {
    /// The policy has made another event of it.
    TryAgain,
    LeaveOut,
}

/// What a kind of run wants of its events. Groups are indices into the events, the leader first.
pub(crate) trait Policy {
    /// `None` leaves out a group that counts nowhere.
    fn site(&mut self, events: &[EventSpec], group: &[usize]) -> Option<TrialSite>;

    /// The folder of the cgroup that an event is to be tried in.
    fn cgroup_of(&self, _spec: &EventSpec) -> Option<&OwnedFd> {
        None
    }

    /// Sets what depends on an event's place, before it is tried there.
    fn prepare(&self, _spec: &mut EventSpec, _membership: Membership) {}

    /// A weak group does not fit with this member in it, and becomes the smaller groups that this gives.
    fn break_up(&mut self, events: &mut [EventSpec], group: &[usize], member: usize) -> Vec<Vec<usize>>;

    /// An error ends the run.
    fn remedy(&mut self, spec: &mut EventSpec, membership: Membership, error: Errno) -> Result<Remedy>;
}

/// As many as `stat` counts by default.
const MOST_HELD: usize = 4;

pub(crate) struct Settled {
    /// As the kernel has taken them.
    pub groups: Vec<Vec<usize>>,
    /// The events that it has not.
    pub left_out: Vec<usize>,
    /// To be held until the real events are open. Opening a machine's first event takes milliseconds, and so would
    /// opening the next if all were closed. The kernel also patches itself for the first and the last software event of
    /// each kind. Only those are held, since they keep no counter from the real ones.
    pub held: Vec<OwnedFd>,
}

enum Outcome {
    Opened(OwnedFd),
    LeftOut,
    DoesNotFit,
}

pub(crate) fn settle(
    kernel: &Kernel,
    events: &mut [EventSpec],
    mut pending: Vec<Vec<usize>>,
    policy: &mut dyn Policy,
) -> Result<Settled> {
    let mut settled = Settled { groups: Vec::new(), left_out: Vec::new(), held: Vec::new() };
    pending.reverse();
    'groups: while let Some(group) = pending.pop() {
        let Some(site) = policy.site(events, &group) else { continue };
        let mut taken = Vec::new();
        let mut left_out = Vec::new();
        let mut descriptors: Vec<OwnedFd> = Vec::new();
        for &event in &group {
            let membership = Membership { is_leader: taken.is_empty(), is_alone: group.len() == 1, site };
            match try_member(kernel, &mut events[event], membership, descriptors.first(), policy)? {
                Outcome::Opened(descriptor) => {
                    taken.push(event);
                    descriptors.push(descriptor);
                }
                Outcome::LeftOut => left_out.push(event),
                Outcome::DoesNotFit => {
                    pending.extend(policy.break_up(events, &group, event).into_iter().rev());
                    continue 'groups;
                }
            }
        }
        settled.left_out.append(&mut left_out);
        let Some(&leader) = taken.first() else { continue };
        if settled.held.len() < MOST_HELD && events[leader].attr.pmu_type == pmu_type::SOFTWARE {
            settled.held.extend(descriptors.into_iter().next());
        }
        settled.groups.push(taken);
    }
    Ok(settled)
}

fn try_member(
    kernel: &Kernel,
    spec: &mut EventSpec,
    membership: Membership,
    leader: Option<&OwnedFd>,
    policy: &mut dyn Policy,
) -> Result<Outcome> {
    policy.prepare(spec, membership);
    loop {
        let scope = policy.cgroup_of(spec).map_or(membership.scope(), |folder| EventScope::Cgroup(folder.as_fd()));
        let leader = leader.map(AsFd::as_fd);
        let attempt = Attempt { kernel, scope, cpu: membership.site.cpu, leader, verbosity: log::Level::Debug };
        let error = match attempt.open_with_fallbacks(spec) {
            Ok(descriptor) => return Ok(Outcome::Opened(descriptor)),
            Err(Errno::INVAL | Errno::BADF) if spec.is_weak && !membership.is_leader => return Ok(Outcome::DoesNotFit),
            Err(error) => error,
        };
        match policy.remedy(spec, membership, error)? {
            Remedy::TryAgain => {}
            Remedy::LeaveOut => return Ok(Outcome::LeftOut),
        }
    }
}
