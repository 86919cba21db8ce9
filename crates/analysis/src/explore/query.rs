//! What is asked of an explorer.

use super::shape::Shape;
use oxperf_base::{Nanos, Pid, Tid};
use std::ops::Range;

/// Some threads. As in `report`, each list that is not empty must have a thread.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ThreadChoice {
    /// By process.
    pub pids: Vec<Pid>,
    /// By id.
    pub tids: Vec<Tid>,
    /// By their names at the time.
    pub names: Vec<String>,
}

impl ThreadChoice {
    /// Whether it has a thread.
    pub fn has(&self, pid: Pid, tid: Tid, name: &str) -> bool {
        (self.pids.is_empty() || self.pids.contains(&pid))
            && (self.tids.is_empty() || self.tids.contains(&tid))
            && (self.names.is_empty() || self.names.iter().any(|chosen| chosen == name))
    }
}

/// What is looked at.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Query {
    /// The name of a measure, or of one of its events. Without one, the first.
    pub event: Option<String>,
    /// Counted from the start of each recording.
    pub range: Option<Range<Nanos>>,
    /// In the base, ids stand for all threads with the names that they have in the current recording.
    pub threads: ThreadChoice,
    /// What becomes of the stacks.
    pub shape: Shape,
}
