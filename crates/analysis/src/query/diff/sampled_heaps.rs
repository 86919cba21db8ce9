//! What sampling alone can do to the rows of heaps that are compared.

use crate::profile::{Estimate, Measure, Profile};
use crate::sums::Weight;
use oxperf_format::heap::{HeapEvent, SamplingInterval};

/// How compared heaps were sampled.
#[derive(Clone, Copy, Debug)]
pub struct HeapSampling {
    /// What is compared.
    pub event: HeapEvent,
    /// The longest of any profile. What that may miss is no change, however closely another has looked.
    pub interval: SamplingInterval,
}

impl HeapSampling {
    pub(super) fn of(profiles: &[Profile], measures: &[Measure]) -> Option<Self> {
        let intervals = profiles.iter().filter_map(|profile| profile.metadata.heap_interval());
        Some(Self { event: measures.first()?.heap?, interval: intervals.max_by_key(|interval| interval.0)? })
    }

    /// Of a row, whose weights by the size of their blocks are known if its profile keeps those.
    pub(super) fn variance(self, own: Weight, by_size: Option<Vec<(u64, Weight)>>) -> f64 {
        let mut estimate = Estimate::new(self.event, self.interval);
        let mut by_size = by_size.unwrap_or_default();
        by_size.sort_unstable_by_key(|(size, _)| *size);
        for (size, weight) in by_size {
            estimate.add(weight.period, Some(size));
        }
        estimate.add(own.period.saturating_sub(estimate.amount), None);
        estimate.variance
    }

    /// About the least that a sample weighs.
    pub(super) fn grain(self) -> f64 {
        match self.event {
            _ if self.interval.is_exact() => 0.0,
            HeapEvent::Allocations => 1.0,
            _ => self.interval.0 as f64,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::profile::Profile;
    use crate::query::diff::{Comparison, common_measures};
    use crate::query::gate::Gate;
    use crate::query::histogram::{CodeKey, Grouping, Key};
    use crate::sums::ProfileRequest;
    use crate::testing::heap::{Heap, block};
    use oxperf_format::heap::HeapEvent::{self, AllocatedBytes, LeakedBytes};

    /// Each sample is an event, a function, its bytes, and the size of its blocks.
    fn heap(interval: u64, samples: &[(HeapEvent, &str, u64, u64)]) -> Profile {
        let mut heap = Heap::sampled_every(interval);
        for (time, (event, function, bytes, size)) in (1..).zip(samples) {
            heap.add(*event, block(function, time, *bytes, *size));
        }
        let request = ProfileRequest::default().with_margins(&heap.recording.metadata);
        Profile::collect(&heap.recording.analysis(1), &request).unwrap()
    }

    /// The bytes by which the total has grown, if that is a regression.
    fn regression(event: HeapEvent, profiles: [Profile; 2]) -> Option<u64> {
        let measures = common_measures(&profiles, &[]).unwrap().remove(event as usize);
        let grouping = Grouping { keys: vec![Key::Code(CodeKey::Symbol)], ..Grouping::default() };
        Comparison::of_each(&profiles, &[measures], &grouping, 1)[0].regressions(0.0).first().map(|found| found.amount)
    }

    #[test]
    fn noise_follows_from_the_interval_and_the_sizes_although_each_heap_has_one_sample() {
        let grown = |intervals: [u64; 2], size, after| {
            let run = |interval, bytes| heap(interval, &[(AllocatedBytes, "leaf", bytes, size)]);
            regression(AllocatedBytes, [run(intervals[0], 1_000_000), run(intervals[1], after)])
        };
        // The standard deviation of the change is about 46,000, and 3.26 of them are allowed.
        assert_eq!(grown([1000, 1000], 10, 1_140_000), None);
        assert_eq!(grown([1000, 1000], 10, 1_160_000), Some(160_000));
        assert_eq!(grown([1000, 1000], 20_000, 1_020_000), Some(20_000));
        assert_eq!(grown([1, 1], 1, 1_000_001), Some(1));
        assert_eq!(grown([1, 1000], 10, 1_140_000), None);
    }

    #[test]
    fn a_leak_where_there_was_none_is_a_regression() {
        let allocated = (AllocatedBytes, "leaf", 64, 64);
        let (tidy, leaky) = (|| heap(1, &[allocated]), || heap(1, &[allocated, (LeakedBytes, "leaf", 64, 64)]));
        assert_eq!(regression(LeakedBytes, [tidy(), leaky()]), Some(64));
        assert_eq!(regression(LeakedBytes, [leaky(), tidy()]), None);
        assert_eq!(regression(LeakedBytes, [tidy(), tidy()]), None);
    }

    #[test]
    fn a_candidate_is_judged_by_its_bytes_and_not_by_its_number_of_samples() {
        let is_judged = |function, bytes| {
            let profiles =
                [heap(1, &[(AllocatedBytes, "work", 25, 25); 40]), heap(1, &[(AllocatedBytes, function, bytes, 1)])];
            let names = ["a".into(), "b".into()];
            let measures = common_measures(&profiles, &names).unwrap();
            let gate = Gate { profiles: &profiles, measures: &measures, modules: &[], threads: 1 };
            gate.check_candidates(5.0, &names).is_ok()
        };
        assert!(is_judged("work", 1) && is_judged("leaf", 100) && !is_judged("leaf", 99));
    }
}
