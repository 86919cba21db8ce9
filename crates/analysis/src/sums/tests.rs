use super::*;
use crate::profile::Profile;
use crate::selection::{Selection, Times};
use crate::testing::program::{at, start_of};
use crate::testing::{APP, Recording, SampleSpec, fold, owned, periods_by_stack, sample, seeded, with_stacks};
use oxperf_base::{Cpu, Nanos, Pid, Tid};
use oxperf_format::attr::SampleType;
use oxperf_format::metadata::EventIndex;
use oxperf_format::record::{kind, misc};
use oxperf_format::sideband::Sideband;
use proptest::collection::vec;
use proptest::prelude::*;
use std::collections::BTreeMap;

fn collect(recording: &Recording, request: &ProfileRequest) -> Profile {
    Profile::collect(&recording.analysis(1), request).unwrap()
}

fn periods(profile: &Profile) -> Vec<u64> {
    profile.sums.iter().map(|sum| sum.weight.period).collect()
}

/// Each sum's value of the first dimension.
fn values(profile: &Profile) -> Vec<String> {
    let text = |sum| match &profile.context(sum).values[0] {
        Value::Access(access) => format!("{:#x}", access.address.0),
        Value::Number(number) => number.to_string(),
        Value::Text(text) | Value::Distinct(_, text) => text.to_string(),
        Value::Code(frame) => fold(profile, &[*frame]),
    };
    profile.sums.iter().map(text).collect()
}

fn by(dimension: Dimension) -> ProfileRequest {
    ProfileRequest { dimensions: vec![dimension], ..ProfileRequest::default() }
}

#[test]
fn samples_with_one_stack_are_one_sum() {
    let recording = Recording::of_stacks(&[("main;leaf", 1), ("work;leaf", 2), ("main;leaf", 4), ("main", 8)]);
    let profile = recording.profile();
    assert_eq!(periods_by_stack(&profile), owned(&[("main", 8), ("main;leaf", 5), ("work;leaf", 2)]));
    assert_eq!(periods(&profile), [5, 2, 8]);
    assert_eq!(profile.totals, [Weight { samples: 4, period: 15 }, Weight::default()]);

    let flat = collect(&recording, &ProfileRequest::default());
    assert_eq!(periods_by_stack(&flat), owned(&[("leaf", 7), ("main", 8)]));
    assert!(!flat.has_stacks());
}

#[test]
fn events_threads_and_names_keep_samples_apart() {
    let mut recording = Recording::of_program("app");
    for _ in 0..2 {
        recording.add(sample("leaf", 1)).add(SampleSpec { event: 1, ..sample("leaf", 2) });
        recording.add(SampleSpec { event: 1, tid: APP + 1, ..sample("leaf", 4) });
    }
    recording.note(1, Sideband::Comm { pid: Pid(APP), tid: Tid(APP), name: b"renamed", is_exec: false });
    recording.add(sample("leaf", 16));
    for request in [with_stacks(), ProfileRequest::default()] {
        let profile = collect(&recording, &request);
        assert_eq!(periods(&profile), [2, 4, 8, 16]);
        assert_eq!(&*profile.context(&profile.sums[3]).comm, "renamed");
    }
}

#[test]
fn weights_saturate() {
    let profile = Recording::of_stacks(&[("leaf", u64::MAX), ("leaf", 2), ("main", 2)]).profile();
    assert_eq!(profile.total(&[EventIndex(0), EventIndex(1)]), Weight { samples: 3, period: u64::MAX });
}

#[test]
fn samples_outside_the_selected_times_and_cpus_count_for_nothing() {
    let mut recording = Recording::of_program("app");
    for (time, cpu, period) in [(1, 0, 1), (5, 0, 2), (5, 1, 4), (9, 0, 8)] {
        recording.add(SampleSpec { time, cpu, ..sample("leaf", period) });
    }
    let selection = Selection { times: Times::new([Nanos(5)..=Nanos(9)]), cpus: vec![Cpu(0)], ..Selection::default() };
    assert_eq!(collect(&recording, &ProfileRequest { selection, ..with_stacks() }).totals[0].period, 10);
    assert_eq!(values(&collect(&recording, &by(Dimension::Cpu))), ["0", "1"]);
    assert_eq!(values(&collect(&recording, &by(Dimension::Time))), ["1", "5", "9"]);
    assert_eq!(values(&collect(&recording, &by(Dimension::Trace))), ["N/A"]);
}

#[test]
fn a_cgroup_goes_by_its_path() {
    let mut recording = Recording::of_program("app");
    recording.attr().sample_type |= SampleType::CGROUP;
    recording.note(0, Sideband::Cgroup { id: 7, path: b"/web" });
    for id in [7, 8, 0] {
        recording.add(SampleSpec { tail: vec![id], ..sample("leaf", 1) });
    }
    assert_eq!(values(&collect(&recording, &by(Dimension::Cgroup))), ["/web", "unknown", "N/A"]);
}

#[test]
fn each_branch_counts_once() {
    let mut recording = Recording::of_program("app");
    recording.attr().sample_type |= SampleType::BRANCH_STACK;
    let (mispredicted, predicted_in_five_cycles) = (1, 2 | 5 << 4);
    let call = [at("main"), at("work"), mispredicted];
    let tail = [&[3][..], &call, &[at("work"), at("leaf"), predicted_in_five_cycles], &call].concat();
    recording.add(SampleSpec { tail, ..sample("leaf", 1000) });
    for (dimension, expected) in [
        (Dimension::BranchSource, ["main", "work"]),
        (Dimension::BranchTarget, ["work", "leaf"]),
        (Dimension::BranchCycles, ["-", "5"]),
        (Dimension::Mispredicted, ["Y", "N"]),
    ] {
        let profile = collect(&recording, &ProfileRequest { weighting: Weighting::Branches, ..by(dimension) });
        assert_eq!((values(&profile), periods(&profile)), (expected.map(String::from).to_vec(), vec![2, 1]));
    }
}

#[test]
fn a_memory_access_counts_for_its_latency() {
    let mut recording = Recording::of_program("app");
    recording.attr().sample_type |= SampleType::WEIGHT_STRUCT;
    for weight in [9 << 32 | 30, 0] {
        recording.add(SampleSpec { tail: vec![weight], ..sample("leaf", 1000) });
    }
    let profile = collect(&recording, &ProfileRequest { weighting: Weighting::MemoryLatency, ..by(Dimension::Weight) });
    assert_eq!(periods(&profile), [30, 1]);
    assert_eq!(values(&profile), ["30", "0"]);
    assert_eq!(values(&collect(&recording, &by(Dimension::InstructionLatency))), ["9", "0"]);
}

#[test]
fn data_goes_by_its_symbol_its_cache_line_and_its_file() {
    let mut recording = Recording::of_program("app");
    recording.attr().sample_type |= SampleType::ADDR;
    let thread = u64::from(APP) << 32 | u64::from(APP);
    for address in [start_of("leaf") + 1, 0x9000_007f] {
        recording.raw(kind::SAMPLE, misc::USER, &[1, at("main"), thread, 1, address, 0, 1, 0]);
    }
    let values_of = |dimension| values(&collect(&recording, &by(dimension)));
    assert_eq!(values_of(Dimension::DataSymbol), ["[.] leaf+0x1", "[.] 0x000000009000007f"]);
    assert_eq!(values_of(Dimension::DataCacheLine)[1], "[.] 0x0000000090000040");
    assert_eq!(values_of(Dimension::DataObject), ["app", "[unknown]"]);
    assert_eq!(values_of(Dimension::Access)[1], "0x9000007f");
}

#[test]
fn decay_takes_an_eighth_and_forgets_what_is_far_below_one_sample() {
    // The mean period is 800, so a sum must keep more than 100.
    let mut recording = Recording::of_program("app");
    recording.add(SampleSpec { tid: APP + 1, ..sample("parse", 115) });
    for (stack, period) in [("main;leaf", 952); 9].into_iter().chain([("work", 116), ("bare", 801)]) {
        recording.add(sample(stack, period));
    }
    let analysis = recording.analysis(1);
    let mut collector = Collector::default();
    let batch = analysis.next_batch().unwrap().unwrap();
    collector.add_batch(&with_stacks(), &mut analysis.resolver(), &batch);
    collector.decay();
    let weights = |collector: &Collector| {
        let profile = Profile::from_collectors(&analysis, &with_stacks(), vec![collector.clone()]).unwrap();
        profile.sums.iter().map(|sum| (sum.weight.samples, sum.weight.period)).collect::<Vec<_>>()
    };
    assert_eq!(weights(&collector), [(7, 7497), (1, 101), (1, 700)]);
    collector.add_batch(&with_stacks(), &mut analysis.resolver(), &batch);
    assert_eq!(weights(&collector), [(16, 16065), (2, 217), (2, 1501), (1, 115)]);
}

fn any_sample() -> impl Strategy<Value = (String, SampleSpec)> {
    let stack =
        vec(prop::sample::select(&["main", "work", "parse", "leaf"][..]), 1..5).prop_map(|names| names.join(";"));
    (stack, 0..2usize, APP..APP + 3, 0..1000u64)
        .prop_map(|(stack, event, tid, period)| (stack.clone(), SampleSpec { event, tid, ..sample(&stack, period) }))
}

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn sums_add_up_to_their_samples_on_any_number_of_threads(samples in vec(any_sample(), 2000..3000)) {
        let mut recording = Recording::of_program("app");
        let mut expected = BTreeMap::<_, Weight>::new();
        let mut totals = vec![Weight::default(); 2];
        for (index, (stack, sample)) in samples.into_iter().enumerate() {
            let weight = Weight { samples: 1, period: sample.period };
            *expected.entry((sample.event, sample.tid, stack)).or_default() += weight;
            totals[sample.event] += weight;
            recording.add(sample);
            if index % 100 == 0 {
                recording.end_round();
            }
        }
        for threads in [1, 2, 5] {
            let profile = Profile::collect(&recording.analysis(threads), &with_stacks()).unwrap();
            let mut found = BTreeMap::<_, Weight>::new();
            for sum in &profile.sums {
                let key = (sum.event.index(), profile.context(sum).tid.0, fold(&profile, profile.stack(sum)));
                *found.entry(key).or_default() += sum.weight;
            }
            prop_assert_eq!(&found, &expected);
            prop_assert_eq!(&profile.totals, &totals);
            prop_assert!(profile.sums.len() <= threads * expected.len());
        }
    }
}
