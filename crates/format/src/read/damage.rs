//! What can go wrong with reading: damage that is read past, and errors that end it.

use oxperf_base::Error;
use std::io;

const MOST_FINDINGS: usize = 5;

/// What was wrong with a recording that could be read all the same.
#[derive(Clone, Debug, Default)]
pub struct Damage {
    /// The first few findings.
    pub findings: Vec<String>,
    /// How many there were in all.
    pub count: u64,
}

impl Damage {
    /// Counts a finding, and keeps it if it is among the first.
    pub fn note(&mut self, finding: String) {
        self.count += 1;
        if self.findings.len() < MOST_FINDINGS {
            self.findings.push(finding);
        }
    }
}

pub(super) fn damaged(name: &str, why: &str) -> Error {
    Error::new(format!("{name} is damaged beyond reading: {why}")).help("record it again, or fetch a whole copy")
}

pub(super) fn cannot_read(name: &str, error: io::Error) -> Error {
    Error::io(format_args!("cannot read {name}"), error)
}
