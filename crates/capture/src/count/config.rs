//! What to count.

use crate::cgroup::Selector;
use crate::target::Target;
use crate::wait::Schedule;
use oxperf_events::{EventGroup, EventSpec};

/// What to count.
#[derive(Clone, Debug)]
pub struct CountConfig {
    /// The events.
    pub groups: Vec<EventGroup>,
    /// Where they count.
    pub target: Target,
    /// Whether they follow the target's children.
    pub inherits: bool,
    /// Every event is counted for each of these cgroups.
    pub cgroups: Option<Selector>,
    /// Whether they share one set of events, whose counts a BPF program divides among them.
    pub shares_counters: bool,
    /// When they count.
    pub schedule: Schedule,
    /// Whether a controller may turn single events on and off.
    pub is_controlled: bool,
}

impl CountConfig {
    /// Counts from start to end, children included.
    pub fn new(groups: Vec<EventGroup>, target: Target) -> Self {
        Self {
            groups,
            target,
            inherits: true,
            cgroups: None,
            shares_counters: false,
            schedule: Schedule::default(),
            is_controlled: false,
        }
    }

    /// The events of all groups, in order.
    pub fn specs(&self) -> impl Iterator<Item = &EventSpec> {
        self.groups.iter().flat_map(|group| &group.members)
    }
}
