//! Whether a table of stacks has what a question needs. A recording passes all of these.

use super::histogram::{CodeKey, Key};
use crate::selection::Selection;
use crate::sums::Dimension;
use oxperf_base::{Error, Result};
use oxperf_fleet::labels::{PID, THREAD, TID};
use oxperf_format::metadata::{Metadata, TableContents};

/// What a table has only if its maker has kept it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// How many samples each weight is of.
    Samples,
    /// The program or library of each frame.
    Libraries,
    /// The file and the line of each frame.
    Lines,
    /// Which frames are the kernel's.
    Kinds,
    /// A label.
    Label(&'static str),
}

impl Part {
    /// True of any recording.
    pub fn is_in(self, metadata: &Metadata) -> bool {
        metadata.table.as_ref().is_none_or(|table| match self {
            Self::Samples => table.has_samples,
            Self::Libraries => table.has_libraries,
            Self::Lines => table.has_lines,
            Self::Kinds => table.has_kinds,
            Self::Label(key) => table.has_label(key),
        })
    }

    /// `asker` is what needs it, as the message names that.
    pub fn check(self, asker: &str, metadata: &Metadata) -> Result<()> {
        let (what, columns) = match self {
            _ if self.is_in(metadata) => return Ok(()),
            Self::Samples => ("numbers of samples", "sum(samples) as samples"),
            Self::Libraries => ("the libraries of frames", "libraries"),
            Self::Lines => ("source files and lines", "files, lines"),
            Self::Kinds => ("the kinds of frames", "kinds"),
            Self::Label(THREAD) => ("the names of threads", THREAD),
            Self::Label(PID) => ("the ids of processes", PID),
            Self::Label(TID) => return Err(needs_recording(asker, "the ids of threads")),
            Self::Label(key) => ("a label", key),
        };
        Err(Error::new(format!("{asker} needs {what}, which these stacks do not have"))
            .help(format!("if they come from a query, have it select `{columns}` too")))
    }
}

/// For what no table has.
pub fn needs_recording(asker: &str, what: &str) -> Error {
    Error::new(format!("{asker} needs {what}, which a table of summed stacks does not have"))
        .help("read a recording from `oxperf record` instead")
}

/// The keys that a report of a table has by default.
pub fn default_keys(table: &TableContents) -> &'static str {
    match (table.has_label(THREAD), table.has_libraries) {
        (true, true) => "comm,dso,symbol",
        (true, false) => "comm,symbol",
        (false, true) => "dso,symbol",
        (false, false) => "symbol",
    }
}

/// Refuses a key that would be the same, or made up, in every row.
pub fn check_key(key: &Key, metadata: &Metadata) -> Result<()> {
    let Some(table) = &metadata.table else { return Ok(()) };
    let part = match key {
        Key::Code(CodeKey::Symbol) | Key::Dimension(Dimension::Label(_)) => return Ok(()),
        Key::Comm => Part::Label(THREAD),
        Key::Code(CodeKey::Dso) => Part::Libraries,
        Key::Code(CodeKey::SourceLine | CodeKey::SourceFile) => Part::Lines,
        _ => {
            let keys = ["comm", "dso", "symbol", "srcline", "srcfile"]
                .into_iter()
                .chain(table.labels.iter().map(String::as_str));
            return Err(needs_recording("one of the sort keys", "something about single samples")
                .help(format!("`report` sorts these stacks by {}", Vec::from_iter(keys).join(", "))));
        }
    };
    part.check("one of the sort keys", metadata)
}

/// Refuses to select by what every row lacks.
pub fn check_selection(selection: &Selection, metadata: &Metadata) -> Result<()> {
    let wanted = [
        (selection.comms.is_empty(), "`--comms`", Part::Label(THREAD)),
        (selection.dsos.is_empty(), "`--dsos`", Part::Libraries),
        (selection.pids.is_empty(), "`--pid`", Part::Label(PID)),
        (selection.tids.is_empty(), "`--tid`", Part::Label(TID)),
    ];
    wanted.into_iter().filter(|(is_unused, ..)| !is_unused).try_for_each(|(_, flag, part)| part.check(flag, metadata))
}
