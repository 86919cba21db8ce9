//! A task on a hybrid processor spends only a part of its time on each kind of core.
//!
//! The kernel reports the rest as if the event had waited for a counter, and scaling would then stretch each part to
//! the whole run. So an event's enabled time is cut to the time on its kind of core, and only real waiting is scaled
//! for.

use super::layout::CounterLayout;
use oxperf_events::{Catalog, EventSpec, Pmu};
use oxperf_format::attr::{Attr, AttrFlags, pmu_type, software};
use oxperf_format::stat::{Count, Slot};
use rustix::process::{Resource, getrlimit};

/// Beyond this, or a quarter of the descriptors that we may have, the time on each kind is estimated instead.
const MOST_CLOCKS: usize = 4096;
/// In nanoseconds. Counters are not read at the same instant, so less than this is no waiting.
const JITTER: u64 = 50_000;

/// How far clocks and counters may disagree, as a share of the time.
const TOLERANCE: f64 = 0.05;

/// Corrects the times of one run's counts.
pub(super) struct KindTiming {
    /// How many kinds of core there are.
    kinds: usize,
    /// By event, the clocks included: an index into the kinds.
    kind_of_event: Vec<Option<usize>>,
    first_clock: usize,
    /// Those of the place that is being read.
    counts: Vec<(Slot, Count)>,
}

/// Runs whenever its task is on one CPU, and needs no counter.
fn clocks_of(pmu: &Pmu) -> impl Iterator<Item = EventSpec> {
    pmu.cpus.iter().flatten().map(|cpu| {
        let attr = Attr { flags: AttrFlags::USER_ONLY, ..Attr::new(pmu_type::SOFTWARE, software::DUMMY) };
        EventSpec { cpus: Some(vec![*cpu]), has_levels: true, ..EventSpec::new("", attr) }
    })
}

impl KindTiming {
    /// `None` where no time needs correcting. Adds clocks to the layout, unless they would be too many.
    pub fn plan(layout: &mut CounterLayout, catalog: &Catalog) -> Option<Self> {
        if layout.is_cpu_target || layout.events.iter().all(|spec| spec.core_kind.is_none()) {
            return None;
        }
        let index_of = |spec: &EventSpec| catalog.core_pmus().position(|pmu| Some(pmu.pmu_type) == spec.core_kind);
        let mut kind_of_event: Vec<_> = layout.events.iter().map(index_of).collect();
        let first_clock = layout.events.len();
        let most_clocks =
            getrlimit(Resource::Nofile).current.map_or(MOST_CLOCKS, |limit| MOST_CLOCKS.min(limit as usize / 4));
        if layout.places.len() * catalog.core_pmus().flat_map(clocks_of).count() <= most_clocks {
            for (kind, pmu) in catalog.core_pmus().enumerate() {
                for clock in clocks_of(pmu) {
                    layout.add_clock(clock);
                    kind_of_event.push(Some(kind));
                }
            }
        }
        Some(Self { kinds: catalog.core_pmus().count(), kind_of_event, first_clock, counts: Vec::new() })
    }

    /// Takes a count. Those of one place come together, and are passed on when the next place starts.
    pub fn take(&mut self, slot: Slot, count: Count, each: &mut dyn FnMut(Slot, Count)) {
        if self.counts.last().is_some_and(|(last, _)| last.place != slot.place) {
            self.flush(each);
        }
        self.counts.push((slot, count));
    }

    /// Passes on what it has taken, but for the clocks.
    pub fn flush(&mut self, each: &mut dyn FnMut(Slot, Count)) {
        let shares = self.shares();
        for (slot, mut count) in self.counts.drain(..).filter(|(slot, _)| slot.event < self.first_clock) {
            if let Some(kind) = self.kind_of_event[slot.event] {
                let present = (count.enabled as f64 * shares[kind]) as u64;
                let has_waited = present.saturating_sub(count.running) > JITTER.max(present / 1000);
                count.enabled = if has_waited { present } else { count.running };
            }
            each(slot, count);
        }
    }

    /// Of the time, by kind.
    fn shares(&self) -> Vec<f64> {
        let mut clock_times = vec![0.0; self.kinds];
        // A kind had at least the share of its busiest event.
        let mut least = vec![0.0_f64; self.kinds];
        let mut longest = 0;
        for (slot, count) in self.counts.iter().filter(|(_, count)| count.enabled > 0) {
            match self.kind_of_event[slot.event] {
                Some(kind) if slot.event >= self.first_clock => clock_times[kind] += count.running as f64,
                Some(kind) => {
                    least[kind] = least[kind].max(count.running as f64 / count.enabled as f64);
                    longest = longest.max(count.enabled);
                }
                None => {}
            }
        }
        // Clocks that were on for another time than the counters, as under `--control`, say nothing of them.
        let are_in_step = (clock_times.iter().sum::<f64>() / longest as f64 - 1.0).abs() < TOLERANCE;
        let is_possible =
            |shares: &Vec<f64>| shares.iter().zip(&least).all(|(share, least)| share + TOLERANCE >= *least);
        if let Some(measured) = as_shares(&clock_times).filter(|shares| are_in_step && is_possible(shares)) {
            return measured;
        }
        let has_events = |kind| {
            self.counts
                .iter()
                .any(|(slot, _)| slot.event < self.first_clock && self.kind_of_event[slot.event] == Some(kind))
        };
        if !(0..self.kinds).all(has_events) {
            return least;
        }
        // This takes it that each kind's busiest event waited alike. Where none ran, any kind may have waited.
        as_shares(&least).unwrap_or(vec![1.0; self.kinds])
    }
}

fn as_shares(parts: &[f64]) -> Option<Vec<f64>> {
    let whole: f64 = parts.iter().sum();
    (whole > 0.0).then(|| parts.iter().map(|part| part / whole).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: u64 = 1_000_000;

    /// For an event on each of two kinds and then a clock on each, all meant to run for 100 ms. In milliseconds.
    fn enabled_times(running: &[u64]) -> Vec<u64> {
        let kind_of_event = [0, 1, 0, 1].map(Some).into();
        let mut timing = KindTiming { kinds: 2, kind_of_event, first_clock: 2, counts: Vec::new() };
        let mut times = Vec::new();
        let mut note = |_, count: Count| times.push((count.enabled + MILLISECOND / 2) / MILLISECOND);
        for (event, running) in running.iter().enumerate() {
            let count = Count { value: 1, enabled: 100 * MILLISECOND, running: running * MILLISECOND };
            timing.take(Slot { place: 0, cgroup: 0, event }, count, &mut note);
        }
        timing.flush(&mut note);
        times
    }

    #[test]
    fn clocks_tell_waiting_from_being_elsewhere() {
        assert_eq!(enabled_times(&[70, 10, 70, 30]), [70, 30]);
        assert_eq!(enabled_times(&[0, 30, 70, 30]), [70, 30]);
        assert_eq!(enabled_times(&[100, 0, 100, 0]), [100, 0]);
    }

    #[test]
    fn without_clocks_that_agree_with_them_the_counters_decide() {
        assert_eq!(enabled_times(&[70, 30]), [70, 30]);
        assert_eq!(enabled_times(&[30, 10]), [75, 25]);
        assert_eq!(enabled_times(&[50, 50, 100, 0]), [50, 50]);
        assert_eq!(enabled_times(&[30, 10, 20, 20]), [75, 25]);
        assert_eq!(enabled_times(&[40]), [40]);
    }
}
