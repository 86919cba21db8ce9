//! Turns the events of a sampler on and off.

use super::{Sampler, specs_of};
use crate::sample::attributes::is_tracker;
use crate::target::Target;
use oxperf_base::Pid;
use oxperf_events::EventSpec;
use oxperf_format::attr::AttrFlags;
use oxperf_format::metadata::EventIndex;

impl Sampler {
    /// Says whether any chosen event leads a group.
    pub(super) fn switch_where(&mut self, on: bool, is_chosen: impl Fn(&EventSpec) -> bool) -> bool {
        let chosen: Vec<bool> = specs_of(&self.groups).map(is_chosen).collect();
        let events: Vec<EventIndex> = (0..chosen.len()).filter(|event| chosen[*event]).map(EventIndex::at).collect();
        for event in &events {
            self.switches[event.index()] = Some(on);
        }
        // A filter runs only while its event is there to take what it passes.
        if on {
            self.send_switches(&chosen);
        }
        for event in events {
            self.filters.switch(event, on);
        }
        if !on {
            self.send_switches(&chosen);
        }
        self.descriptors.iter().any(|descriptor| descriptor.is_leader && chosen[descriptor.event.index()])
    }

    fn send_switches(&self, chosen: &[bool]) {
        for leader in self.descriptors.iter().filter(|descriptor| descriptor.is_leader) {
            let event = leader.event.index();
            if let (true, Some(on)) = (chosen[event], self.switches[event]) {
                self.kernel.switch(&leader.handle, on);
            }
        }
    }

    /// Tells inherited events again what they were last told.
    pub fn repeat_switches(&self) {
        self.send_switches(&specs_of(&self.groups).map(|spec| spec.attr.has(AttrFlags::INHERIT)).collect::<Vec<_>>());
    }

    /// Turns on or off the group that an event leads, or all groups. Processes stay tracked, so that code that is
    /// mapped meanwhile keeps its names. Says whether there is such an event.
    pub fn switch(&mut self, on: bool, event: Option<&str>) -> bool {
        let services = self.scopes.services.clone();
        let is_chosen = |name: &str| event.map_or(!services.of(name).stands_by, |event| event == name);
        self.switch_where(on, |spec| !is_tracker(spec) && is_chosen(&spec.name))
    }

    /// Enables what the workload's start will not, and appends the records of all that exists already.
    pub fn start(&mut self, is_enabled: bool, workload: Option<Pid>, out: &mut Vec<u8>) {
        let services = self.scopes.services.clone();
        let starts_now =
            |spec: &EventSpec| !spec.attr.has(AttrFlags::ENABLE_ON_EXEC) && !services.of(&spec.name).stands_by;
        let is_cpus = self.scopes.target.is_cpus();
        // Tracking starts before we look, so that nothing falls between. On whole CPUs sampling starts after, since
        // nothing drains the rings while we look.
        self.switch_where(true, |spec| starts_now(spec) && (is_tracker(spec) || (is_enabled && !is_cpus)));
        if let Some(processes) = &mut self.seen.processes {
            // Descendants that were born since the events were opened have inherited them unseen.
            for pid in self.scopes.target.named_processes(&self.machine) {
                processes.add(pid);
            }
        }
        self.describe_existing(out);
        if let (Target::Workload, Some(pid)) = (&self.scopes.target, workload) {
            if let Some(processes) = &mut self.seen.processes {
                processes.add(pid);
            }
            self.synthesizer(out).held_workload(pid);
        }
        self.switch_where(true, |spec| starts_now(spec) && is_enabled && is_cpus);
    }

    /// Turns everything off. The rings still hold their last records.
    pub fn stop(&mut self) {
        self.switch_where(false, |_| true);
    }
}
