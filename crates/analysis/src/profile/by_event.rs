//! Finds the sums of an event without looking at the others, since a recording can have thousands of events.

use super::{Sum, SumId};
use oxperf_format::metadata::EventIndex;
use std::ops::Range;

/// A profile's sums in the order of their events. A *place* is an index in that order.
pub(crate) struct SumsByEvent {
    /// By event, and one more: its first place.
    starts: Vec<usize>,
    /// By place. Empty where the profile has them in this order, as it has with one event.
    ids: Vec<SumId>,
}

impl SumsByEvent {
    pub(super) fn new(sums: &[Sum], event_count: usize) -> Self {
        if event_count == 1 {
            return Self { starts: vec![0, sums.len()], ids: Vec::new() };
        }
        let mut starts = vec![0; event_count + 1];
        let mut is_in_order = true;
        let mut previous = EventIndex::FIRST;
        for same in sums.chunk_by(|a, b| a.event == b.event) {
            starts[same[0].event.index() + 1] += same.len();
            is_in_order &= previous <= same[0].event;
            previous = same[0].event;
        }
        for event in 0..event_count {
            starts[event + 1] += starts[event];
        }
        let mut ids = Vec::new();
        if !is_in_order {
            ids = vec![SumId(0); sums.len()];
            let mut next_places = starts.clone();
            for (id, sum) in (0..).map(SumId).zip(sums) {
                let place = &mut next_places[sum.event.index()];
                ids[*place] = id;
                *place += 1;
            }
        }
        Self { starts, ids }
    }

    pub fn places(&self, event: EventIndex) -> Range<usize> {
        self.starts[event.index()]..self.starts[event.index() + 1]
    }

    #[inline]
    pub fn id_at(&self, place: usize) -> SumId {
        self.ids.get(place).copied().unwrap_or(SumId::at(place))
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{Recording, SampleSpec, sample};
    use oxperf_format::metadata::EventIndex;

    #[test]
    fn each_event_has_its_own_sums_in_any_order() {
        for events in [[0, 0, 1], [1, 0, 1], [1, 1, 1]] {
            let mut recording = Recording::of_program("app");
            for ((event, stack), period) in events.into_iter().zip(["main", "work", "leaf"]).zip([1, 2, 4]) {
                recording.add(SampleSpec { event, ..sample(stack, period) });
            }
            let profile = recording.profile();
            for event in [0, 1] {
                let found: u64 = profile.sums_of(&[EventIndex::at(event)]).map(|sum| sum.weight.period).sum();
                assert_eq!(found, (0..3).filter(|index| events[*index] == event).map(|index| 1 << index).sum());
            }
        }
    }
}
