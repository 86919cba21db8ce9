//! Short tables of where most samples fell, as `top` and `profile` print them.

use crate::report::{Column, Figure, Form, GraphStyle, Report, Section, Tables, abbreviate};
use oxperf_analysis::profile::{Measure, Profile};
use oxperf_analysis::query::histogram::{CodeKey, Grouping, Key};
use oxperf_base::Result;
use std::io::Write;

/// One refresh of `top`: a table for each event, under a line with its samples and the run's losses.
pub fn print_refresh(report: &Report, profile: &Profile, out: &mut (dyn Write + Send)) -> Result<()> {
    let lost = profile.ledger.lost();
    let sections = report.sections(profile);
    if sections.is_empty() {
        writeln!(out, "# Samples: 0, lost: {lost}")?;
    }
    let tables = Tables::new(profile, report, 1);
    for section in &sections {
        let samples = abbreviate(profile.total(&section.sides.concat()).samples);
        writeln!(out, "# Samples: {samples} of {}, lost: {lost}\n#", section.title)?;
        report.print_section(&tables, section, out)?;
    }
    Ok(())
}

/// The table that `profile` ends with, unless it has recorded waits.
pub struct HottestFunctions {
    /// How many to list.
    pub count: usize,
    /// How many workers there are.
    pub threads: usize,
}

impl HottestFunctions {
    fn report(&self) -> Report {
        let keys = vec![Key::Code(CodeKey::Dso), Key::Code(CodeKey::Symbol)];
        let mut columns = vec![Column::Figure(Figure::Overhead), Column::Figure(Figure::Children)];
        columns.extend(keys.iter().cloned().map(Column::Key));
        Report {
            columns,
            order: vec![Column::Figure(Figure::Overhead)],
            grouping: Grouping { keys, children: true, ..Grouping::default() },
            graph: GraphStyle { form: Form::None, ..GraphStyle::default() },
            most_rows: Some(self.count),
            ..Report::default()
        }
    }

    /// Prints it under a line with the number of samples.
    pub fn print(&self, profile: &Profile, measure: &Measure, out: &mut (dyn Write + Send)) -> Result<()> {
        writeln!(out, "\n# {} samples of {}\n#", profile.total(&measure.events).samples, measure.name)?;
        let report = self.report();
        let section = Section { title: measure.name.clone(), sides: vec![measure.events.clone()] };
        report.print_section(&Tables::new(profile, &report, self.threads), &section, out)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests;
