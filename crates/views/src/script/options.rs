//! What `script` is asked to print.

use super::fields::{FieldSet, Fields};
use oxperf_analysis::code::Detail;
use oxperf_analysis::selection::Selection;
use oxperf_format::metadata::EventIndex;

/// What printed times count from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeBase {
    /// The zero of the recording's clock.
    #[default]
    Clock,
    /// The first sample that is printed.
    FirstSample,
    /// The sample that was printed before.
    PreviousSample,
}

/// Every sample as text. It is a view for [`oxperf_analysis::Analysis::write_text`].
#[derive(Clone, Default)]
pub struct Script {
    /// What is printed of each.
    pub fields: Fields,
    /// Which are printed.
    pub selection: Selection,
    /// With this, only their samples are.
    pub only_events: Option<Vec<EventIndex>>,
    /// Whether only the sampled instruction is printed of a stack.
    pub hides_stacks: bool,
    /// Whether stacks have the inlined functions.
    pub inlines: bool,
    /// Whether source files are shown with their folders.
    pub full_paths: bool,
    /// Whether times have nine digits after the point, rather than six.
    pub nanoseconds: bool,
    /// What times count from.
    pub time_base: TimeBase,
    /// The types of record to show besides samples.
    pub shown_records: Vec<u32>,
    /// Whether samples are left as they were written, apart from their deferred user frames.
    pub is_verbatim: bool,
}

impl Script {
    pub(super) fn detail(&self) -> Detail {
        Detail { inlines: self.inlines && !self.hides_stacks, lines: self.fields.mention(FieldSet::SRCLINE) }
    }
}
