//! The columns that divide a row's overhead by how its data was found.

use super::sections::Line;
use oxperf_format::memory::Breakdown;

const CLASS_WIDTH: usize = 7;

/// One such column, with the classes that any line has.
#[derive(Clone)]
pub(crate) struct BreakdownColumn {
    pub breakdown: Breakdown,
    classes: Vec<usize>,
}

impl BreakdownColumn {
    pub fn new(breakdown: Breakdown, lines: &[Line]) -> Self {
        let is_used = |class: &usize| {
            lines.iter().flat_map(|line| &line.sources).any(|(source, _)| breakdown.class_of(*source) == *class)
        };
        Self { breakdown, classes: (0..breakdown.classes().len()).filter(is_used).collect() }
    }

    /// What stands above the heading.
    pub fn title(&self, name: &str) -> String {
        match CLASS_WIDTH * self.classes.len() {
            width if width <= CLASS_WIDTH => format!("{name:>width$}"),
            width => format!("{:-^width$}", format!(" {name} ")),
        }
    }

    pub fn heading(&self) -> String {
        self.classes.iter().map(|class| format!("{:>CLASS_WIDTH$}", self.breakdown.classes()[*class])).collect()
    }

    /// `whole` is the period that shares are of.
    pub fn text(&self, line: &Line, whole: f64) -> String {
        let share = |class: &usize| {
            let own = line.sources.iter().filter(|(source, _)| self.breakdown.class_of(*source) == *class);
            let period = own.fold(0.0, |sum, (_, period)| sum + *period as f64);
            format!("{:>CLASS_WIDTH$}", format!("{:.1}%", 100.0 * period / whole.max(1.0)))
        };
        self.classes.iter().map(share).collect()
    }
}
