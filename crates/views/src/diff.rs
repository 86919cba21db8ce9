//! `diff`, with perf's columns.

use crate::amounts;
use crate::report::Column;
use oxperf_analysis::profile::Measure;
use oxperf_analysis::query::diff::{ComparedRow, Comparison, Regression};
use oxperf_analysis::query::histogram::Key;
use oxperf_analysis::sums::Weight;
use oxperf_base::ByteSize;
use std::io::{self, Write};

/// How a change is shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Compute {
    /// As the difference of the shares.
    Delta,
    /// The same, ordered by its size whatever its sign.
    DeltaAbs,
    /// As the ratio of the periods.
    Ratio,
    /// As the difference of the periods, in the event's unit.
    Absolute,
    /// As the difference of the periods, that of the baseline times the first number and the other times the second.
    Weighted(u32, u32),
}

/// The table of a comparison.
pub struct Diff<'a> {
    /// How a change is shown.
    pub compute: Compute,
    /// What the rows were grouped by.
    pub keys: &'a [Key],
    /// Whether each recording has a column with its periods.
    pub shows_periods: bool,
    /// Whether each change has a column that says how it was worked out.
    pub shows_formulas: bool,
    /// Whether rows that the baseline lacks are left out.
    pub is_baseline_only: bool,
    /// 0 orders rows by the baseline, and a higher number by the change in that recording.
    pub order: usize,
    /// What sets columns apart, in the place of padding.
    pub separator: Option<&'a str>,
    /// Whether the headings and the key are left out.
    pub is_quiet: bool,
    /// Whether a verdict follows. That goes by amounts, so a row whose amount has changed is then never marked as
    /// noise.
    pub has_verdict: bool,
}

impl Diff<'_> {
    fn change(&self, comparison: &Comparison, weights: &[Weight], side: usize) -> f64 {
        match self.compute {
            Compute::Delta | Compute::DeltaAbs => comparison.share(weights, side) - comparison.share(weights, 0),
            Compute::Ratio => {
                if weights[0].period == 0 {
                    0.0
                } else {
                    weights[side].period as f64 / weights[0].period as f64
                }
            }
            Compute::Absolute => weights[side].period as f64 - weights[0].period as f64,
            Compute::Weighted(old, new) => {
                weights[side].period as f64 * f64::from(new) - weights[0].period as f64 * f64::from(old)
            }
        }
    }

    fn formula(&self, comparison: &Comparison, weights: &[Weight], side: usize) -> String {
        let (old, new) = (weights[0].period, weights[side].period);
        let (old_total, new_total) = (comparison.totals[0].period, comparison.totals[side].period);
        match self.compute {
            Compute::Delta | Compute::DeltaAbs => format!("({new} * 100 / {new_total}) - ({old} * 100 / {old_total})"),
            Compute::Ratio => format!("{new} / {old}"),
            Compute::Absolute => format!("{new} - {old}"),
            Compute::Weighted(of_old, of_new) => format!("({new} * {of_new}) - ({old} * {of_old})"),
        }
    }

    fn figures(&self, comparison: &Comparison, row: &ComparedRow, measure: &Measure) -> Vec<String> {
        let weights = &row.weights;
        // Fields are for programs, which want plain numbers.
        let shows_sizes = measure.is_bytes() && self.separator.is_none();
        let (scale, unit) = if measure.is_time { (1e-6, " ms") } else { (1.0, "") };
        let baseline = match self.compute {
            Compute::Absolute if shows_sizes => ByteSize(weights[0].period).to_string(),
            Compute::Absolute => format!("{:.0}{unit}", weights[0].period as f64 * scale),
            _ if weights[0].samples == 0 => String::new(),
            _ => format!("{:.2}%", comparison.share(weights, 0)),
        };
        let period = |side: usize| self.shows_periods.then(|| weights[side].period.to_string());
        let mut figures: Vec<String> = [baseline].into_iter().chain(period(0)).collect();
        for side in 1..weights.len() {
            let change = self.change(comparison, weights, side);
            let text = match self.compute {
                Compute::Absolute if shows_sizes => {
                    format!("{}{}", if change < 0.0 { '-' } else { '+' }, ByteSize(change.abs() as u64))
                }
                Compute::Absolute => format!("{:+.0}{unit}", change * scale),
                Compute::Ratio if weights[0].period == 0 => "N/A".to_owned(),
                Compute::Ratio => format!("{change:.6}"),
                Compute::Weighted(..) => format!("{change:.0}"),
                _ => format!("{change:+.2}%"),
            };
            let is_absolute = matches!(self.compute, Compute::Absolute | Compute::Ratio);
            let is_noise = !is_exact(comparison)
                && !matches!(self.compute, Compute::Weighted(..))
                && comparison.knows_noise
                && comparison.is_noise(row, side, is_absolute)
                && (!self.has_verdict || comparison.is_noise(row, side, true));
            let mark = match self.separator {
                Some(_) if self.compute != Compute::Absolute || !is_noise => "",
                _ if is_noise => "~",
                _ => " ",
            };
            let formula = self.shows_formulas.then(|| self.formula(comparison, weights, side));
            figures.extend([text + mark].into_iter().chain(formula).chain(period(side)));
        }
        figures
    }

    /// The table of one measure.
    pub fn print(&self, comparison: &Comparison, measure: &Measure, out: &mut dyn Write) -> io::Result<()> {
        if comparison.totals.iter().all(|total| total.samples == 0) {
            if !self.is_quiet {
                writeln!(out, "# Event '{}'\n#\n# Nothing of it was sampled in any recording.", measure.name)?;
            }
            return Ok(());
        }
        let mut rows: Vec<_> =
            comparison.rows.iter().filter(|row| !self.is_baseline_only || row.weights[0].samples > 0).collect();
        let rank = |weights: &[Weight]| match (self.order, self.compute) {
            (0, _) => weights[0].period as f64,
            (side, Compute::DeltaAbs | Compute::Absolute) => self.change(comparison, weights, side).abs(),
            (side, _) => self.change(comparison, weights, side),
        };
        rows.sort_by(|a, b| rank(&b.weights).total_cmp(&rank(&a.weights)));
        let change = match self.compute {
            Compute::Delta => "Delta",
            Compute::DeltaAbs => "Delta Abs",
            Compute::Ratio => "Ratio",
            Compute::Absolute => "Change",
            Compute::Weighted(..) => "Weighted diff",
        };
        let mut headings = Vec::new();
        for side in 0..comparison.totals.len() {
            let [figure, period] = if side == 0 { ["Baseline", "Base period"] } else { [change, "Period"] };
            let formula = (self.shows_formulas && side > 0).then_some("Formula");
            let shown = [Some(figure), formula, self.shows_periods.then_some(period)];
            headings.extend(shown.into_iter().flatten().map(str::to_owned));
        }
        let figures = headings.len();
        headings.extend(self.keys.iter().map(|key| Column::Key(key.clone()).heading(false)));
        let lines: Vec<Vec<String>> =
            rows.iter().map(|row| [self.figures(comparison, row, measure), row.cells.clone()].concat()).collect();
        let width = |column: usize| {
            lines.iter().chain([&headings]).map(|line| line[column].chars().count()).max().unwrap_or(0).min(4096)
        };
        let widths: Vec<usize> = (0..headings.len()).map(width).collect();
        let join = |line: &[String]| match self.separator {
            Some(separator) => line.iter().map(|text| text.replace(separator, ".")).collect::<Vec<_>>().join(separator),
            None => {
                let padded = line.iter().zip(&widths).enumerate().map(|(column, (text, &width))| {
                    if column < figures { format!("{text:>width$}") } else { format!("{text:<width$}") }
                });
                padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
            }
        };
        if !self.is_quiet {
            writeln!(out, "# Event '{}'\n#\n# {}", measure.name, join(&headings))?;
            if self.separator.is_none() {
                writeln!(out, "# {}\n#", join(&widths.iter().map(|width| ".".repeat(*width)).collect::<Vec<_>>()))?;
            }
        }
        let margin = if self.separator.is_some() { "" } else { "  " };
        for line in &lines {
            writeln!(out, "{margin}{}", join(line))?;
        }
        if !self.is_quiet && self.separator.is_none() {
            writeln!(out, "#")?;
            if self.compute == Compute::Absolute {
                writeln!(out, "# Total: {}", self.figures(comparison, &comparison.shown, measure).join("  "))?;
            }
            writeln!(out, "# {}", describe_noise(comparison))?;
            if self.has_verdict && matches!(self.compute, Compute::Delta | Compute::DeltaAbs) {
                writeln!(
                    out,
                    "# A row can grow and keep its share. The verdict is on amounts, which --absolute shows."
                )?;
            }
        }
        Ok(())
    }
}

fn is_exact(comparison: &Comparison) -> bool {
    comparison.heap.is_some_and(|heap| heap.interval.is_exact())
}

fn describe_noise(comparison: &Comparison) -> String {
    match comparison.heap {
        _ if is_exact(comparison) => "Every block was recorded, so the figures are exact.".to_owned(),
        _ if !comparison.knows_noise => "These stacks do not tell how much of a change is sampling noise.".to_owned(),
        Some(heap) => format!("~ marks a change that sampling every {} explains.", ByteSize(heap.interval.0)),
        None => "~ marks a change that sampling noise explains.".to_owned(),
    }
}

/// The sentence for a growth that fails the comparison.
pub fn describe_regression(Regression { cells, growth, amount }: &Regression, measure: &Measure) -> String {
    let what = cells.filter(|cells| !cells.is_empty()).map_or("the total".to_owned(), |cells| cells.join(" "));
    let name = &measure.name;
    match measure.heap.map(|heap| amounts::amount(heap, *amount)) {
        Some(amount) if growth.is_infinite() => format!("{what} grew by {amount}, and the baseline has no {name}"),
        Some(amount) => format!("{what} grew by {amount}, which is {growth:.1}% of the baseline's {name}"),
        None => format!("{what} grew by {growth:.1}% of the baseline's {name}"),
    }
}
