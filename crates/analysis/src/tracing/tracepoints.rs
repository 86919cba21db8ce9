//! Finds the tracepoints that an answer needs among a recording's events.

use crate::engine::Analysis;
use oxperf_base::{Error, Result};
use oxperf_format::metadata::EventIndex;
use oxperf_format::tracepoint::{Field, Format};

/// A recorded tracepoint, with the fields that were asked for.
pub(super) struct Tracepoint<const N: usize> {
    pub event: EventIndex,
    pub format: Format,
    pub fields: [Field; N],
}

impl<const N: usize> Tracepoint<N> {
    /// Its fields, if a sample is of this tracepoint.
    #[inline]
    pub fn fields_for(&self, event: EventIndex) -> Option<&[Field; N]> {
        (self.event == event).then_some(&self.fields)
    }
}

/// The tracepoints of a recording.
pub(super) struct Tracepoints {
    /// By event.
    formats: Vec<Option<Format>>,
    recording: String,
}

impl Tracepoints {
    pub fn of(analysis: &Analysis) -> Self {
        Self { formats: analysis.metadata().tracepoint_formats(), recording: analysis.name() }
    }

    /// The first event of that name, if it has all these fields.
    pub fn find<const N: usize>(&self, name: &str, fields: [&str; N]) -> Option<Tracepoint<N>> {
        let is_named = |format: &Format| name.split_once(':') == Some((&format.system, &format.name));
        let index = self.formats.iter().position(|format| format.as_ref().is_some_and(is_named))?;
        let format = self.formats[index].clone()?;
        let fields: Vec<Field> = fields.iter().filter_map(|name| format.field(name).cloned()).collect();
        Some(Tracepoint { event: EventIndex::at(index), fields: fields.try_into().ok()?, format })
    }

    /// `command` is the one that records it.
    pub fn require<const N: usize>(&self, name: &str, fields: [&str; N], command: &str) -> Result<Tracepoint<N>> {
        self.find(name, fields).ok_or_else(|| {
            Error::new(format!("{} has no `{name}` events", self.recording))
                .help(format!("record with `oxperf {command}`"))
        })
    }
}
