//! Pairs the rows of several profiles, and tells real changes from what sampling would give by chance.

use crate::profile::{Measure, Profile};
use crate::query::histogram::{CodeKey, Grouper, Grouping, Key};
use crate::sums::Weight;
use oxperf_base::{Error, Result};
use std::collections::{BTreeMap, BTreeSet};

/// The chance that any row of two samplings of one steady workload is taken for a change.
const FALSE_ALARMS: f64 = 0.01;

/// The samples with the same cells in each profile.
pub struct ComparedRow {
    /// One for each key, without what changes between builds.
    pub cells: Vec<String>,
    /// By profile, the baseline first.
    pub weights: Vec<Weight>,
}

/// A growth that is beyond noise and beyond what the user allows.
#[derive(Debug, PartialEq)]
pub struct Regression<'a> {
    /// Those of its row; `None` for the total.
    pub cells: Option<&'a [String]>,
    /// As a percentage of the baseline's total.
    pub growth: f64,
}

/// One measure of several profiles, row by row. The first profile is the baseline.
pub struct Comparison {
    /// Ordered by their cells.
    pub rows: Vec<ComparedRow>,
    /// By profile: the weight of all samples.
    pub totals: Vec<Weight>,
    /// The totals of the rows, which are less where a selection hides some.
    pub shown: Vec<Weight>,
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
    let alike = profile.measures().into_iter().filter(|measure| name(measure) == name(wanted));
    alike.min_by_key(|measure| measure.name != wanted.name)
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
    let baseline = profiles.first().map(Profile::measures).unwrap_or_default();
    let common: Vec<_> = baseline.iter().filter_map(|measure| counterparts(measure, profiles)).collect();
    if common.is_empty() {
        return Err(no_event_in_common(names.iter().zip(profiles)));
    }
    Ok(common)
}

impl Comparison {
    /// Each profile comes with the measure to take from it.
    pub fn new(profiles: &[Profile], measures: &[Measure], grouping: &Grouping, threads: usize) -> Self {
        // A function whose parameters have changed is still the one to compare with.
        let grouping = &Grouping { plain_names: true, ..grouping.clone() };
        let mut weights_by_cells = BTreeMap::<Vec<String>, Vec<Weight>>::new();
        let mut shown = vec![Weight::default(); profiles.len()];
        let mut totals = Vec::new();
        for (side, (profile, measure)) in profiles.iter().zip(measures).enumerate() {
            let renamed = renamed_files(&profiles[0], profile);
            for row in Grouper::new(profile, grouping, threads).rows(&measure.events) {
                let cells = grouping.keys.iter().zip(&row.cells).map(|(key, cell)| match key {
                    Key::Code(CodeKey::Dso) | Key::Comm => {
                        renamed.get(&*cell.text).map_or(&*cell.text, |old| old).to_owned()
                    }
                    _ => format!("{}{}", cell.prefix, stable_name(&cell.text)),
                });
                let weights =
                    weights_by_cells.entry(cells.collect()).or_insert_with(|| vec![Weight::default(); profiles.len()]);
                weights[side] += row.weights.own;
                shown[side] += row.weights.own;
            }
            totals.push(profile.total(&measure.events));
        }
        let rows = weights_by_cells.into_iter().map(|(cells, weights)| ComparedRow { cells, weights }).collect();
        Self { rows, totals, shown }
    }

    /// A row's percentage of one profile.
    pub fn share(&self, weights: &[Weight], side: usize) -> f64 {
        100.0 * weights[side].period as f64 / self.totals[side].period.max(1) as f64
    }

    /// Whether sampling alone explains the change from the baseline, in the event's unit or else in the share.
    ///
    /// A number of samples is taken to vary as a Poisson count does. The bound on the deviation is the normal tail's,
    /// with the false alarms divided among all rows.
    pub fn is_noise(&self, weights: &[Weight], side: usize, is_absolute: bool) -> bool {
        let mut change = 0.0;
        let mut variance = 0.0;
        for (side, sign) in [(0, -1.0), (side, 1.0)] {
            let weight = weights[side];
            let total = self.totals[side];
            let scale = if is_absolute { 1.0 } else { 1.0 / total.period.max(1) as f64 };
            let amount = weight.period as f64 * scale;
            let typical = total.period as f64 * scale / total.samples.max(1) as f64;
            change += sign * amount;
            // A row without samples still might have had one.
            variance += amount.powi(2) / weight.samples.max(1) as f64 * if is_absolute { 1.0 } else { 1.0 - amount }
                + typical.powi(2);
        }
        change.powi(2) <= variance * 2.0 * ((self.rows.len() + 1) as f64 / FALSE_ALARMS).ln()
    }

    /// The total and the rows that grew beyond noise, by more than `percent` of the baseline's total.
    pub fn regressions(&self, percent: f64) -> Vec<Regression<'_>> {
        let rows = self.rows.iter().map(|row| (Some(&row.cells[..]), &row.weights));
        let mut regressions = Vec::new();
        for (cells, weights) in std::iter::once((None, &self.shown)).chain(rows) {
            let growth_in = |side: usize| {
                100.0 * (weights[side].period as f64 - weights[0].period as f64) / self.totals[0].period.max(1) as f64
            };
            let beyond_noise = (1..weights.len()).filter(|side| !self.is_noise(weights, *side, true));
            if let Some(growth) = beyond_noise.map(growth_in).find(|growth| *growth > percent) {
                regressions.push(Regression { cells, growth });
            }
        }
        regressions
    }
}
