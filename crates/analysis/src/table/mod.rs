//! A profile as a table of named stacks, which needs no binaries.

mod rows;
mod running;
#[cfg(test)]
mod tests;
mod translation;

pub use rows::ProfileRows;
pub use running::RunningSums;
pub use translation::Common;

use crate::Analysis;
use crate::code::Detail;
use crate::profile::{Measure, Profile};
use crate::sums::{Dimension, ProfileRequest};
use oxperf_base::Result;
use oxperf_fleet::Contents;
use oxperf_fleet::input::Input;
use oxperf_fleet::labels::{CGROUP, PROCESS};
use oxperf_fleet::table::{RowKey, Span, Table};
use oxperf_format::metadata::Metadata;
use std::time::SystemTime;
use translation::{Translation, amount_of};

/// What a profile must keep for its rows to have all their labels.
pub fn dimensions(metadata: &Metadata) -> Vec<Dimension> {
    let label = |key: &str| Dimension::Label(key.to_owned());
    match &metadata.table {
        Some(table) => [Dimension::Time, Dimension::Duration]
            .into_iter()
            .chain(table.labels.iter().map(|key| label(key)))
            .collect(),
        None => vec![label(PROCESS), label(CGROUP)],
    }
}

/// When a recording was made: by its own clock if it tells how that stands to the time of day, or else by when it
/// `ended`.
pub fn span_of_recording(metadata: &Metadata, ended: Option<SystemTime>) -> Option<Span> {
    let (first, last) = metadata.features.sample_times()?;
    let duration = last.saturating_sub(first);
    let by_clock = || Some(metadata.features.time_of_day(oxperf_base::Nanos(first))?.as_nanos() as u64);
    let by_end =
        || Some((ended?.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_nanos() as u64).saturating_sub(duration));
    Some(Span { start: by_clock().or_else(by_end)?.try_into().ok()?, duration: duration.try_into().ok()? })
}

/// Adds the sums of some measures of a profile that has stacks and the [`dimensions`].
pub fn add_profile(table: &mut Table, profile: &Profile, measures: &[Measure], common: &Common) {
    let translation = Translation::new(table, profile, measures, common);
    let mut frames = Vec::new();
    for sum in &profile.sums {
        let Some((event, origin)) = translation.event_and_origin(sum) else { continue };
        frames.clear();
        frames.extend(translation.frames_of(sum));
        let key = RowKey { event, origin, stack: table.stack(&frames) };
        table.add(key, amount_of(sum));
    }
}

/// All of some measures of a profile, with what it has lost.
pub fn of_profile(profile: &Profile, measures: &[Measure], common: &Common) -> Table {
    let mut table = Table::default();
    table.lost = profile.ledger.lost();
    add_profile(&mut table, profile, measures, common);
    table
}

/// A recording as if it had been exported and read again, so that its frames match those of a table.
pub fn input_of(analysis: &Analysis, has_lines: bool) -> Result<Input> {
    let request = ProfileRequest {
        stacks: true,
        detail: Detail { inlines: true, lines: has_lines },
        dimensions: dimensions(&analysis.metadata()),
        ..ProfileRequest::default()
    };
    let profile = Profile::collect(analysis, &request)?;
    let mut table = of_profile(&profile, &profile.measures(), &Common::default());
    let keys = table.label_keys().into_iter().map(str::to_owned).collect();
    let quality = analysis.quality();
    // Those of its damage come first, and are made anew. Another tells of its losses.
    let warnings = quality.warnings().split_off(quality.damage.len());
    table.lost = 0;
    let contents = Contents { table, keys, has_lines, has_times: false };
    Ok(Input { contents, damage: quality.damage.clone(), warnings, ..Input::default() })
}
