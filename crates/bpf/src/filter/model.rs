//! A filter once it has been read: tests, each of which says what comes next.

use super::terms::Term;
use crate::locks::Question;
use crate::value::Relation;
use oxperf_base::{Error, Result};
use oxperf_format::attr::Attr;
use oxperf_format::tracepoint::Format;
use std::ops::Range;
use std::sync::Arc;

/// The event that a filter is for.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// Says which fields its samples carry.
    pub attr: &'a Attr,
    /// For a tracepoint.
    pub format: Option<&'a Format>,
    /// Gives the id of the cgroup at a path.
    pub cgroup_id: &'a dyn Fn(&str) -> Result<u64>,
}

/// One question about a sample, with the answer yes or no.
#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Compare(Comparison),
    Lock(Question),
}

/// Such as `period > 1000`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparison {
    pub term: &'static Term,
    pub relation: Relation,
    pub constant: u64,
}

/// What comes after a test.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Keep,
    Drop,
    /// Always a later one.
    Step(usize),
}

/// A test in its place in the filter.
#[derive(Debug)]
pub struct Step {
    pub test: Test,
    pub if_true: Next,
    pub if_false: Next,
    /// The whole `--filter` that it is from, and its part of that.
    pub text: Arc<str>,
    pub span: Range<usize>,
}

impl Step {
    /// Makes an error point at this test.
    pub fn locate(&self, error: Error) -> Error {
        error.located(&self.text, self.span.clone())
    }
}

/// All filters of one event, as tests in the order in which they were written.
#[derive(Debug)]
pub struct Filter {
    pub(crate) steps: Vec<Step>,
}

impl Filter {
    /// Whether any test is `lock_held` or `lock_waiting`, which need privilege and may need hooks.
    pub fn asks_about_locks(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.test, Test::Lock(_)))
    }
}
