//! Sums what is allocated and freed within a short time, so that a recording grows with stacks rather than with blocks.

use super::stacks::Stack;
use foldhash::HashMap;
use oxperf_base::{Nanos, Pid, Tid};
use oxperf_format::heap::{HeapEvent, HeapEvents, HeapNote, HeapSample, Release};
use oxperf_format::record::misc;
use oxperf_format::sample::Origin;
use oxperf_format::sideband::Sideband;
use std::collections::BTreeMap;

/// Some bytes of a lot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub lot: Nanos,
    pub bytes: u64,
}

/// What the blocks of one lot have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Kinship {
    pub pid: Pid,
    pub tid: Tid,
    pub stack: Stack,
    /// How exact a sum is depends on the sizes in it, so they are within a factor of two.
    pub size_class: Option<u32>,
}

/// What some picked blocks stand for.
#[derive(Clone, Copy, Default)]
pub struct Estimate {
    pub bytes: u64,
    pub blocks: f64,
}

impl Estimate {
    pub fn add(&mut self, other: Self) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.blocks += other.blocks;
    }

    pub fn mean_size(self) -> u64 {
        (self.bytes as f64 / self.blocks).round() as u64
    }
}

pub fn origin_in(pid: Pid, time: Nanos) -> Origin {
    Origin { pid, tid: pid.main_thread(), time, ..Origin::default() }
}

pub fn append_note(note: &HeapNote, origin: Origin, events: &HeapEvents, out: &mut Vec<u8>) {
    Sideband::Heap { contents: &note.to_bytes() }.append(misc::USER, &events.attr, Origin { id: 0, ..origin }, out);
}

/// Rounds up as often as the fraction says, so that sums stay unbiased. The digits of a time are as good as dice.
fn round_by_chance(number: f64, time: Nanos) -> u64 {
    let dice = time.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> u32::BITS;
    (number + dice as f64 / (1u64 << u32::BITS) as f64) as u64
}

/// All that is not written yet.
#[derive(Default)]
pub struct Slice {
    /// The time of its first message.
    pub start: Option<Nanos>,
    /// The records that describe the frames of languages in its stacks.
    pub marks: Vec<u8>,
    lots: HashMap<Kinship, (Nanos, Estimate)>,
    /// The bytes of each lot, for every process that has allocated or freed.
    releases: BTreeMap<Pid, HashMap<Nanos, u64>>,
}

impl Slice {
    /// Gives the time of the lot, which is that of its first block.
    pub fn allocate(&mut self, kinship: Kinship, estimate: Estimate, time: Nanos) -> Nanos {
        self.start.get_or_insert(time);
        self.releases.entry(kinship.pid).or_default();
        let (lot, sum) = self.lots.entry(kinship).or_insert((time, Estimate::default()));
        sum.add(estimate);
        *lot
    }

    pub fn release(&mut self, pid: Pid, share: Share, time: Nanos) {
        self.start.get_or_insert(time);
        let bytes = self.releases.entry(pid).or_default().entry(share.lot).or_default();
        *bytes = bytes.saturating_add(share.bytes);
    }

    /// Writes it, and starts the next. Gives the processes that it was about.
    pub fn end(&mut self, time: Nanos, events: &HeapEvents, out: &mut Vec<u8>) -> Vec<Pid> {
        let Self { mut marks, lots, releases, .. } = std::mem::take(self);
        out.append(&mut marks);
        let mut lots = Vec::from_iter(lots);
        lots.sort_unstable_by_key(|(_, (time, _))| *time);
        for (Kinship { pid, tid, stack, .. }, (time, sum)) in lots {
            let origin = Origin { pid, tid, time, ..Origin::default() };
            let sample = HeapSample { origin, period: sum.bytes, size: sum.mean_size(), callchain: &stack.0 };
            events.append(HeapEvent::AllocatedBytes, sample, out);
            events.append(
                HeapEvent::Allocations,
                HeapSample { period: round_by_chance(sum.blocks, time), ..sample },
                out,
            );
        }
        for (pid, by_lot) in &releases {
            let mut all: Vec<Release> =
                by_lot.iter().map(|(lot, bytes)| Release { lot: *lot, bytes: *bytes }).collect();
            all.sort_unstable_by_key(|release| release.lot);
            loop {
                let releases = all.drain(..all.len().min(HeapNote::MOST_RELEASES)).collect();
                let ends_slice = all.is_empty();
                append_note(&HeapNote::Released { releases, ends_slice }, origin_in(*pid, time), events, out);
                if ends_slice {
                    break;
                }
            }
        }
        releases.into_keys().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_keeps_a_sum_of_fractions_and_leaves_whole_numbers() {
        let sum = |number| (0..10_000).map(|time| round_by_chance(number, Nanos(1000 * time))).sum::<u64>();
        assert_eq!(sum(1.0), 10_000);
        assert!(sum(1.3).abs_diff(13_000) < 100, "{}", sum(1.3));
    }
}
