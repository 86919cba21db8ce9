//! All that `diff` finds of some recordings: their comparisons, and what has regressed in those.

use super::diff::{Comparison, Regression, choose_common, common_measures};
use super::gate::{Gate, check_whole};
use super::histogram::Grouping;
use super::table_requirements::needs_recording;
use crate::Analysis;
use crate::profile::{Measure, Profile};
use oxperf_base::Result;

/// What to compare, and how.
pub struct DiffRequest<'a> {
    /// What tells rows apart, and which are shown.
    pub grouping: &'a Grouping,
    /// The name of the only event to compare.
    pub event: Option<&'a str>,
    /// Whether shares are of what the selection shows, rather than of all.
    pub is_relative: bool,
    /// The growth that is allowed, as a percentage of the baseline's total. Without one, nothing is judged.
    pub limit: Option<f64>,
}

/// What has come of a [`DiffRequest`].
pub struct Verdict {
    /// Each with the baseline's measure.
    pub comparisons: Vec<(Measure, Comparison)>,
    limit: Option<f64>,
}

impl Verdict {
    /// Each list has one item for each recording, the baseline's first. `names` are for messages.
    ///
    /// With a limit, it fails on whatever would make "no regression" a mistake. Otherwise it only warns.
    pub fn new(analyses: &[&Analysis], profiles: &[Profile], names: &[String], request: &DiffRequest) -> Result<Self> {
        let DiffRequest { grouping, event, is_relative, limit } = *request;
        let common = common_measures(profiles, names)?;
        let chosen = choose_common(&common, event, &profiles[0])?;
        let threads = analyses[0].options.threads;
        let modules: Vec<_> = analyses.iter().flat_map(|analysis| analysis.modules()).collect();
        let gate = Gate { profiles, measures: &common, modules: &modules, threads };
        let idle_names = match limit {
            Some(limit) => {
                for analysis in analyses {
                    check_whole(analysis)?;
                }
                let idle_names = gate.check_selection(&grouping.selection)?;
                gate.check_candidates(limit, names)?;
                idle_names
            }
            None => gate.check_selection(&grouping.selection).unwrap_or_else(|mistake| vec![mistake]),
        };
        for idle in idle_names {
            log::warn!("{idle}");
        }

        let mut comparisons = Vec::new();
        for (measures, mut comparison) in chosen.iter().zip(Comparison::of_each(profiles, chosen, grouping, threads)) {
            if limit.is_some() && !comparison.knows_noise {
                return Err(needs_recording("`--fail-above`", "the sizes of a heap's sampled blocks"));
            }
            if is_relative {
                comparison.totals.clone_from(&comparison.shown.weights);
            }
            comparisons.push((measures[0].clone(), comparison));
        }
        Ok(Self { comparisons, limit })
    }

    /// All that has grown beyond the limit, each with its measure.
    pub fn regressions(&self) -> Vec<(&Measure, Regression<'_>)> {
        let Some(limit) = self.limit else { return Vec::new() };
        let mut all = Vec::new();
        for (measure, comparison) in &self.comparisons {
            all.extend(comparison.regressions(limit).into_iter().map(|regression| (measure, regression)));
        }
        all
    }
}
