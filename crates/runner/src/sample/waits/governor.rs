//! Turns the costly events on and off as the budget decides.

use super::budget::{Budget, Taking, Traffic};
use super::plan::{DENSE, RARE_WAKINGS};
use foldhash::HashMap;
use oxperf_base::Nanos;
use oxperf_capture::sample::Sampler;
use oxperf_capture::wait::monotonic_time;
use oxperf_rewrite::waits::Helper;
use std::cmp::Reverse;

/// The kernel takes a filter of one page.
const MOST_LEFT_OUT: usize = 200;
/// A thread that has been woken this often during a burst is part of it.
const BUSY_WAKINGS: u64 = 4;
/// Telling the events of thousands of threads takes long. It gets at most this part of the time.
const PART_FOR_SWITCHING: u64 = 20;

/// The state of the event for rare wakings. The kernel lets it have a filter only once.
enum RareWakings {
    /// How often each thread has been woken since it was last calm, by its id in the outermost namespace.
    Unfiltered(HashMap<u32, u64>),
    Filtered,
    Refused,
}

pub(super) struct Governor {
    budget: Budget,
    rare_wakings: RareWakings,
    /// What the events have been told.
    told: Taking,
    last_drain: Nanos,
    stays_off_until: Nanos,
}

fn filter_without_busy(wakings: &HashMap<u32, u64>) -> Option<String> {
    let mut busy = Vec::from_iter(wakings.iter().filter(|(_, count)| **count >= BUSY_WAKINGS));
    busy.sort_unstable_by_key(|(id, count)| (Reverse(**count), **id));
    let terms = Vec::from_iter(busy.iter().take(MOST_LEFT_OUT).map(|(id, _)| format!("pid != {id}")));
    (!terms.is_empty()).then(|| terms.join(" && "))
}

impl Governor {
    /// The events start with the user's, if those are `on`.
    pub fn new(on: bool, sampler: &mut Sampler) -> Self {
        sampler.pause_spare(DENSE, !on);
        sampler.pause_spare(RARE_WAKINGS, true);
        Self {
            budget: Budget::default(),
            rare_wakings: RareWakings::Unfiltered(HashMap::default()),
            told: if on { Taking::All } else { Taking::Nothing },
            last_drain: monotonic_time(),
            stays_off_until: Nanos::ZERO,
        }
    }

    pub fn takes_all(&self) -> bool {
        !self.budget.is_short() && self.told == Taking::All
    }

    pub fn count_waking(&mut self, woken: u32) {
        if let RareWakings::Unfiltered(wakings) = &mut self.rare_wakings {
            *wakings.entry(woken).or_default() += 1;
        }
    }

    /// For a run that is paused or resumed.
    pub fn reset(&mut self, on: bool, sampler: &mut Sampler) {
        sampler.switch_spare(DENSE, on);
        sampler.switch_spare(RARE_WAKINGS, false);
        self.told = if on { Taking::All } else { Taking::Nothing };
    }

    /// After each drain. Says whether it has turned any event on or off.
    pub fn steer(&mut self, traffic: Traffic, is_paused: bool, sampler: &mut Sampler) -> bool {
        let now = monotonic_time();
        let elapsed = now - std::mem::replace(&mut self.last_drain, now);
        let mut taking = self.budget.decide(Traffic { elapsed, ..traffic });
        self.filter_rare_wakings(sampler);
        if is_paused || (taking == Taking::RareWakings && !matches!(self.rare_wakings, RareWakings::Filtered)) {
            taking = Taking::Nothing;
        }
        if self.told == taking || (taking == Taking::All && now < self.stays_off_until) {
            return false;
        }
        log::debug!("the stacks that are taken at switches and wakings: {taking:?}");
        // What is wanted goes on first, so that no waking falls between.
        let mut rings = [(DENSE, Taking::All), (RARE_WAKINGS, Taking::RareWakings)];
        rings.sort_by_key(|(_, served)| *served != taking);
        for (ring, served) in rings.into_iter().filter(|(_, served)| *served == taking || self.told == *served) {
            sampler.switch_spare(ring, served == taking);
        }
        self.told = taking;
        self.stays_off_until = now + Nanos((monotonic_time() - now).0.saturating_mul(PART_FOR_SWITCHING));
        true
    }

    /// The first burst with wakings says which threads are not rarely woken.
    fn filter_rare_wakings(&mut self, sampler: &mut Sampler) {
        let RareWakings::Unfiltered(wakings) = &mut self.rare_wakings else { return };
        if self.budget.is_short()
            && let Some(filter) = filter_without_busy(wakings)
        {
            self.rare_wakings = match sampler.add_filter(Helper::RareWakings.name(), filter) {
                Ok(()) => RareWakings::Filtered,
                Err(error) => {
                    log::debug!("{error}");
                    RareWakings::Refused
                }
            };
        } else if self.budget.is_short() || self.budget.is_full() {
            wakings.clear();
        }
    }
}
