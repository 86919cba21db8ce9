//! A profile as the rows of a table, without a second copy of its stacks.

use super::translation::{Common, Translation, amount_of};
use crate::profile::{Measure, Profile, Sum};
use oxperf_fleet::table::{Amount, Frame, Id, Ranks, RowKey, Rows, Stack, Table};

/// The same rows as [`super::of_profile`] gives. A stack's id is that of a sum that has it.
pub struct ProfileRows<'a> {
    profile: &'a Profile,
    parts: Table,
    translation: Translation<'a>,
}

impl<'a> ProfileRows<'a> {
    /// Of some measures of a profile that has stacks and the [`super::dimensions`].
    pub fn new(profile: &'a Profile, measures: &[Measure], common: &Common) -> Self {
        let mut parts = Table::default();
        parts.lost = profile.ledger.lost();
        Self { profile, translation: Translation::new(&mut parts, profile, measures, common), parts }
    }

    fn sum(&self, stack: Id<Stack>) -> &'a Sum {
        &self.profile.sums[stack.index()]
    }
}

impl Rows for ProfileRows<'_> {
    fn parts(&self) -> &Table {
        &self.parts
    }

    fn sorted_rows(&self) -> Vec<(RowKey, Amount)> {
        let ranks = Ranks::new(&self.parts);
        let row_of = |(index, sum)| {
            let (event, origin) = self.translation.event_and_origin(sum)?;
            Some((RowKey { event, origin, stack: Id::at(index) }, amount_of(sum)))
        };
        let mut rows: Vec<_> = self.profile.sums.iter().enumerate().filter_map(row_of).collect();
        rows.retain(|(_, amount)| *amount != Amount::default());
        let group = |key: &RowKey| (key.event.index(), ranks.origins[key.origin.index()]);
        let steps = |key: &RowKey| self.frames_of(key.stack).map(|frame| ranks.frames[frame.index()]);
        let compare = |a: &RowKey, b: &RowKey| group(a).cmp(&group(b)).then_with(|| steps(a).cmp(steps(b)));
        rows.sort_unstable_by(|(a, _), (b, _)| compare(a, b));
        rows.dedup_by(|(later, amount), (kept, total)| {
            let is_same = compare(later, kept).is_eq();
            if is_same {
                *total += *amount;
            }
            is_same
        });
        rows
    }

    fn frames_of(&self, stack: Id<Stack>) -> impl Iterator<Item = Id<Frame>> {
        self.translation.frames_of(self.sum(stack))
    }
}
