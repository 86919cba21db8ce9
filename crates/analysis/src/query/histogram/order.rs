//! The order of rows: the heaviest first, and then by their cells.

use super::classes::{Classes, Ranks, RowKey};
use super::keys::Key;

/// Tells the order of nearly all rows of equal weight. The keys of a row are of its context or of its frame, and this
/// knows the first stretch of each.
pub(super) struct CellOrder {
    contexts: Ranks,
    frames: Ranks,
    starts_with_code: bool,
}

impl CellOrder {
    pub fn new(keys: &[Key], contexts: &Classes, frames: &Classes) -> Self {
        let is_code = |key: &Key| matches!(key, Key::Code(_));
        // The text of a sum is not its class's, so from there on only the cells themselves can tell.
        let known = keys.split(|key| matches!(key, Key::Summed(_))).next().unwrap_or_default();
        let length_of_first = |of_code: bool| {
            let mut stretches = known.chunk_by(|a, b| is_code(a) == is_code(b));
            stretches.find(|stretch| is_code(&stretch[0]) == of_code).map_or(0, <[Key]>::len)
        };
        Self {
            contexts: contexts.ranks(length_of_first(false)),
            frames: frames.ranks(length_of_first(true)),
            starts_with_code: keys.first().is_some_and(is_code),
        }
    }

    pub fn rank(&self, key: RowKey) -> [u32; 2] {
        let (context, frame) = (self.contexts.of(key.contexts), self.frames.of(key.frames));
        if self.starts_with_code { [frame, context] } else { [context, frame] }
    }
}
