//! A task on a hybrid processor spends only a part of its time on each kind of core.
//!
//! The kernel reports the rest as if the event had waited for a counter, and scaling would then stretch each part to the
//! whole run. So an event's enabled time is cut to the time on its kind of core, and only real waiting is scaled for.

use super::layout::CounterLayout;
use oxperf_events::{Catalog, EventSpec, Pmu};
use oxperf_format::attr::{Attr, AttrFlags, pmu_type, software};
use oxperf_format::stat::{Count, Slot};
use rustix::process::{Resource, getrlimit};

/// Beyond this, or a quarter of the descriptors that we may have, the time on each kind is estimated instead.
const MOST_CLOCKS: usize = 4096;
/// In nanoseconds. Counters are not read at the same instant, so less than this is no waiting.
const JITTER: u64 = 50_000;

/// Corrects the times of one run's counts.
pub(super) struct KindTiming {
    /// The types of the cores' PMUs.
    kinds: Vec<u32>,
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
        let kinds: Vec<u32> = catalog.core_pmus().map(|pmu| pmu.pmu_type).collect();
        let index_of = |spec: &EventSpec| kinds.iter().position(|kind| Some(*kind) == spec.core_kind);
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
        Some(Self { kinds, kind_of_event, first_clock, counts: Vec::new() })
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
        let mut by_clocks = vec![0.0; self.kinds.len()];
        let mut by_counters = vec![0.0_f64; self.kinds.len()];
        for (slot, count) in self.counts.iter().filter(|(_, count)| count.enabled > 0) {
            match self.kind_of_event[slot.event] {
                Some(kind) if slot.event >= self.first_clock => by_clocks[kind] += count.running as f64,
                Some(kind) => by_counters[kind] = by_counters[kind].max(count.running as f64 / count.enabled as f64),
                None => {}
            }
        }
        let as_shares = |parts: &[f64]| {
            let whole: f64 = parts.iter().sum();
            (whole > 0.0).then(|| parts.iter().map(|part| part / whole).collect())
        };
        // The estimate takes it that each kind's busiest event waited alike. Where none ran, any kind may have waited.
        let has_events = |kind| self.counts.iter().any(|(slot, _)| self.kind_of_event[slot.event] == Some(kind));
        let estimate = || {
            (0..self.kinds.len())
                .all(has_events)
                .then(|| as_shares(&by_counters).unwrap_or(vec![1.0; self.kinds.len()]))
        };
        as_shares(&by_clocks).or_else(estimate).unwrap_or(by_counters)
    }
}
