//! One thread's short waits, which are stored as sums.

use super::output::{Output, Stack};
use oxperf_analysis::profile::Waiting;
use oxperf_base::Nanos;
use oxperf_format::sample::Origin;
use oxperf_format::waits::{Reason, WaitDetails};
use std::collections::BTreeMap;

/// Sampled waits stand for later ones too, while no newer have come, but not for longer than this.
const SAMPLES_LAST: Nanos = Nanos::from_millis(1000);

/// Which waits have no sample of their own. The default is none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Thresholds {
    /// All that are shorter are summed by their stacks.
    pub summed: Nanos,
    /// So are those without a stack that are shorter than this.
    pub summed_without_stack: Nanos,
    /// Those without a stack that are shorter than this share the stacks of a random sample of their like.
    pub estimated: Nanos,
}

#[derive(Clone, Copy, Default)]
struct Total {
    length: Nanos,
    count: u64,
}

impl Total {
    fn add(&mut self, length: Nanos, count: u64) {
        self.length += length;
        self.count += count;
    }
}

/// Waits of very different lengths are seldom for the same thing, and the few long ones would hardly be in a sample of
/// all. So each factor of four has an estimate of its own.
fn class_of(length: Nanos) -> u32 {
    /// All that are shorter are one class.
    const SHORTEST: u64 = 1 << 14;
    length.0.max(SHORTEST).ilog(4)
}

/// The waits of one kind and class whose stacks were not taken, and the sample of them whose stacks were.
#[derive(Default)]
struct Estimate {
    unknown: Total,
    sampled: BTreeMap<Stack, Nanos>,
    /// When `sampled` was first used. The next sample then begins a new one.
    used_at: Option<Nanos>,
}

impl Estimate {
    /// Divides what is unknown as the sample is divided, to the nanosecond.
    fn share_out(&mut self, now: Nanos, mut give: impl FnMut(Option<&Stack>, Total)) {
        if now - *self.used_at.get_or_insert(now) > SAMPLES_LAST {
            self.sampled.clear();
        }
        let mut left = std::mem::take(&mut self.unknown);
        let mut weight_left: Nanos = self.sampled.values().copied().sum();
        for (stack, weight) in &self.sampled {
            let part_of = |whole: u64| (u128::from(whole) * u128::from(weight.0) / u128::from(weight_left.0)) as u64;
            let part = Total { length: Nanos(part_of(left.length.0)), count: part_of(left.count) };
            left = Total { length: left.length - part.length, count: left.count - part.count };
            weight_left = weight_left - *weight;
            give(Some(stack), part);
        }
        give(None, left);
    }
}

#[derive(Default)]
pub(super) struct ShortWaits {
    known: BTreeMap<(Waiting, Reason, Option<Stack>), Total>,
    estimates: BTreeMap<(Waiting, u32), Estimate>,
}

impl ShortWaits {
    pub fn add(&mut self, kind: Waiting, reason: Reason, stack: Option<Stack>, length: Nanos) {
        self.known.entry((kind, reason, stack)).or_default().add(length, 1);
    }

    /// `sampled` is its stack, if it is one of the random sample.
    pub fn add_estimated(&mut self, kind: Waiting, sampled: Option<Stack>, length: Nanos) {
        let estimate = self.estimates.entry((kind, class_of(length))).or_default();
        estimate.unknown.add(length, 1);
        if let Some(stack) = sampled.filter(|_| length > Nanos::ZERO) {
            if estimate.used_at.take().is_some() {
                estimate.sampled.clear();
            }
            *estimate.sampled.entry(stack).or_default() += length;
        }
    }

    /// Writes the sums, and starts anew.
    pub fn flush(&mut self, origin: Origin, output: &mut Output) {
        let mut totals = std::mem::take(&mut self.known);
        for (&(kind, _), estimate) in &mut self.estimates {
            if estimate.unknown.count > 0 {
                estimate.share_out(origin.time, |stack, part| {
                    totals.entry((kind, Reason::Unknown, stack.cloned())).or_default().add(part.length, part.count);
                });
            }
        }
        for ((kind, reason, stack), Total { length, count }) in totals {
            let summed = u32::try_from(count.max(1)).unwrap_or(u32::MAX);
            output.wait(origin, kind, length, stack.as_ref(), WaitDetails { reason, summed, ..WaitDetails::default() });
        }
    }

    /// The marks in a stack mean nothing in the next file.
    pub fn forget_samples(&mut self) {
        self.estimates.clear();
    }
}
