//! Histograms of the time between two events.

use super::Durations;
use oxperf_base::Pid;
use oxperf_format::histogram::Buckets;
use std::collections::BTreeMap;

/// Lengths of time, by bucket and summed up.
#[derive(Clone, Default)]
pub struct Histogram {
    /// All of them.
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
    /// The path of a cgroup.
    Cgroup(String),
    /// A thread's name.
    Comm(String),
    /// A process.
    Process(Pid),
}

/// The times of one group.
#[derive(Default)]
pub struct Part {
    /// For a process.
    pub comm: String,
    /// Its times.
    pub histogram: Histogram,
}

/// The events that are in no histogram.
#[derive(Clone, Copy, Default)]
pub struct Omissions {
    /// Beginnings whose end was not seen.
    pub unpaired_beginnings: u64,
    /// Ends whose beginning was not seen.
    pub unpaired_ends: u64,
    /// Pairs that found no room.
    pub overflows: u64,
    /// Events that the kernel ran no program for.
    pub skipped: u64,
}

/// The result of `ftrace latency`.
pub struct Latencies {
    /// What the buckets stand for.
    pub buckets: Buckets,
    /// All times, whatever their group.
    pub whole: Histogram,
    parts: BTreeMap<Group, Part>,
    /// What is missing from it.
    pub omissions: Omissions,
}

impl Latencies {
    /// As yet without any times.
    pub fn new(buckets: Buckets, omissions: Omissions) -> Self {
        Self { buckets, whole: Histogram::default(), parts: BTreeMap::new(), omissions }
    }

    /// Takes in the times that fell into one bucket.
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

#[cfg(test)]
mod tests;
