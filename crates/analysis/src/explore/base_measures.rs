//! Finds what the base of a comparison has for each measure of the current recording.

use super::recording::Recording;
use crate::profile::{Measure, Profile};
use crate::query::diff::Counterparts;
use foldhash::HashSet;

/// The measures of a base.
pub(super) struct BaseMeasures<'a> {
    profile: &'a Profile,
    of_heap: Vec<Measure>,
    counterparts: Counterparts,
    /// Every name that [`Profile::choose_measure`] takes. That goes through all events for each.
    choosable: HashSet<String>,
}

impl<'a> BaseMeasures<'a> {
    pub fn new(base: &'a Recording) -> Self {
        let profile = base.profile();
        let mut choosable = HashSet::default();
        for measure in profile.measures() {
            let of_events = measure.events.iter().map(|event| &profile.metadata.event(*event).name);
            for name in of_events.chain([&measure.name]) {
                choosable.extend(name.split([':', '/']).take(1).chain([&**name]).map(str::to_owned));
            }
        }
        let of_heap = base.measures().into_iter().filter(|measure| measure.heap.is_some()).collect();
        Self { profile, of_heap, counterparts: Counterparts::new(profile), choosable }
    }

    fn alike(&self, wanted: &Measure) -> Option<&Measure> {
        self.of_heap.iter().find(|measure| measure.name == wanted.name).or_else(|| self.counterparts.of(wanted))
    }

    /// Whether [`Self::find`] gives one.
    pub fn has(&self, wanted: &Measure) -> bool {
        self.alike(wanted).is_some() || self.choosable.contains(wanted.comparable_name())
    }

    /// The one to compare `wanted` with.
    pub fn find(&self, wanted: &Measure) -> Option<Measure> {
        self.alike(wanted).cloned().or_else(|| self.profile.choose_measure(Some(wanted.comparable_name())).ok())
    }
}
