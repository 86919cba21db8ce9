//! Pairs the rows of several profiles, and tells real changes from what sampling would give by chance.

mod sampled_heaps;

pub use sampled_heaps::HeapSampling;

use crate::profile::{Measure, Profile, events_called};
use crate::query::histogram::{CodeKey, Grouper, Grouping, Key};
use crate::sums::{Dimension, Weight};
use oxperf_base::{Error, Result};
use oxperf_format::heap::HeapEvent;
use std::collections::{BTreeMap, BTreeSet};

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

/// Without what a compiler adds to the name of a function that it has copied or renamed, which changes between builds.
pub(crate) fn stable_name(name: &str) -> &str {
    [".llvm.", ".isra.", ".constprop.", ".part.", ".lto_priv."]
        .iter()
        .filter_map(|mark| name.find(mark))
        .min()
        .map_or(name, |end| &name[..end])
}

fn functions_by_file(profile: &Profile) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut files = BTreeMap::<&str, BTreeSet<&str>>::new();
    for function in profile.functions.iter().filter(|function| !function.is_inlined) {
        files.entry(&function.site.module.name).or_default().extend(function.name.as_deref().map(stable_name));
    }
    files
}

/// For each file that the baseline lacks: the baseline's file that has gone, and had mostly the same functions.
pub(crate) fn renamed_files<'a>(baseline: &'a Profile, other: &'a Profile) -> BTreeMap<&'a str, &'a str> {
    let (old, new) = (functions_by_file(baseline), functions_by_file(other));
    let old_name = |functions: &BTreeSet<&str>| {
        let gone = old.iter().filter(|(name, _)| !new.contains_key(*name));
        let shared =
            gone.map(|(name, had)| (had.intersection(functions).count(), had.len().min(functions.len()), *name));
        shared.filter(|(shared, fewest, _)| *shared > 0 && 2 * shared >= *fewest).max().map(|(.., name)| name)
    };
    new.iter()
        .filter(|(name, _)| !old.contains_key(*name))
        .filter_map(|(name, functions)| Some((*name, old_name(functions)?)))
        .collect()
}

/// A profile's measure of the same thing as `wanted`. The two clocks both measure CPU time.
pub(crate) fn counterpart(wanted: &Measure, profile: &Profile) -> Option<Measure> {
    let name = |measure: &Measure| measure.comparable_name().replace("task-clock", "cpu-clock");
    let alike = profile.measures_even_if_empty().into_iter().filter(|measure| name(measure) == name(wanted));
    let named = alike.min_by_key(|measure| measure.name != wanted.name);
    // Stacks that do not say what they measure are taken to be what they are compared with.
    named.or_else(|| profile.measures().into_iter().next().filter(|first| first.is_unnamed || wanted.is_unnamed))
}

fn counterparts(baseline: &Measure, profiles: &[Profile]) -> Option<Vec<Measure>> {
    profiles.iter().map(|profile| counterpart(baseline, profile)).collect()
}

/// For profiles with the names of their recordings.
pub(crate) fn no_event_in_common<'a>(named: impl Iterator<Item = (&'a String, &'a Profile)>) -> Error {
    let contents: Vec<String> =
        named.map(|(name, profile)| format!("{name} has {}", profile.measure_names())).collect();
    Error::new(format!("the recordings have no event in common: {}", contents.join("; ")))
        .help("record each with the same `-e`")
}

/// For each of the baseline's measures that all profiles have: that measure in each of them. `names` are for the error.
pub fn common_measures(profiles: &[Profile], names: &[String]) -> Result<Vec<Vec<Measure>>> {
    let baseline = profiles.first().map(Profile::measures_even_if_empty).unwrap_or_default();
    let common: Vec<_> = baseline.iter().filter_map(|measure| counterparts(measure, profiles)).collect();
    if common.is_empty() {
        return Err(no_event_in_common(names.iter().zip(profiles)));
    }
    Ok(common)
}

/// Those of [`common_measures`] that a name chooses, or all without one.
pub fn choose_common<'a>(
    common: &'a [Vec<Measure>],
    name: Option<&str>,
    baseline: &Profile,
) -> Result<&'a [Vec<Measure>]> {
    let Some(name) = name else { return Ok(common) };
    let events = events_called(name, &baseline.metadata)?;
    let chosen = common.iter().find(|measures| measures[0].events.iter().any(|event| events.contains(event)));
    chosen.map(std::slice::from_ref).ok_or_else(|| {
        let names: Vec<&str> = common.iter().map(|measures| &*measures[0].name).collect();
        Error::new(format!("not every recording has samples of `{name}`"))
            .help(format!("they all have {}", names.join(", ")))
    })
}

impl Comparison {
    /// Each profile comes with the measure to take from it.
    pub fn new(profiles: &[Profile], measures: &[Measure], grouping: &Grouping, threads: usize) -> Self {
        // A function whose parameters have changed is still the one to compare with.
        let grouping = &Grouping { plain_names: true, ..grouping.clone() };
        let heap = HeapSampling::of(profiles, measures);
        let mut by_cells = BTreeMap::<Vec<String>, ComparedRow>::new();
        let mut shown = ComparedRow::empty(Vec::new(), profiles.len());
        let mut totals = Vec::new();
        for (side, (profile, measure)) in profiles.iter().zip(measures).enumerate() {
            let renamed = renamed_files(&profiles[0], profile);
            let grouper = Grouper::new(profile, grouping, threads);
            let mut sizes = heap.map(|_| grouper.weights_by(&Dimension::Weight, &measure.events)).unwrap_or_default();
            for row in grouper.rows(&measure.events) {
                let cells = grouping.keys.iter().zip(&row.cells).map(|(key, cell)| match key {
                    Key::Code(CodeKey::Dso) | Key::Comm => {
                        renamed.get(&*cell.text).map_or(&*cell.text, |old| old).to_owned()
                    }
                    _ => format!("{}{}", cell.prefix, stable_name(&cell.text)),
                });
                let compared = by_cells
                    .entry(cells.collect())
                    .or_insert_with_key(|cells| ComparedRow::empty(cells.clone(), profiles.len()));
                let variance = heap.map_or(0.0, |heap| heap.variance(row.weights.own, sizes.remove(&row.key)));
                compared.add(side, row.weights.own, variance);
                shown.add(side, row.weights.own, variance);
            }
            totals.push(profile.total(&measure.events));
        }
        let knows_noise = profiles.iter().zip(measures).all(|(profile, measure)| knows_noise(profile, measure));
        Self { rows: by_cells.into_values().collect(), totals, shown, heap, knows_noise }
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
