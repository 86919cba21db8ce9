//! Steers the events that serve the recorder.

use super::Sampler;
use crate::sample::config::SpareRing;
use foldhash::HashMap;
use oxperf_base::{Cpu, Result, Tid};
use oxperf_format::metadata::EventIndex;

impl Sampler {
    /// Turns the events of some rings on or off. The rings are paused with them, since older kernels give a thread's
    /// wakings to its events even while those are off.
    pub fn switch_spare(&mut self, ring: SpareRing, on: bool) {
        let services = self.scopes.services.clone();
        self.rings.pause(ring, !on);
        self.switch_where(on, |spec| services.of(&spec.name).ring == Some(ring));
    }

    /// Only the rings, and not their events.
    pub fn pause_spare(&self, ring: SpareRing, is_paused: bool) {
        self.rings.pause(ring, is_paused);
    }

    /// Gives a tracepoint that has none a filter in ftrace's language. It holds for the events that inherit from it
    /// too.
    pub fn add_filter(&mut self, name: &str, filter: String) -> Result<()> {
        let mut specs = self.groups.iter_mut().flat_map(|group| &mut group.members).enumerate();
        let Some((event, spec)) = specs.find(|(_, spec)| spec.name == name) else { return Ok(()) };
        spec.filters = vec![filter];
        for descriptor in self.descriptors.iter().filter(|descriptor| descriptor.event == EventIndex::at(event)) {
            self.kernel.set_ftrace_filter(spec, &descriptor.handle)?;
        }
        Ok(())
    }

    /// The CPU of the records with each id.
    pub fn cpus_by_id(&self) -> HashMap<u64, Cpu> {
        let of_cpus = self.cpu_events.iter().map(|((_, cpu), event)| (event.id, *cpu));
        self.descriptors.iter().map(|descriptor| (descriptor.id, descriptor.cpu)).chain(of_cpus).collect()
    }

    /// The threads of a target that was running before us.
    pub fn attached_threads(&self) -> Vec<Tid> {
        if self.scopes.target.is_running_tasks() { self.scopes.target.threads(&self.machine, None) } else { Vec::new() }
    }
}
