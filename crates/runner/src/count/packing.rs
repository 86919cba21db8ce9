//! Packs the hardware events of metrics into groups. The kernel says what fits, since only it knows all constraints.

use super::config::Grouping;
use oxperf_base::Result;
use oxperf_capture::open::Trials;
use oxperf_events::{Catalog, EventGroup, EventSpec};
use std::cmp::Reverse;

/// Whether two events count the same, whatever they are called.
pub(super) fn is_same(a: &EventSpec, b: &EventSpec) -> bool {
    a.attr == b.attr && a.cgroup == b.cgroup && a.filters == b.filters
}

pub(super) fn contains(events: &[EventSpec], wanted: &EventSpec) -> bool {
    events.iter().any(|spec| is_same(spec, wanted))
}

/// Events of one PMU that are to count at the same time.
#[derive(Clone)]
pub(super) struct Bundle {
    pub pmu_type: u32,
    pub events: Vec<EventSpec>,
}

impl Bundle {
    /// One for each PMU that counts any of some events.
    pub fn by_pmu<'a>(events: impl Iterator<Item = &'a EventSpec>, catalog: &Catalog) -> Vec<Self> {
        let mut bundles: Vec<Self> = Vec::new();
        for spec in events {
            let Some(pmu_type) = catalog.counting_pmu(spec) else { continue };
            match bundles.iter_mut().find(|bundle| bundle.pmu_type == pmu_type) {
                Some(bundle) if contains(&bundle.events, spec) => {}
                Some(bundle) => bundle.events.push(spec.clone()),
                None => bundles.push(Self { pmu_type, events: vec![spec.clone()] }),
            }
        }
        bundles
    }

    /// Each event by itself, but for those that the hardware reads as one.
    pub fn pieces(self, catalog: &Catalog) -> Vec<Self> {
        let Self { pmu_type, events } = self;
        let (shares, others): (Vec<_>, Vec<_>) = events.into_iter().partition(|spec| catalog.is_of_slots(spec));
        let lists =
            [shares].into_iter().filter(|shares| !shares.is_empty()).chain(others.into_iter().map(|spec| vec![spec]));
        lists.map(|events| Self { pmu_type, events }).collect()
    }

    fn lacking_in<'a>(&'a self, group: &'a Self) -> impl Iterator<Item = &'a EventSpec> {
        self.events.iter().filter(|spec| !contains(&group.events, spec))
    }
}

/// Gives groups that hold each bundle whole. Each must fit by itself.
pub(super) fn pack(mut bundles: Vec<Bundle>, grouping: Grouping, catalog: &Catalog, trials: &Trials) -> Vec<Bundle> {
    // Small ones fill the gaps that large ones leave.
    bundles.sort_by_key(|bundle| Reverse(bundle.events.len()));
    let mut groups: Vec<Bundle> = Vec::new();
    for bundle in bundles {
        let reads_slots = |bundle: &Bundle| bundle.events.iter().any(|spec| catalog.is_of_slots(spec));
        let may_join = |group: &Bundle| {
            grouping == Grouping::Packed || (grouping == Grouping::Apart && reads_slots(group) && reads_slots(&bundle))
        };
        let mut candidates: Vec<&mut Bundle> =
            groups.iter_mut().filter(|group| group.pmu_type == bundle.pmu_type).collect();
        candidates.sort_by_cached_key(|group| bundle.lacking_in(group).count());
        let joined = candidates.into_iter().find_map(|group| {
            let both: Vec<EventSpec> = group.events.iter().chain(bundle.lacking_in(group)).cloned().collect();
            (both.len() == group.events.len() || (may_join(group) && trials.fits(&both))).then_some((group, both))
        });
        match joined {
            Some((group, both)) => group.events = both,
            None => groups.push(bundle),
        }
    }
    groups
}

/// Where all events of a PMU fit at once, they count at the same time without being one group. In small groups they
/// also go on counting if another program holds a counter.
pub(super) fn loosen(groups: Vec<Bundle>, bundles: &[Bundle]) -> Vec<Bundle> {
    let is_only = |group: &Bundle| groups.iter().filter(|other| other.pmu_type == group.pmu_type).count() == 1;
    let mut loose: Vec<Bundle> = groups.iter().filter(|group| !is_only(group)).cloned().collect();
    let (several, lone): (Vec<_>, Vec<_>) = bundles.iter().partition(|bundle| bundle.events.len() > 1);
    for Bundle { pmu_type, events } in several.into_iter().chain(lone) {
        let is_new = |spec: &&EventSpec| !loose.iter().any(|group| contains(&group.events, spec));
        let events: Vec<EventSpec> = events.iter().filter(is_new).cloned().collect();
        loose.extend((!events.is_empty()).then_some(Bundle { pmu_type: *pmu_type, events }));
    }
    loose
}

pub(super) fn weak_group(Bundle { events: mut members, .. }: Bundle, catalog: &Catalog) -> Result<EventGroup> {
    catalog.lead_with_slots(&mut members)?;
    if members.len() == 1 {
        return Ok(EventGroup { name: None, members });
    }
    for member in &mut members {
        member.is_weak = true;
    }
    log::debug!(
        "metrics get a weak group of {}",
        members.iter().map(|spec| &*spec.name).collect::<Vec<_>>().join(", ")
    );
    Ok(EventGroup { name: Some(String::new()), members })
}
