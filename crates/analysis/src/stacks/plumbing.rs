//! Folds away the native frames that only run the frames of a language. The recorder has marked them.

use super::site::StackEntry;
use oxperf_base::Address;
use oxperf_format::language_frames::FrameMark;
use oxperf_format::sample::{Sample, context};

/// Leaves each mark bare, and unless `keeps_plumbing`, takes out what it says is that. `frames` are those of user code.
/// Gives how many are left.
pub(super) fn fold(frames: &mut [StackEntry], keeps_plumbing: bool) -> usize {
    let mut kept = 0;
    // How many of those, counted from the last, are native.
    let mut natives = 0;
    let mut still_to_skip = 0;
    for index in 0..frames.len() {
        let mut entry = frames[index];
        if let Some(mark) = FrameMark::at(entry.address) {
            if !keeps_plumbing {
                kept -= mark.inner_plumbing.min(natives);
                still_to_skip = mark.outer_plumbing;
            }
            entry.address = FrameMark::bare(mark.number).address();
            natives = 0;
        } else if still_to_skip > 0 {
            still_to_skip -= 1;
            continue;
        } else {
            natives += 1;
        }
        frames[kept] = entry;
        kept += 1;
    }
    kept
}

/// The mark that takes the place of the sampled instruction, if one does.
pub(super) fn leaf_mark(sample: &Sample, keeps_plumbing: bool) -> Option<Address> {
    let mut words = sample.callchain.iter();
    words.next().filter(|word| *word == context::USER)?;
    let (depth, mark) = words.enumerate().find_map(|(depth, word)| Some((depth, FrameMark::at(Address(word))?)))?;
    let folded = if keeps_plumbing { 0 } else { mark.inner_plumbing };
    (depth <= folded).then(|| FrameMark::bare(mark.number).address())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stacks::SiteId;

    fn mark(number: u32, inner_plumbing: usize, outer_plumbing: usize) -> u64 {
        FrameMark { number, inner_plumbing, outer_plumbing }.address().0
    }

    fn folded(chain: &[u64], keeps_plumbing: bool) -> Vec<u64> {
        let entry = |address: &u64| StackEntry { address: Address(*address), site: SiteId::default() };
        let mut frames: Vec<StackEntry> = chain.iter().map(entry).collect();
        let kept = fold(&mut frames, keeps_plumbing);
        frames[..kept].iter().map(|entry| entry.address.0).collect()
    }

    #[test]
    fn only_what_a_mark_counts_is_folded() {
        let chain = [1, 2, 3, mark(0, 2, 1), 4, 5, 6, mark(1, 1, 0), mark(2, 0, 1), 7, 8];
        let [a, b, c] = [0, 1, 2].map(|number| mark(number, 0, 0));
        assert_eq!(folded(&chain, false), [1, a, 5, b, c, 8]);
        assert_eq!(folded(&chain, true), [1, 2, 3, a, 4, 5, 6, b, c, 7, 8]);
    }

    #[test]
    fn counts_that_are_too_large_never_cost_a_mark() {
        assert_eq!(folded(&[1, mark(0, 9, 9), 2, mark(1, 9, 9)], false), [mark(0, 0, 0), mark(1, 0, 0)]);
    }
}
