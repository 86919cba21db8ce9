//! All that is kept of one recording.

use super::heap_history::{HeapHistory, notes_in};
use crate::Analysis;
use crate::code::FULL_DETAIL;
use crate::feed::records_waits;
use crate::parallel::lock;
use crate::profile::{Measure, Profile};
use crate::samples::SampleTable;
use crate::selection::Selection;
use crate::sums::{ProfileRequest, Weight};
use crate::waits::Timelines;
use oxperf_base::{Nanos, Result};
use oxperf_format::heap::HeapEvent;
use std::ops::Range;
use std::sync::Mutex;

/// A measure of a heap that is no event of it: what was allocated within a range, and is still held at its end.
pub const HELD_BYTES: &str = "held-bytes";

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
    /// For a heap whose samples are kept.
    pub(super) heap_history: Option<HeapHistory>,
    sums: Sums,
    /// By event: what a selection has taken out of the profile. Empty without one.
    left_out: Vec<Weight>,
}

impl Recording {
    /// Reads it whole, in one pass, so that it may be a pipe.
    pub fn read(analysis: &Analysis) -> Result<Self> {
        let name = analysis.name();
        let request = ProfileRequest { stacks: true, detail: FULL_DETAIL, ..ProfileRequest::default() };
        if analysis.metadata().table.is_some() {
            return Ok(Self::of_profile(name, Profile::collect(analysis, &request)?));
        }
        if records_waits(&analysis.metadata()) {
            let mut listed = Vec::new();
            let timelines = Timelines::read_and_list(analysis, Some(&mut listed))?;
            let table = SampleTable::new(&timelines.profile, vec![listed]);
            return Ok(Self {
                name,
                table,
                heap_history: None,
                sums: Sums::WithWaits(timelines.into()),
                left_out: Vec::new(),
            });
        }
        if analysis.metadata().heap_interval().is_some() {
            return Self::read_heap(analysis, &request.with_margins(&analysis.metadata()));
        }
        let (profile, table) = SampleTable::collect(analysis, &request)?;
        Ok(Self { table, ..Self::of_profile(name, profile) })
    }

    fn read_heap(analysis: &Analysis, request: &ProfileRequest) -> Result<Self> {
        analysis.keep_all_records();
        let notes = Mutex::new(Vec::new());
        let (profile, table) =
            SampleTable::collect_watching(analysis, request, |batch| lock(&notes).extend(notes_in(batch)))?;
        let heap_history = Some(HeapHistory::new(&profile, &table, std::mem::take(&mut lock(&notes))));
        Ok(Self { table, heap_history, ..Self::of_profile(analysis.name(), profile) })
    }

    /// For questions that do not concern times.
    pub fn of_profile(name: String, profile: Profile) -> Self {
        Self {
            name,
            table: SampleTable::default(),
            heap_history: None,
            sums: Sums::Plain(profile.into()),
            left_out: Vec::new(),
        }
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

    /// Those of its profile. A heap has all of them, with samples or without, and [`HELD_BYTES`] if it has times.
    pub(super) fn measures(&self) -> Vec<Measure> {
        let mut measures = self.profile().measures_even_if_empty();
        let allocated = measures.iter().find(|measure| measure.heap == Some(HeapEvent::AllocatedBytes));
        if let Some(allocated) = allocated.filter(|_| self.heap_history.is_some()) {
            measures.push(Measure { name: HELD_BYTES.to_owned(), ..allocated.clone() });
        }
        measures
    }

    /// The one with this name among those that it has as a heap.
    pub fn heap_measure(&self, name: &str) -> Option<Measure> {
        self.measures().into_iter().find(|measure| measure.heap.is_some() && measure.name == name)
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
        if let Some(heap_history) = self.heap_history.as_ref().filter(|_| measure.name == HELD_BYTES) {
            return heap_history
                .weigh_held(&range.map_or(self.table.span.clone(), |range| self.on_clock(range)), weights);
        }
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
