//! What a viewer shows.

use crate::state::State;
use oxperf_analysis::Analysis;
use oxperf_analysis::explore::Explorer;
use oxperf_format::metadata::Metadata;

/// Something to know about a recording.
pub struct Notice {
    /// Whether it makes the figures incomplete or wrong.
    pub is_warning: bool,
    /// With its cures, each on a line.
    pub text: String,
}

impl Notice {
    /// All that `report` would say of some recordings that have been read. Of several, each says which it is about.
    pub fn all_of<'a>(analyses: impl Iterator<Item = &'a Analysis>) -> Vec<Self> {
        let analyses: Vec<&Analysis> = analyses.collect();
        let mut notices = Vec::new();
        for analysis in &analyses {
            let quality = analysis.quality();
            let prefix = if analyses.len() > 1 { format!("{}: ", analysis.name()) } else { String::new() };
            let warnings = quality.warnings().into_iter().map(|warning| (true, warning.to_string()));
            for (is_warning, text) in warnings.chain(quality.notes().into_iter().map(|note| (false, note))) {
                notices.push(Self { is_warning, text: format!("{prefix}{text}") });
            }
        }
        notices
    }
}

/// A recording or two, and how a page first shows them.
pub struct Session {
    /// The page's heading.
    pub title: String,
    /// Answers the questions.
    pub explorer: Explorer,
    /// Of all recordings.
    pub notices: Vec<Notice>,
    /// Those that decided what was read, as `report` takes them.
    pub flags: Vec<String>,
    /// For an address that has no state of its own.
    pub first_state: State,
}

/// The usual title: the workload, if the recorder's command line sets one apart with `--`.
pub fn recorded_command(metadata: &Metadata) -> Option<String> {
    let words = metadata.features.command_line()?;
    let dashes = words.iter().position(|word| word == "--")?;
    Some(words[dashes + 1..].join(" "))
}
