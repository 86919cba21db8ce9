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

/// A sum that is being sorted.
struct Path {
    /// What it is sorted by next.
    step: u64,
    sum: u32,
    is_like_last: bool,
}

/// Sorts by the step that each has, and then two frames at a time. Comparing whole stacks, which lie all over memory,
/// takes several times as long.
fn sort_paths(paths: &mut [Path], frames_at: impl Fn(u32, usize) -> [u32; 2]) {
    let mut unsorted = vec![(paths, 0)];
    while let Some((paths, depth)) = unsorted.pop() {
        paths.sort_unstable_by_key(|path| path.step);
        for tied in paths.chunk_by_mut(|a, b| a.step == b.step).filter(|tied| tied.len() > 1) {
            let has_ended = depth > 0 && tied[0].step as u32 == 0;
            if has_ended {
                for path in &mut tied[1..] {
                    path.is_like_last = true;
                }
                continue;
            }
            for path in tied.iter_mut() {
                let [outer, inner] = frames_at(path.sum, depth);
                path.step = u64::from(outer) << 32 | u64::from(inner);
            }
            unsorted.push((tied, depth + 2));
        }
    }
}

impl Rows for ProfileRows<'_> {
    fn parts(&self) -> &Table {
        &self.parts
    }

    fn sorted_rows(&self) -> Vec<(RowKey, Amount)> {
        let ranks = Ranks::new(&self.parts);
        let has_row = |sum: &Sum| amount_of(sum) != Amount::default();
        let first_step = |(index, sum): (u32, &Sum)| {
            let (event, origin) = self.translation.event_and_origin(sum).filter(|_| has_row(sum))?;
            Some(Path {
                step: (event.index() as u64) << 32 | u64::from(ranks.origins[origin.index()]),
                sum: index,
                is_like_last: false,
            })
        };
        let mut paths: Vec<Path> = (0..).zip(&self.profile.sums).filter_map(first_step).collect();
        sort_paths(&mut paths, |sum, depth| {
            let mut frames = self.translation.frames_from(&self.profile.sums[sum as usize], depth);
            // Zero is for the end of a stack.
            [(); 2].map(|()| frames.next().map_or(0, |frame| ranks.frames[frame.index()] + 1))
        });
        let row_of = |same: &[Path]| {
            let (event, origin) = self.translation.event_and_origin(&self.profile.sums[same[0].sum as usize])?;
            let mut amount = Amount::default();
            for path in same {
                amount += amount_of(&self.profile.sums[path.sum as usize]);
            }
            Some((RowKey { event, origin, stack: Id::at(same[0].sum as usize) }, amount))
        };
        paths.chunk_by(|_, next| next.is_like_last).filter_map(row_of).collect()
    }

    fn frames_of(&self, stack: Id<Stack>) -> impl Iterator<Item = Id<Frame>> {
        self.translation.frames_of(self.sum(stack))
    }
}
