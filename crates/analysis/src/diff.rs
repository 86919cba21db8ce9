//! Pairs the rows of several profiles, and tells real changes from what sampling would give by chance.

use std::collections::{BTreeMap, BTreeSet};

use crate::histogram::{CodeKey, Grouper, Grouping, Key};
use crate::profile::{Measure, Profile, Weight};

/// The chance that any row of two samplings of one steady workload is taken for a change.
const FALSE_ALARMS: f64 = 0.01;

pub struct Row {
    pub cells: Vec<String>,
    /// By profile, the baseline first.
    pub weights: Vec<Weight>,
}

pub struct Comparison {
    pub rows: Vec<Row>,
    pub totals: Vec<Weight>,
    /// The totals of the rows, which are less where a selection hides some.
    pub shown: Vec<Weight>,
}

/// Without what a compiler adds to the name of a function that it has copied or renamed, which changes between builds.
fn stable_name(name: &str) -> &str {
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
fn renamed_files<'a>(baseline: &'a Profile, other: &'a Profile) -> BTreeMap<&'a str, &'a str> {
    let (old, new) = (functions_by_file(baseline), functions_by_file(other));
    let old_name = |functions: &BTreeSet<&str>| {
        let gone = old.iter().filter(|(name, _)| !new.contains_key(*name));
        let shared =
            gone.map(|(name, own)| (own.intersection(functions).count(), own.len().min(functions.len()), *name));
        shared.filter(|(shared, fewest, _)| *shared > 0 && 2 * shared >= *fewest).max().map(|(.., name)| name)
    };
    new.iter()
        .filter(|(name, _)| !old.contains_key(*name))
        .filter_map(|(name, functions)| Some((*name, old_name(functions)?)))
        .collect()
}

/// Each profile's measure of the same thing as `baseline`. The two clocks both measure CPU time.
pub fn counterparts(baseline: &Measure, profiles: &[Profile]) -> Option<Vec<Measure>> {
    let name = |measure: &Measure| measure.comparable_name().replace("task-clock", "cpu-clock");
    let best = |profile: &Profile| {
        profile
            .measures()
            .into_iter()
            .filter(|measure| name(measure) == name(baseline))
            .min_by_key(|measure| measure.name != baseline.name)
    };
    profiles.iter().map(best).collect()
}

impl Comparison {
    /// Each side is a profile and the events to take from it.
    pub fn new(sides: &[(&Profile, &[usize])], grouping: &Grouping, threads: usize) -> Self {
        let mut rows = BTreeMap::<Vec<String>, Vec<Weight>>::new();
        for (side, (profile, events)) in sides.iter().enumerate() {
            let renamed = renamed_files(sides[0].0, profile);
            for row in Grouper::new(profile, grouping, threads).rows(events) {
                let cells = grouping.keys.iter().zip(&row.cells).map(|(key, cell)| match key {
                    Key::Code(CodeKey::Dso) | Key::Comm => {
                        renamed.get(&*cell.text).map_or(&*cell.text, |old| old).to_owned()
                    }
                    _ => format!("{}{}", cell.prefix, stable_name(&cell.text)),
                });
                rows.entry(cells.collect()).or_insert_with(|| vec![Weight::default(); sides.len()])[side] +=
                    row.measures.own;
            }
        }
        let mut shown = vec![Weight::default(); sides.len()];
        rows.values().for_each(|weights| shown.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += *weight));
        let rows = rows.into_iter().map(|(cells, weights)| Row { cells, weights }).collect();
        Self { rows, shown, totals: sides.iter().map(|(profile, events)| profile.total(events)).collect() }
    }

    pub fn share(&self, weights: &[Weight], side: usize) -> f64 {
        100.0 * weights[side].period as f64 / self.totals[side].period.max(1) as f64
    }

    /// Whether sampling alone explains the change from the baseline, in the event's unit or else in the share.
    ///
    /// A number of samples is taken to vary as a Poisson count does. The bound on the deviation is the normal tail's,
    /// with the false alarms divided among all rows.
    pub fn is_noise(&self, weights: &[Weight], side: usize, is_absolute: bool) -> bool {
        let (mut change, mut variance) = (0.0, 0.0);
        for (side, sign) in [(0, -1.0), (side, 1.0)] {
            let (weight, total) = (weights[side], self.totals[side]);
            let scale = if is_absolute { 1.0 } else { 1.0 / total.period.max(1) as f64 };
            let (amount, typical) =
                (weight.period as f64 * scale, total.period as f64 * scale / total.samples.max(1) as f64);
            change += sign * amount;
            // A row without samples still might have had one.
            variance += amount.powi(2) / weight.samples.max(1) as f64 * if is_absolute { 1.0 } else { 1.0 - amount }
                + typical.powi(2);
        }
        change.powi(2) <= variance * 2.0 * ((self.rows.len() + 1) as f64 / FALSE_ALARMS).ln()
    }

    /// The rows, and without cells the total, that grew beyond noise by more than a share of the baseline's total.
    pub fn regressions(&self, percent: f64) -> impl Iterator<Item = (&[String], f64)> {
        let all =
            std::iter::once((&[][..], &self.shown)).chain(self.rows.iter().map(|row| (&row.cells[..], &row.weights)));
        all.filter_map(move |(cells, weights)| {
            let growth = |side: usize| {
                100.0 * (weights[side].period as f64 - weights[0].period as f64) / self.totals[0].period.max(1) as f64
            };
            let real = (1..weights.len()).filter(|side| !self.is_noise(weights, *side, true));
            real.map(growth).find(|growth| *growth > percent).map(|growth| (cells, growth))
        })
    }
}
