//! Histograms of the time between two events.

use std::collections::BTreeMap;

use oxperf_format::histogram::Buckets;

use super::Durations;

#[derive(Clone, Default)]
pub struct Histogram {
    pub durations: Durations,
    /// By bucket, for those that have any.
    pub counts: BTreeMap<usize, u64>,
}

impl Histogram {
    fn add(&mut self, bucket: usize, durations: &Durations) {
        self.durations.merge(durations);
        *self.counts.entry(bucket).or_default() += durations.count;
    }
}

/// What one part of a split has in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Cgroup(String),
    Comm(String),
    Process(u32),
}

#[derive(Default)]
pub struct Part {
    /// For a process.
    pub comm: String,
    pub histogram: Histogram,
}

/// The events that are in no histogram.
#[derive(Clone, Copy, Default)]
pub struct Omissions {
    pub unpaired_beginnings: u64,
    pub unpaired_ends: u64,
    /// Pairs that found no room.
    pub overflows: u64,
    /// Events that the kernel ran no program for.
    pub skipped: u64,
}

pub struct Latencies {
    pub buckets: Buckets,
    pub whole: Histogram,
    parts: BTreeMap<Group, Part>,
    pub omissions: Omissions,
}

impl Latencies {
    pub fn new(buckets: Buckets, omissions: Omissions) -> Self {
        Self { buckets, whole: Histogram::default(), parts: BTreeMap::new(), omissions }
    }

    pub fn add(&mut self, group: Option<Group>, comm: String, bucket: usize, durations: &Durations) {
        self.whole.add(bucket, durations);
        if let Some(group) = group {
            let part = self.parts.entry(group).or_insert(Part { comm, ..Part::default() });
            part.histogram.add(bucket, durations);
        }
    }

    /// Those with the most time first.
    pub fn parts(&self) -> Vec<(&Group, &Part)> {
        let mut parts: Vec<_> = self.parts.iter().collect();
        parts.sort_by_key(|(_, part)| std::cmp::Reverse(part.histogram.durations.total));
        parts
    }
}
