//! Which sums a grouping shows, for views that have no rows.

use super::Grouper;
use crate::profile::Sum;

impl Grouper<'_> {
    /// Whether a sum counts as the own weight of a row.
    pub fn shows(&self, sum: &Sum) -> bool {
        self.contexts.of_item[sum.context.index()].is_some()
            && self.frames.of_item[sum.leaf.index()].is_some()
            && self.shows_frame[sum.leaf.index()]
    }
}

#[cfg(test)]
mod tests {
    use crate::query::histogram::{Grouper, Grouping};
    use crate::selection::Selection;
    use crate::testing::Recording;
    use oxperf_format::metadata::EventIndex;

    #[test]
    fn the_sums_that_are_shown_are_those_that_rows_have() {
        let profile = Recording::of_stacks(&[("main;work", 1), ("main;leaf", 2)]).profile();
        let only_leaf = Selection { symbols: vec!["leaf".to_owned()], ..Selection::default() };
        for (grouping, expected) in [
            (Grouping::default(), 3),
            (Grouping { selection: only_leaf, ..Grouping::default() }, 2),
            (Grouping { hide_user: true, ..Grouping::default() }, 0),
            (Grouping { socket: Some(1), ..Grouping::default() }, 0),
        ] {
            let grouper = Grouper::new(&profile, &grouping, 1);
            let shown: u64 = profile.sums.iter().filter(|sum| grouper.shows(sum)).map(|sum| sum.weight.period).sum();
            let in_rows: u64 = grouper.rows(&[EventIndex::FIRST]).iter().map(|row| row.weights.own.period).sum();
            assert_eq!([shown, in_rows], [expected; 2]);
        }
    }
}
