//! Sample filters: their language, and the programs that they become.

mod audience;
mod compile;
mod parse;
pub mod pinned;
mod relay;
mod route;
mod satisfy;
mod sources;
mod terms;
#[cfg(test)]
mod tests;

use crate::builder::Relation;
use crate::locks::Question;
use oxperf_base::{Error, Result};
use oxperf_format::attr::Attr;
use oxperf_format::tracepoint::Format;
use std::ops::Range;
use std::sync::Arc;

pub use audience::Audience;
pub use compile::{Compiler, Installed};
pub use route::{is_about_task, is_for_bpf};

/// The event that a filter is for.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub attr: &'a Attr,
    /// For a tracepoint.
    pub format: Option<&'a Format>,
    /// Gives the id of the cgroup at a path.
    pub cgroup_id: &'a dyn Fn(&str) -> Result<u64>,
}

#[derive(Clone, Debug, PartialEq)]
enum Test {
    Compare(&'static terms::Term, Relation, u64),
    Lock(Question),
}

/// What comes after a test.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Next {
    Keep,
    Drop,
    /// Always a later one.
    Step(usize),
}

#[derive(Debug)]
struct Step {
    test: Test,
    if_true: Next,
    if_false: Next,
    text: Arc<str>,
    span: Range<usize>,
}

impl Step {
    fn locate(&self, error: Error) -> Error {
        error.located(&self.text, self.span.clone())
    }
}

/// All filters of one event, as tests in the order in which they were written.
#[derive(Debug)]
pub struct Filter {
    steps: Vec<Step>,
}

impl Filter {
    /// A sample must pass each of `texts`, of which there is at least one.
    pub fn parse(texts: &[String], subject: Subject) -> Result<Self> {
        let filter = parse::parse(texts, subject)?;
        if !satisfy::can_keep(&filter) {
            let text = texts.join(", ");
            return Err(Error::at("no sample can ever pass this filter", &text, 0..text.len())
                .help("`,` and `&&` need both sides to hold, and `||` one of them; numbers are never negative"));
        }
        Ok(filter)
    }

    pub fn asks_about_locks(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.test, Test::Lock(_)))
    }
}
