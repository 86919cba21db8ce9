//! What a command gets besides its flags.

use crate::flags::Line;
use oxperf_symbols::cache::Cache;

/// What a command gets besides its flags.
pub struct Invocation {
    /// For the flags whose order matters.
    pub line: Line,
    pub cache: Option<Cache>,
    /// Those of the probes that last as long as the command.
    pub janitors: std::cell::RefCell<Vec<oxperf_capture::probes::Janitor>>,
}
