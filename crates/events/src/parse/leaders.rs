//! The events of Intel's cores that the kernel takes only in a group behind another.

use crate::catalog::Catalog;
use crate::pmu::Pmu;
use crate::spec::{EventGroup, EventSpec};
use oxperf_base::Result;
use oxperf_format::attr::AttrFlags;

/// The event and the mask of a config.
const CODE: u64 = 0xffff;
const SLOTS: u64 = 0x400;
const LOADS: u64 = 0x1cd;
const LOADS_HELPER: u64 = 0x8203;

/// One of the parts that the hardware divides its slots into.
fn is_share(code: u64) -> bool {
    code & 0xf8ff == 0x8000
}

impl Catalog {
    /// The code of an event whose PMU has the event `name`.
    fn code_beside(&self, spec: &EventSpec, name: &str) -> Option<(&Pmu, u64)> {
        let pmu = self.pmu_of_type(self.counting_pmu(spec)?)?;
        (pmu.pmu_type == spec.attr.pmu_type && pmu.has_event(name)).then_some((pmu, spec.attr.config & CODE))
    }

    fn is_slots(&self, spec: &EventSpec) -> bool {
        self.code_beside(spec, "slots").is_some_and(|(_, code)| code == SLOTS)
    }

    /// Whether it is `slots` or one of its shares, which the hardware reads as one.
    pub fn is_of_slots(&self, spec: &EventSpec) -> bool {
        self.is_slots(spec) || self.needs_slots(spec)
    }

    /// Whether it is counted only in a group that `slots` leads.
    fn needs_slots(&self, spec: &EventSpec) -> bool {
        self.code_beside(spec, "slots").is_some_and(|(_, code)| is_share(code))
    }

    /// An event of the same PMU that counts where and when `follower` does.
    fn leader_for(&self, follower: &EventSpec, name: &str) -> Result<EventSpec> {
        let pmu = self.pmu_of_type(follower.attr.pmu_type).filter(|_| self.is_hybrid());
        let text = pmu.map_or(name.to_owned(), |pmu| format!("{}/{name}/", pmu.name));
        let mut leader = self.parse(&text)?.swap_remove(0).members.swap_remove(0);
        leader.attr.flags = follower.attr.flags - AttrFlags::PRECISE_IP - AttrFlags::PRECISE_IP_HIGH;
        let levels = [(AttrFlags::EXCLUDE_USER, 'u'), (AttrFlags::EXCLUDE_KERNEL, 'k')];
        if follower.has_levels {
            leader.add_to_name(
                &levels
                    .iter()
                    .filter(|(flag, _)| !follower.attr.has(*flag))
                    .map(|(_, letter)| letter)
                    .collect::<String>(),
            );
        }
        let EventSpec { has_levels, samples_group, is_weak, inherits, .. } = *follower;
        Ok(EventSpec { has_levels, samples_group, is_weak, inherits, cgroup: follower.cgroup.clone(), ..leader })
    }

    /// Puts `slots` first among some events of one group, if any needs it. It is added if it is not there.
    pub fn lead_with_slots(&self, members: &mut Vec<EventSpec>) -> Result<()> {
        let Some(share) = members.iter().find(|spec| self.needs_slots(spec)) else { return Ok(()) };
        let mut slots = match members.iter().position(|spec| self.is_slots(spec)) {
            Some(position) => members.remove(position),
            None => self.leader_for(share, "slots")?,
        };
        // Only a leader may have these.
        for member in members.iter_mut() {
            let flags = member.attr.flags & (AttrFlags::PINNED | AttrFlags::EXCLUSIVE);
            slots.attr.flags |= flags;
            member.attr.flags -= flags;
            member.is_never_sampled |= self.needs_slots(member);
        }
        members.insert(0, EventSpec { is_never_sampled: true, ..slots });
        Ok(())
    }

    /// Gives every top-down event its leader. Those that were written alone share one, and so count at the same time.
    pub fn with_slots(&self, groups: Vec<EventGroup>) -> Result<Vec<EventGroup>> {
        let is_lone =
            |group: &EventGroup| group.name.is_none() && group.members.iter().all(|spec| self.is_of_slots(spec));
        let can_join = |group: &EventGroup, spec: &EventSpec| {
            let first = group.leader();
            (first.attr.pmu_type, first.attr.flags, &first.cgroup)
                == (spec.attr.pmu_type, spec.attr.flags, &spec.cgroup)
                && group.members.iter().all(|member| member.attr.config != spec.attr.config)
        };
        let mut joined: Vec<EventGroup> = Vec::new();
        for mut group in groups {
            match joined.iter_mut().find(|other| is_lone(&group) && is_lone(other) && can_join(other, group.leader())) {
                Some(other) => other.members.append(&mut group.members),
                None => joined.push(group),
            }
        }
        for group in &mut joined {
            self.lead_with_slots(&mut group.members)?;
        }
        Ok(joined)
    }

    /// On some cores, a sampled load has the source of its data only while a second event is counted.
    pub fn add_helper_of_loads(&self, group: &mut EventGroup) -> Result<()> {
        const HELPER: &str = "mem-loads-aux";
        let position_of = |wanted| {
            group.members.iter().position(|spec| self.code_beside(spec, HELPER).is_some_and(|(_, code)| code == wanted))
        };
        match (position_of(LOADS), position_of(LOADS_HELPER)) {
            (Some(loads), None) => {
                let helper = self.leader_for(&group.members[loads], HELPER)?;
                group.members[0].attr.flags -= AttrFlags::PINNED | AttrFlags::EXCLUSIVE;
                group.members.insert(0, EventSpec { is_never_sampled: true, ..helper });
            }
            (Some(loads), Some(helper)) if loads < helper => group.members.swap(loads, helper),
            _ => {}
        }
        Ok(())
    }
}
