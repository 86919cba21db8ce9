use crate::testing::program::at;
use crate::testing::{APP, Recording, SampleSpec, owned, periods_by_stack, sample, sample_at};
use oxperf_format::attr::{AttrFlags, ReadFormat, SampleType};
use oxperf_format::record::{kind, misc};
use oxperf_format::sample::context;
use oxperf_format::sideband::Sideband;

#[test]
fn each_member_of_a_group_has_a_sample_for_what_it_has_counted_since_the_last() {
    let mut recording = Recording::of_program("app");
    recording.attr().sample_type |= SampleType::READ;
    recording.attr().read_format = ReadFormat::GROUP | ReadFormat::ID;
    for (clock, faults) in [(100, 3), (250, 3), (300, 7)] {
        recording.add(SampleSpec { reading: vec![2, clock, 1, faults, 2], ..sample("leaf", 1) });
    }
    let batch = recording.analysis(1).next_batch().unwrap().unwrap();
    let periods: Vec<_> = batch.observations().map(|seen| (seen.item.event.index(), seen.sample.period)).collect();
    assert_eq!(periods, [(0, 100), (1, 3), (0, 150), (0, 50), (1, 4)]);
}

#[test]
fn a_sample_waits_for_its_user_frames_and_is_kept_if_they_never_come() {
    let mut recording = Recording::of_program("app");
    recording.attr().set(AttrFlags::DEFER_CALLCHAIN, true);
    let deferred =
        |cookie, period| SampleSpec { callchain: vec![context::USER_DEFERRED, cookie], ..sample("bare", period) };
    recording.add(deferred(6, 1)).add(deferred(7, 2));
    let thread = u64::from(APP) << 32 | u64::from(APP);
    recording.raw(kind::CALLCHAIN_DEFERRED, misc::USER, &[7, 2, at("leaf"), at("main"), thread, 2, 0, 1]);
    recording.add(SampleSpec { time: 3, ..deferred(8, 4) });
    assert_eq!(periods_by_stack(&recording.profile()), owned(&[("bare", 5), ("main;leaf", 2)]));
}

#[test]
fn a_sample_knows_how_many_threads_were_running() {
    let switch = |is_out| Sideband::Switch { is_out, preempted: false, other: None };
    let mut recording = Recording::empty();
    for (time, tid, is_out) in [(1, 1, false), (2, 2, false), (3, 0, false), (4, 3, false), (5, 1, true)] {
        recording.note_by(tid, misc::USER, time, switch(is_out)).add(sample_at(time));
    }
    let batch = recording.analysis(1).next_batch().unwrap().unwrap();
    assert_eq!(batch.items.iter().map(|item| item.parallelism).collect::<Vec<_>>(), [1, 2, 2, 3, 2]);
}

#[test]
fn other_records_are_tallied_but_in_batches_only_on_request() {
    let recording = Recording::of_stacks(&[("leaf", 1)]);
    let (usual, whole) = (recording.analysis(1), recording.analysis(1));
    whole.keep_all_records();
    for (analysis, expected) in [(usual, 1), (whole, 3)] {
        let items: usize = std::iter::from_fn(|| analysis.next_batch().unwrap()).map(|batch| batch.items.len()).sum();
        assert_eq!(items, expected);
        assert_eq!(analysis.tally().records, [(kind::MMAP, 1), (kind::COMM, 1)].into());
        assert_eq!(analysis.tally().samples, [1, 0]);
    }
}
