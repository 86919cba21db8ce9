//! A profile in other tools' formats.

pub mod firefox;
pub mod folded;
pub mod jsonl;
pub mod perf_json;
pub mod pprof;

use oxperf_analysis::profile::{Measure, Profile, Sum};

/// The sums of a profile that tells times apart, each with the index of its measure, the earliest first.
fn in_time_order<'a>(profile: &'a Profile, measures: &'a [Measure]) -> Vec<(usize, &'a Sum)> {
    let of_measure = |(index, measure): (usize, &'a Measure)| {
        profile.sorted_sums(&measure.events).into_iter().map(move |sum| (index, sum))
    };
    let mut sums: Vec<_> = measures.iter().enumerate().flat_map(of_measure).collect();
    sums.sort_by_cached_key(|(_, sum)| profile.time(sum));
    sums
}
