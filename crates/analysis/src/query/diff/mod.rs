//! Pairs the rows of several profiles, and tells real changes from what sampling would give by chance.

mod measures;
mod renamed;
mod sampled_heaps;

pub(crate) use measures::{Counterparts, choose_common, common_measures, no_event_in_common};
pub(crate) use renamed::renamed_files;
pub use sampled_heaps::HeapSampling;

use crate::profile::{Measure, Profile};
use crate::query::histogram::{Cell, CodeKey, Grouper, Grouping, Key, Row};
use crate::sums::{Dimension, Weight};
use oxperf_format::heap::HeapEvent;
use oxperf_symbols::stable_name;
use std::collections::BTreeMap;

/// The chance that any row of two samplings of one steady workload is taken for a change.
const FALSE_ALARMS: f64 = 0.01;

/// The samples with the same cells in each profile.
pub struct ComparedRow {
    /// One for each key, without what changes between builds.
    pub cells: Vec<String>,
    /// By profile, the baseline first.
    pub weights: Vec<Weight>,
    /// By profile, for a heap: what sampling gives the periods.
    variances: Vec<f64>,
}

impl ComparedRow {
    fn empty(cells: Vec<String>, sides: usize) -> Self {
        Self { cells, weights: vec![Weight::default(); sides], variances: vec![0.0; sides] }
    }

    fn add(&mut self, side: usize, weight: Weight, variance: f64) {
        self.weights[side] += weight;
        self.variances[side] += variance;
    }
}

/// A growth that is beyond noise and beyond what the user allows.
#[derive(Debug, PartialEq)]
pub struct Regression<'a> {
    /// Those of its row; `None` for the total.
    pub cells: Option<&'a [String]>,
    /// As a percentage of the baseline's total. It is infinite where that is nothing.
    pub growth: f64,
    /// In the event's unit.
    pub amount: u64,
}

/// One measure of several profiles, row by row. The first profile is the baseline.
pub struct Comparison {
    /// Ordered by their cells.
    pub rows: Vec<ComparedRow>,
    /// By profile: the weight of all samples.
    pub totals: Vec<Weight>,
    /// The totals of the rows, which are less where a selection hides some.
    pub shown: ComparedRow,
    /// `None` unless the profiles are of heaps.
    pub heap: Option<HeapSampling>,
    /// Whether noise can be told, which takes numbers of samples, and for a heap its recording.
    pub knows_noise: bool,
}

/// Whether the numbers of samples of a measure tell how much its figures vary.
pub fn knows_noise(profile: &Profile, measure: &Measure) -> bool {
    let is_of_heap = measure.is_bytes() || measure.name == HeapEvent::Allocations.name();
    profile.metadata.table.as_ref().is_none_or(|table| table.has_samples && !is_of_heap)
}

/// A comparison that profiles are still being added to.
struct Draft<'a> {
    /// By profile.
    measures: &'a [Measure],
    heap: Option<HeapSampling>,
    by_cells: BTreeMap<Vec<String>, ComparedRow>,
    shown: ComparedRow,
}

impl<'a> Draft<'a> {
    fn new(profiles: &[Profile], measures: &'a [Measure]) -> Self {
        let shown = ComparedRow::empty(Vec::new(), measures.len());
        Self { measures, heap: HeapSampling::of(profiles, measures), by_cells: BTreeMap::new(), shown }
    }

    fn add_side(&mut self, side: usize, grouper: &Grouper, cells_of: impl Fn(&Row) -> Vec<String>) {
        let events = &self.measures[side].events;
        let mut sizes = self.heap.map(|_| grouper.weights_by(&Dimension::Weight, events)).unwrap_or_default();
        for row in grouper.rows(events) {
            let compared = self
                .by_cells
                .entry(cells_of(&row))
                .or_insert_with_key(|cells| ComparedRow::empty(cells.clone(), self.measures.len()));
            let variance = self.heap.map_or(0.0, |heap| heap.variance(row.weights.own, sizes.remove(&row.key)));
            compared.add(side, row.weights.own, variance);
            self.shown.add(side, row.weights.own, variance);
        }
    }

    fn finish(self, profiles: &[Profile]) -> Comparison {
        let sides = || profiles.iter().zip(self.measures);
        Comparison {
            totals: sides().map(|(profile, measure)| profile.total(&measure.events)).collect(),
            knows_noise: sides().all(|(profile, measure)| knows_noise(profile, measure)),
            rows: self.by_cells.into_values().collect(),
            shown: self.shown,
            heap: self.heap,
        }
    }
}

impl Comparison {
    /// One for each list of `measures`, which has the measure to take from each profile.
    pub fn of_each(profiles: &[Profile], measures: &[Vec<Measure>], grouping: &Grouping, threads: usize) -> Vec<Self> {
        // A function whose parameters have changed is still the one to compare with.
        let grouping = &Grouping { plain_names: true, ..grouping.clone() };
        let mut drafts: Vec<Draft> = measures.iter().map(|measures| Draft::new(profiles, measures)).collect();
        for (side, profile) in profiles.iter().enumerate() {
            let renamed = renamed_files(&profiles[0], profile);
            let grouper = Grouper::new(profile, grouping, threads);
            let stable_cell = |(key, cell): (&Key, &Cell)| match key {
                Key::Code(CodeKey::Dso) | Key::Comm => {
                    renamed.get(&*cell.text).map_or(&*cell.text, |old| old).to_owned()
                }
                _ => format!("{}{}", cell.prefix, stable_name(&cell.text)),
            };
            for draft in &mut drafts {
                draft.add_side(side, &grouper, |row| grouping.keys.iter().zip(&row.cells).map(stable_cell).collect());
            }
        }
        drafts.into_iter().map(|draft| draft.finish(profiles)).collect()
    }

    /// A row's percentage of one profile.
    pub fn share(&self, weights: &[Weight], side: usize) -> f64 {
        100.0 * weights[side].period as f64 / self.totals[side].period.max(1) as f64
    }

    /// Whether sampling alone explains the change from the baseline, in the event's unit or else in the share.
    ///
    /// A number of samples is taken to vary as a Poisson count does, except in a heap, whose samples are not alike. The
    /// bound on the deviation is the normal tail's, with the false alarms divided among all rows.
    pub fn is_noise(&self, row: &ComparedRow, side: usize, is_absolute: bool) -> bool {
        let mut change = 0.0;
        let mut variance = 0.0;
        for (side, sign) in [(0, -1.0), (side, 1.0)] {
            let weight = row.weights[side];
            let total = self.totals[side];
            let scale = if is_absolute { 1.0 } else { 1.0 / total.period.max(1) as f64 };
            let amount = weight.period as f64 * scale;
            let share = if is_absolute { 0.0 } else { amount };
            change += sign * amount;
            let (own_variance, typical) = match self.heap {
                Some(heap) => {
                    // A share also varies with the other rows, which are part of its total.
                    let (own, others) = (row.variances[side], self.shown.variances[side] - row.variances[side]);
                    ((own * (1.0 - share).powi(2) + others * share.powi(2)) * scale.powi(2), heap.grain() * scale)
                }
                None => (
                    amount.powi(2) / weight.samples.max(1) as f64 * (1.0 - share),
                    total.period as f64 * scale / total.samples.max(1) as f64,
                ),
            };
            // A row without samples still might have had one.
            variance += own_variance + typical.powi(2);
        }
        change.powi(2) <= variance * 2.0 * ((self.rows.len() + 1) as f64 / FALSE_ALARMS).ln()
    }

    /// The total and the rows that grew beyond noise, by more than `percent` of the baseline's total.
    pub fn regressions(&self, percent: f64) -> Vec<Regression<'_>> {
        let rows = self.rows.iter().map(|row| (Some(&row.cells[..]), row));
        let mut regressions = Vec::new();
        for (cells, row) in std::iter::once((None, &self.shown)).chain(rows) {
            let growth_in = |side: usize| {
                let amount = row.weights[side].period.saturating_sub(row.weights[0].period);
                Regression { cells, growth: 100.0 * amount as f64 / self.totals[0].period as f64, amount }
            };
            let beyond_noise = (1..row.weights.len()).filter(|side| !self.is_noise(row, *side, true));
            regressions.extend(beyond_noise.map(growth_in).find(|found| found.growth > percent));
        }
        regressions
    }
}
