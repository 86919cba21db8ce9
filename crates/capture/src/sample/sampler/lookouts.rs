//! The lookouts of a sampler.

use super::Sampler;
use crate::sample::lookout::{Lookout, LookoutState};
use crate::sample::opening::Descriptor;
use oxperf_base::Cpu;
use oxperf_format::attr::{SampleType, pmu_type, software};
use std::collections::BTreeMap;
use std::sync::Arc;

impl Sampler {
    /// Whether a descriptor's samples are to wake a lookout. On a whole CPU, the lookout's own waking and waiting
    /// would be sampled by some events, and wake it again for ever.
    fn alerts(&self, descriptor: &Descriptor) -> bool {
        let attr = &self.metadata.event(descriptor.event).attr;
        let is_set_off_by_waking =
            attr.is_software(software::CONTEXT_SWITCHES) || attr.pmu_type == pmu_type::TRACEPOINT;
        attr.samples(SampleType::STACK_USER) && !(descriptor.is_of_cpu && is_set_off_by_waking)
    }

    /// One for each CPU whose samples have snapshots. They must be dropped before the sampler's probes are.
    pub fn lookouts(&self) -> Vec<Lookout> {
        let mut events = BTreeMap::<Cpu, Vec<_>>::new();
        for descriptor in self.descriptors.iter().filter(|descriptor| self.alerts(descriptor)) {
            events.entry(descriptor.cpu).or_default().push(Arc::downgrade(&descriptor.handle));
        }
        let metadata = Arc::new(self.metadata.clone());
        let lookout = |(cpu, events)| {
            let rings = self.rings.peekers_of(cpu);
            Lookout { cpu, rings, events, metadata: metadata.clone(), state: LookoutState::default() }
        };
        events.into_iter().map(lookout).filter(|lookout| !lookout.rings.is_empty()).collect()
    }
}
