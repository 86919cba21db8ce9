//! Each cause gives its own sentence and its own cure, and no other's.

use super::*;
use crate::profile::Profile;
use crate::testing::program::{BASE, SIZE, at};
use crate::testing::{APP, Recording, SampleSpec, mapping, sample, with_stacks};
use oxperf_base::{Diagnostic, Ledger, Loss, Nanos, Pid, StackFlaw};
use oxperf_format::activity::Activity;
use oxperf_format::attr::AttrFlags;
use oxperf_format::sample::context;
use oxperf_format::sideband::Sideband;

fn warnings(recording: &Recording) -> Vec<Diagnostic> {
    let analysis = recording.analysis(2);
    Profile::collect(&analysis, &with_stacks()).unwrap();
    analysis.quality().warnings()
}

fn lone(ip: u64) -> SampleSpec {
    SampleSpec { ip, callchain: Vec::new(), ..sample("leaf", 1) }
}

#[test]
fn a_wait_without_a_stack_and_a_false_caller_are_no_frames_without_names() {
    let mut recording = Recording::of_program("app");
    let callchain = vec![context::USER, at("work"), at("main"), 0x1234];
    recording.add(lone(0)).add(SampleSpec { callchain, ..sample("work", 1) });
    assert_eq!(warnings(&recording), []);
}

#[test]
fn an_address_without_a_mapping_is_put_down_to_lost_records_only_if_there_are_any() {
    let mut recording = Recording::of_program("app");
    recording.add(lone(0x1234));
    let seen =
        "100.0% of frames have no name\n  [unknown]: the recording tells of no mapping at these addresses (100.0%)";
    assert_eq!(warnings(&recording), [Diagnostic::without_help(seen)]);
    recording.note(2, Sideband::Lost { id: 1, count: 1 });
    assert_eq!(warnings(&recording)[1], Diagnostic::new(seen, KEEP_MAPPINGS));
}

#[test]
fn each_module_is_listed_with_its_own_cause_and_share_the_largest_first() {
    let mut recording = Recording::of_program("app");
    recording.note(0, Sideband::Mmap(mapping(APP, 0x50_0000, SIZE, "//anon")));
    recording.note(0, Sideband::Mmap(mapping(APP, 0x60_0000, SIZE, "/missing")));
    for (ip, count) in [(at("leaf"), 4), (0x60_0010, 1), (0x50_0010, 3), (BASE + SIZE - 1, 2)] {
        for _ in 0..count {
            recording.add(lone(ip));
        }
    }
    let [Diagnostic { cause, cures }] = &warnings(&recording)[..] else { panic!() };
    let expected = [
        "60.0% of frames have no name",
        "  /tmp/perf-100.map: not found, for code that was made at run time (30.0%)",
        "  /app: none of its symbols covers these addresses (20.0%)",
        "  /missing: not found (10.0%)",
    ];
    assert_eq!(Vec::from_iter(cause.lines()), expected);
    assert!(
        cures.len() == 2 && cures[0].ends_with("a perf map or a jitdump file") && cures[1] == FIND_FILES,
        "{cures:?}"
    );
}

fn of_stacks(whole: u64, flaws: &[(StackFlaw, &str, u64)]) -> Ledger {
    let mut ledger = Ledger::default();
    ledger.unwound.whole = whole;
    for (flaw, file, count) in flaws {
        *if *flaw == StackFlaw::NoSnapshot { &mut ledger.unwound.skipped } else { &mut ledger.unwound.broken } += count;
        ledger.flaws.enter(*flaw, file, *count);
    }
    ledger
}

#[test]
fn the_recorder_is_blamed_only_for_the_snapshots_that_it_dropped() {
    let mut ledger = of_stacks(50, &[(StackFlaw::NoSnapshot, "", 50)]);
    let text = |ledger: &Ledger| stack_warning(ledger, true).unwrap().to_string();
    assert!(text(&ledger).contains("\n  50.0% have no snapshot") && !text(&ledger).contains("fell behind"));
    ledger.enter(Loss::SnapshotDropped, 40);
    assert!(text(&ledger).contains("\n  40.0% lost their snapshots because the recorder fell behind\n  10.0% have no"));
}

#[test]
fn broken_stacks_are_listed_by_cause_with_their_largest_files() {
    let rule = |file, count| (StackFlaw::NoRule, file, count);
    let flaws = [
        rule("/a", 1),
        rule("/b", 4),
        rule("/c", 3),
        rule("/d", 2),
        (StackFlaw::InJitCode, "", 30),
        (StackFlaw::FileGone, "/e", 1),
    ];
    let Diagnostic { cause, cures } = stack_warning(&of_stacks(59, &flaws), false).unwrap();
    let expected = [
        "41.0% of stacks are broken",
        "  30.0% end in JIT code whose frame pointer leads to no caller",
        "  10.0% end in code with neither unwind tables nor frame pointers: /b, /c, /d and 1 more",
    ];
    assert_eq!(Vec::from_iter(cause.lines()), expected);
    assert!(cures.len() == 2 && cures[0].contains("frames of Java and Node"), "{cures:?}");
}

/// Of a clock at 1,000 Hz.
fn explain<T>(user_only: bool, samples: u64, activity: Activity, ask: impl Fn(&Yield) -> T) -> T {
    let mut recording = Recording::empty();
    recording.attr().sample_period = 1000;
    recording.attr().set(AttrFlags::FREQ, true);
    recording.attr().set(AttrFlags::EXCLUDE_KERNEL, user_only);
    ask(&Yield { activity: &activity, metadata: &recording.metadata, samples })
}

fn spent(elapsed: u64, user: u64, system: u64) -> Activity {
    let [elapsed, user, system] = [elapsed, user, system].map(Nanos::from_millis);
    Activity { elapsed, user, system, ..Activity::default() }
}

#[test]
fn tasks_that_are_shorter_than_a_period_are_told_of_with_a_rate_that_sees_them() {
    let brief = Activity { tasks_started: 1499, ..spent(200, 100, 50) };
    let expected = Diagnostic::new(
        "7 samples stand for 0.01 s of the 0.15 s of CPU time that was used: 1499 threads or processes ran for 0.10 ms \
         on average, and each is first sampled after 1.00 ms",
        "sample faster (`-F 40000`), or whole CPUs (`-a`, as root)",
    );
    assert_eq!(explain(false, 7, brief.clone(), |found| found.warning()), Some(expected));
    assert_eq!(explain(false, 75, brief, |found| found.warning()), None);
}

#[test]
fn time_that_is_missing_for_no_known_reason_is_only_stated() {
    let warning = |user_only, activity| explain(user_only, 10, activity, |found| found.warning());
    let cause = warning(false, spent(900, 10, 890)).unwrap().cause;
    assert_eq!(cause, "10 samples stand for 0.01 s of the 0.90 s of CPU time that was used");
    assert_eq!([warning(true, spent(900, 10, 890)), warning(false, spent(400, 10, 390))], [None, None]);
}

#[test]
fn earlier_children_are_named_where_they_did_most_of_the_work() {
    let warning = |own| {
        let (time_of_earlier_children, earlier_children) = (Nanos::from_millis(300), vec![Pid(7), Pid(9)]);
        let activity = Activity { time_of_earlier_children, earlier_children, ..spent(900, own, 0) };
        explain(false, own, activity, |found| found.warning())
    };
    assert_eq!(warning(0).unwrap().cures, ["add `--descendants`, or name them too: `-p 7,9`"]);
    assert_eq!(warning(400), None);
}

#[test]
fn only_a_brief_run_is_told_to_record_for_longer() {
    let cure = |user_only, activity| explain(user_only, 0, activity, |found| found.why_none().cures.concat());
    assert!(cure(false, spent(1, 0, 1)).starts_with("record for longer"));
    assert!(cure(false, spent(2000, 0, 1)).contains("`--wall`"));
    assert!(cure(true, spent(900, 0, 900)).starts_with("record the kernel too"));
    let is_noted = |samples| explain(false, samples, spent(2000, 30, 0), |found| found.note().is_some());
    assert_eq!([is_noted(19), is_noted(30)], [true, false]);
    let note = explain(true, 4, spent(900, 4, 896), |found| found.note()).unwrap();
    assert_eq!(note.cause, "the event leaves out the kernel, where 0.90 s of 0.90 s of CPU time was spent");
}
