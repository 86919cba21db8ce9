//! Rows as they are written, in an order that depends only on their contents.

use super::{Amount, Frame, Id, RowKey, Stack, Table, Text};

/// What a writer needs. A table has it, and so has a profile that is too large to be copied into one.
pub trait Rows {
    /// Has the texts, frames, origins and events that the rows refer to.
    fn parts(&self) -> &Table;

    /// By event, and then by the [`Ranks`] of origin and frames. Each key comes once.
    fn sorted_rows(&self) -> Vec<(RowKey, Amount)>;

    /// The outermost first.
    fn frames_of(&self, stack: Id<Stack>) -> impl Iterator<Item = Id<Frame>>;
}

/// The places of a table's frames and origins in the order of their contents.
pub struct Ranks {
    /// By frame.
    pub frames: Vec<u32>,
    /// By origin.
    pub origins: Vec<u32>,
}

impl Ranks {
    /// Of all that a table has so far.
    pub fn new(table: &Table) -> Self {
        let texts = table.texts.ranks_by(Clone::clone);
        let rank = |text: Text| texts[text.index()];
        let frames = table.frames.ranks_by(|frame| {
            let Frame { function, file, line, library, build_id, kind, language } = *frame;
            (rank(function), library.map(rank), build_id.map(rank), file.map(rank), line, kind, language)
        });
        let origins = table.origins.ranks_by(|origin| {
            (origin.span, Vec::from_iter(origin.labels.iter().map(|(key, value)| (rank(*key), rank(*value)))))
        });
        Self { frames, origins }
    }
}

impl Rows for Table {
    fn parts(&self) -> &Table {
        self
    }

    fn sorted_rows(&self) -> Vec<(RowKey, Amount)> {
        let Ranks { frames, origins } = Ranks::new(self);
        let stacks = self.stacks.ranks_by(|stack| Vec::from_iter(stack.iter().map(|frame| frames[frame.index()])));
        let mut rows: Vec<_> = self.rows().collect();
        rows.sort_unstable_by_key(|(key, _)| {
            (key.event.index(), origins[key.origin.index()], stacks[key.stack.index()])
        });
        rows
    }

    fn frames_of(&self, stack: Id<Stack>) -> impl Iterator<Item = Id<Frame>> {
        self.stacks[stack].iter().copied()
    }
}
