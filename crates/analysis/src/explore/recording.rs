//! All that is kept of one recording.

use crate::Analysis;
use crate::code::FULL_DETAIL;
use crate::feed::records_waits;
use crate::profile::{Measure, Profile};
use crate::samples::SampleTable;
use crate::selection::Selection;
use crate::sums::{ProfileRequest, Weight};
use crate::waits::Timelines;
use oxperf_base::{Nanos, Result};
use std::ops::Range;

/// One of the two recordings of a comparison. Pairs of figures are in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    /// The one that is looked at.
    Current,
    /// The one that it is compared with.
    Base,
}

enum Sums {
    Plain(Box<Profile>),
    WithWaits(Box<Timelines>),
}

/// A profile, and its samples and waits if those are kept.
pub struct Recording {
    /// What messages call it.
    pub name: String,
    /// Empty if it was made of a profile alone.
    pub table: SampleTable,
    sums: Sums,
    /// By event: what a selection has taken out of the profile. Empty without one.
    left_out: Vec<Weight>,
}

impl Recording {
    /// Reads it whole, in one pass, so that it may be a pipe.
    pub fn read(analysis: &Analysis) -> Result<Self> {
        let name = analysis.name();
        if records_waits(&analysis.metadata()) {
            let mut listed = Vec::new();
            let timelines = Timelines::read_and_list(analysis, Some(&mut listed))?;
            let table = SampleTable::new(&timelines.profile, vec![listed]);
            return Ok(Self { name, table, sums: Sums::WithWaits(timelines.into()), left_out: Vec::new() });
        }
        let request = ProfileRequest { stacks: true, detail: FULL_DETAIL, ..ProfileRequest::default() };
        let (profile, table) = SampleTable::collect(analysis, &request)?;
        Ok(Self { name, table, sums: Sums::Plain(profile.into()), left_out: Vec::new() })
    }

    /// For questions that do not concern times.
    pub fn of_profile(name: String, profile: Profile) -> Self {
        Self { name, table: SampleTable::default(), sums: Sums::Plain(profile.into()), left_out: Vec::new() }
    }

    /// The same, of only what a selection shows. As in `report`, the rest still counts towards the totals.
    pub fn of_selection(name: String, mut profile: Profile, selection: &Selection) -> Self {
        let all = profile.totals.clone();
        profile.retain(selection);
        let rest = |(all, kept): (&Weight, &Weight)| Weight {
            samples: all.samples - kept.samples,
            period: all.period - kept.period,
        };
        let left_out = all.iter().zip(&profile.totals).map(rest).collect();
        Self { left_out, ..Self::of_profile(name, profile) }
    }

    pub(super) fn left_out(&self, measure: &Measure) -> Weight {
        measure.events.iter().filter_map(|event| self.left_out.get(event.index()).copied()).sum()
    }

    /// Its sums and their names.
    pub fn profile(&self) -> &Profile {
        match &self.sums {
            Sums::Plain(profile) => profile,
            Sums::WithWaits(timelines) => &timelines.profile,
        }
    }

    /// `None` unless it has waits.
    pub fn timelines(&self) -> Option<&Timelines> {
        if let Sums::WithWaits(timelines) = &self.sums { Some(timelines) } else { None }
    }

    /// The clock's times for some that count from the recording's start.
    pub fn on_clock(&self, since_start: &Range<Nanos>) -> Range<Nanos> {
        self.table.span.start + since_start.start..self.table.span.start + since_start.end
    }

    /// By event: whether a measure has it.
    pub(super) fn events_of(&self, measure: &Measure) -> Vec<bool> {
        let mut is_measured = vec![false; self.profile().totals.len()];
        for event in &measure.events {
            is_measured[event.index()] = true;
        }
        is_measured
    }

    /// Sets the weight that each sum has of a measure, in a range that counts from the start.
    pub(super) fn weigh(&self, measure: &Measure, range: Option<&Range<Nanos>>, weights: &mut [Weight]) {
        let is_measured = self.events_of(measure);
        let Some(range) = range.map(|range| self.on_clock(range)) else {
            for (weight, sum) in weights.iter_mut().zip(&self.profile().sums) {
                *weight = if is_measured[sum.event.index()] { sum.weight } else { Weight::default() };
            }
            return;
        };
        weights.fill(Weight::default());
        for thread in &self.table.threads {
            for sample in self.table.samples(thread).filter(|sample| is_measured[sample.event.index()]) {
                if let Some(period) = sample.period_in(Some(&range)) {
                    weights[sample.sum.index()] += Weight { samples: 1, period };
                }
            }
        }
    }
}
