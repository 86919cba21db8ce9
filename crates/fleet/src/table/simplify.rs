//! Takes from a table what another lacks, so that the two can be compared.

use super::{Frame, Id, Kind, Origin, RowKey, Table, Weight};
use crate::labels::THREAD;
use std::collections::HashSet;

/// What becomes of the names of threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Threads {
    Kept,
    Dropped,
    /// Each becomes the first frame of its stacks, as in folded text.
    AsFrames,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Simplification {
    pub keeps_kinds: bool,
    pub keeps_libraries: bool,
    pub threads: Threads,
}

impl Table {
    /// Whether that is true of a frame of some code.
    pub(crate) fn has_frame(&self, is_such: impl Fn(&Frame) -> bool) -> bool {
        self.frames.iter().any(|frame| frame.kind != Some(Kind::Marker) && is_such(frame))
    }

    pub(crate) fn thread_names(&self) -> HashSet<&str> {
        self.origins.iter().filter_map(|origin| self.label(origin, THREAD)).map(|name| self.text(name)).collect()
    }

    /// Whether most of its weight is in stacks that start with one of some names.
    pub(crate) fn mostly_starts_with(&self, names: &HashSet<&str>) -> bool {
        let (mut with, mut without) = (Weight::ZERO, Weight::ZERO);
        for (key, amount) in self.rows() {
            let root = self.frames[self.stacks[key.stack][0]];
            *(if names.contains(self.text(root.function)) { &mut with } else { &mut without }) += amount.weight;
        }
        with > without
    }

    pub(crate) fn simplify(&mut self, Simplification { keeps_kinds, keeps_libraries, threads }: Simplification) {
        let (frames, stacks) = (std::mem::take(&mut self.frames), std::mem::take(&mut self.stacks));
        let origins = std::mem::take(&mut self.origins);
        let simple_frame = |frame: &Frame| Frame {
            kind: frame.kind.filter(|_| keeps_kinds),
            language: frame.language.filter(|_| keeps_kinds),
            library: frame.library.filter(|_| keeps_libraries),
            build_id: frame.build_id.filter(|_| keeps_libraries),
            ..*frame
        };
        let frames: Vec<Id<Frame>> = frames.iter().map(|frame| self.frames.add(simple_frame(frame))).collect();
        let thread_key = self.intern(THREAD);
        for (key, amount) in std::mem::take(&mut self.rows) {
            let origin @ Origin { span, labels } = &origins[key.origin];
            let thread = self.label(origin, THREAD).filter(|_| threads == Threads::AsFrames);
            let root = thread.map(|name| self.frames.add(Frame::of(name)));
            let stack = Vec::from_iter(root.into_iter().chain(stacks[key.stack].iter().map(|id| frames[id.index()])));
            let labels = labels.iter().copied().filter(|(key, _)| threads == Threads::Kept || *key != thread_key);
            let key = RowKey { event: key.event, origin: self.origin(*span, labels), stack: self.stack(&stack) };
            self.add(key, amount);
        }
    }
}
