//! What a run has to tell its user while it is under way. What only `-v` shows goes to the `log` crate instead.

use oxperf_base::Diagnostic;
use oxperf_format::metadata::Metadata;
use oxperf_format::naming::Listing;

/// Where notices go.
pub type Notify<'a> = &'a mut dyn FnMut(Notice);

/// One message for the user.
#[derive(Clone, Debug)]
pub enum Notice {
    /// A line as perf prints it, such as `Events enabled`.
    Status(String),
    /// Something is done otherwise than was asked, to the same end.
    Note(Diagnostic),
    /// The result is less than it should be.
    Warning(Diagnostic),
    /// Why some events are shown as not supported. For people, so left out beside machine-readable output.
    Unsupported(Diagnostic),
    /// A controller has asked for the list of the run's events.
    EventList(Box<Metadata>, Listing),
}

impl Notice {
    /// A note with nothing to try.
    pub fn note(text: impl Into<String>) -> Self {
        Self::Note(Diagnostic::without_help(text))
    }

    /// A warning with nothing to try.
    pub fn warning(text: impl Into<String>) -> Self {
        Self::Warning(Diagnostic::without_help(text))
    }
}
