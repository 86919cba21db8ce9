use super::*;
use crate::profile::Profile;
use crate::sums::{Dimension, ProfileRequest};
use crate::testing::{PREEMPTED, Recording, SampleSpec, owned, periods_by_stack, sample, wait, with_stacks};

fn during(ranges: &[(u64, u64)]) -> Selection {
    let times = Times::new(ranges.iter().map(|(first, last)| Nanos(*first)..=Nanos(*last)));
    Selection { times, ..Selection::default() }
}

fn collect(recording: &Recording, selection: Selection) -> Profile {
    let request = ProfileRequest { selection, dimensions: vec![Dimension::Time], ..with_stacks() };
    Profile::collect(&recording.analysis(1), &request).unwrap()
}

/// Blocked from 100 to 200, preempted until 230, and then seen running.
fn stall() -> Recording {
    Recording::of_wall_clock([
        wait("main;work", 100, 200),
        SampleSpec { event: PREEMPTED, ..wait("main", 200, 230) },
        SampleSpec { time: 240, ..sample("main;leaf", 10) },
    ])
}

#[test]
fn the_selected_time_of_an_interval_counts_each_moment_once() {
    let selected = |ranges| during(ranges).selected_time(Nanos(100)..Nanos(200)).0;
    assert_eq!(selected(&[]), 100);
    assert_eq!(selected(&[(0, 100), (200, 300)]), 0);
    assert_eq!(selected(&[(90, 110), (150, 160), (155, 170), (195, 300)]), 35);
}

#[test]
fn a_window_clips_the_waits_that_cross_it_but_not_other_samples() {
    let periods = |ranges| periods_by_stack(&collect(&stall(), during(ranges)));
    assert_eq!(periods(&[(120, 130)]), owned(&[("main;work", 10)]));
    assert_eq!(periods(&[(0, 105), (190, 210)]), owned(&[("main", 10), ("main;work", 15)]));
    assert_eq!(periods(&[(239, 241)]), owned(&[("main;leaf", 10)]));
    assert_eq!(periods(&[(0, 100), (230, 239)]), []);
}

#[test]
fn a_clipped_wait_ends_with_its_last_selected_part() {
    let profile = collect(&stall(), during(&[(110, 120), (150, 160)]));
    assert_eq!(
        profile.sums.iter().map(|sum| (profile.time(sum).0, sum.weight.period)).collect::<Vec<_>>(),
        [(160, 20)]
    );
}

#[test]
fn adjoining_windows_add_up_to_the_whole() {
    let total = |range| collect(&stall(), during(&[range])).totals.iter().map(|weight| weight.period).sum::<u64>();
    assert_eq!([(100, 133), (133, 200), (200, 201), (201, 240)].map(total), [33, 67, 1, 39]);
}

#[test]
fn the_span_begins_with_the_earliest_wait() {
    let hung = Recording::of_wall_clock([wait("main", 300, 500), SampleSpec { tid: 101, ..wait("work", 100, 501) }]);
    assert_eq!(hung.analysis(1).time_span().unwrap(), Nanos(100)..=Nanos(501));
    assert_eq!(hung.analysis(1).first_sample_time().unwrap(), Some(Nanos(500)));
}

#[test]
fn the_waits_that_perf_has_added_up_are_in_no_window_and_no_span() {
    let mut recording = stall();
    recording.add(SampleSpec { time: 0xffff_ffff_0000_0001, ..wait("leaf", 0, 7) });
    assert_eq!(recording.analysis(1).time_span().unwrap(), Nanos(100)..=Nanos(240));
    assert_eq!(periods_by_stack(&collect(&recording, during(&[(235, u64::MAX)]))), owned(&[("main;leaf", 10)]));
    assert_eq!(periods_by_stack(&collect(&recording, during(&[])))[0], ("leaf".to_owned(), 7));
}
