//! How exact the figures of a heap are. That follows from the sizes of the blocks, and never from numbers of samples,
//! since one sample stands for any number of blocks.

use super::{Profile, Sum};
use crate::sums::Dimension;
use oxperf_format::heap::{HeapEvent, SamplingInterval};
use oxperf_format::metadata::EventIndex;
use std::collections::BTreeMap;

/// The bytes of a usual one.
const SMALL_BLOCK: f64 = 64.0;

/// What some samples of a heap add up to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// What they weigh.
    pub event: HeapEvent,
    /// How they were sampled.
    pub interval: SamplingInterval,
    /// In bytes, or in allocations.
    pub amount: u64,
    /// What sampling gives the amount.
    pub variance: f64,
}

impl Estimate {
    /// Of no samples.
    pub fn new(event: HeapEvent, interval: SamplingInterval) -> Self {
        Self { event, interval, amount: 0, variance: 0.0 }
    }

    /// Adds blocks of one size. Where that is not known, they are taken to be as uncertain as any can be.
    pub fn add(&mut self, amount: u64, size: Option<u64>) {
        self.amount = self.amount.saturating_add(amount);
        self.variance += match size {
            _ if self.interval.is_exact() => 0.0,
            Some(size) if self.event.weighs_bytes() => self.interval.variance_of_bytes(amount, size),
            Some(size) => self.interval.variance_of_count(amount, size),
            None => amount as f64 * self.interval.0 as f64,
        };
    }

    /// How far the amount may be from the truth, 95 times in 100.
    pub fn margin(&self) -> u64 {
        // The variance comes from the samples, and knows nothing of small blocks that have none. So one more is allowed
        // for.
        let unseen = match self.interval {
            interval if interval.is_exact() => 0.0,
            interval if self.event.weighs_bytes() => interval.0 as f64,
            interval => interval.0 as f64 / SMALL_BLOCK,
        };
        SamplingInterval::margin(self.variance + unseen * unseen).round() as u64
    }
}

impl Profile {
    /// What some events weigh of a heap, if they all weigh the same.
    pub fn heap_event(&self, events: &[EventIndex]) -> Option<HeapEvent> {
        let [only] = events else { return None };
        HeapEvent::of(self.metadata.event(*only))
    }

    /// Adds up some sums of an event of a heap. It is closest for a profile that was asked
    /// [for margins](crate::sums::ProfileRequest::with_margins). `None` for other events.
    pub fn estimate(&self, events: &[EventIndex], sums: impl Iterator<Item = Sum>) -> Option<Estimate> {
        let mut estimate = Estimate::new(self.heap_event(events)?, self.metadata.heap_interval()?);
        // The division and the order of sums depend on the workers, and the rounding must not.
        let mut by_size = BTreeMap::<Option<u64>, u64>::new();
        for sum in sums {
            let amount = by_size.entry(self.number(&sum, &Dimension::Weight)).or_default();
            *amount = amount.saturating_add(sum.weight.period);
        }
        for (size, amount) in by_size {
            estimate.add(amount, size);
        }
        Some(estimate)
    }

    /// The same of all its sums.
    pub fn estimate_total(&self, events: &[EventIndex]) -> Option<Estimate> {
        self.estimate(events, self.sums_of(events).copied())
    }
}

#[cfg(test)]
mod tests {
    use crate::profile::Profile;
    use crate::testing::heap::{Heap, block};
    use crate::testing::with_stacks;
    use oxperf_format::heap::HeapEvent::{AllocatedBytes, Allocations, LeakedBytes};

    fn margins(interval: u64, size: u64) -> [u64; 2] {
        let mut heap = Heap::sampled_every(interval);
        heap.add(AllocatedBytes, block("leaf", 1, 1_000_000, size)).add(Allocations, block("leaf", 1, 10_000, size));
        let request = with_stacks().with_margins(&heap.recording.metadata);
        let profile = Profile::collect(&heap.recording.analysis(1), &request).unwrap();
        let margin =
            |name| profile.estimate_total(&profile.choose_measure(Some(name)).unwrap().events).unwrap().margin();
        [AllocatedBytes, Allocations].map(|event| margin(event.name()))
    }

    #[test]
    fn a_margin_follows_from_the_interval_and_the_sizes_of_the_blocks() {
        // A block of 99 bytes has a chance of 1 - e^-0.1, and so a variance of 9.508 times its weight squared.
        assert_eq!(margins(1000, 99), [60_167, 605]);
        // Large blocks are all seen, and beside them may be small ones that are not.
        assert_eq!(margins(1000, 1_000_000), [1960, 31]);
        assert_eq!(margins(1, 99), [0, 0]);
    }

    #[test]
    fn an_event_without_samples_is_said_to_be_empty_and_not_unknown() {
        let profile = Heap::sampled_every(1).allocate("leaf", 1, 8).recording.profile();
        let cause = |name| profile.choose_measure(Some(name)).unwrap_err().diagnostic().cause.clone();
        assert_eq!(cause(LeakedBytes.name()), "no leak was sampled, so `leaked-bytes` has nothing to show");
        assert_eq!(cause("leaks"), "the recording has no samples of `leaks`");
    }
}
