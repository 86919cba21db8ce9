//! Answers that come from following tracepoints in order: scheduling, lock waits, system calls and guests' exits.

pub mod kvm;
pub mod latency;
pub mod locks;
pub mod sched;
mod sched_events;
pub mod syscalls;

use crate::Analysis;
use oxperf_base::{Error, Result};
use oxperf_format::tracepoint::{Field, Format};

/// Lengths of time, in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Durations {
    pub count: u64,
    pub total: u64,
    pub shortest: u64,
    pub longest: u64,
    pub sum_of_squares: f64,
}

impl Durations {
    #[inline]
    pub fn add(&mut self, length: u64) {
        self.merge(&Self {
            count: 1,
            total: length,
            shortest: length,
            longest: length,
            sum_of_squares: (length as f64).powi(2),
        });
    }

    #[inline]
    pub fn merge(&mut self, other: &Self) {
        self.shortest =
            [&*self, other].iter().filter(|part| part.count > 0).map(|part| part.shortest).min().unwrap_or(0);
        self.longest = self.longest.max(other.longest);
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
        self.sum_of_squares += other.sum_of_squares;
    }

    pub fn mean(&self) -> f64 {
        self.total as f64 / self.count.max(1) as f64
    }

    /// The standard error of the mean, as a percentage of it.
    pub fn spread(&self) -> f64 {
        let count = self.count as f64;
        let variance = (self.sum_of_squares - count * self.mean().powi(2)).max(0.0) / (count - 1.0);
        if self.count < 2 || self.total == 0 { 0.0 } else { 100.0 * (variance / count).sqrt() / self.mean() }
    }
}

/// The tracepoints of a recording, by event.
struct Tracepoints {
    formats: Vec<Option<Format>>,
    recording: String,
}

impl Tracepoints {
    fn of(analysis: &Analysis) -> Self {
        Self { formats: analysis.metadata().tracepoint_formats(), recording: analysis.name() }
    }

    /// The first event of that name, with some of its fields.
    fn find<const N: usize>(&self, name: &str, fields: [&str; N]) -> Option<(u16, [Field; N])> {
        let is_named = |format: &&Format| name.split_once(':') == Some((&format.system, &format.name));
        let (event, format) =
            (0..).zip(&self.formats).find_map(|(event, format)| Some((event, format.as_ref().filter(is_named)?)))?;
        let fields: Vec<Field> = fields.iter().filter_map(|name| format.field(name).cloned()).collect();
        Some((event, fields.try_into().ok()?))
    }

    /// `command` is the one that records it.
    fn require<const N: usize>(&self, name: &str, fields: [&str; N], command: &str) -> Result<(u16, [Field; N])> {
        self.find(name, fields).ok_or_else(|| {
            Error::new(format!("{} has no `{name}` events", self.recording))
                .help(format!("record with `oxperf {command}`"))
        })
    }
}
