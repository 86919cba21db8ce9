//! From the records of switches to the samples of a thread's time. Times are microseconds.

use super::{Look, Note, Thresholds, WallClock, WallClockSettings};
use crate::Rewrite;
use crate::testing::*;
use oxperf_analysis::feed::Observation;
use oxperf_analysis::profile::{Waiting, is_of_wakers, waiting_of};
use oxperf_base::{Address, Cpu, Ledger, Tid};
use oxperf_format::sideband::Sideband;
use oxperf_format::waits::{Reason, WaitDetails, Waking};
use std::sync::{Arc, OnceLock};

const HARD_INTERRUPT: u8 = 0x08;

/// Such as `7 blocked 300 at 10`, with the details that it has.
fn describe(Observation { sample, event, .. }: &Observation) -> String {
    let (tid, ip) = (sample.origin.tid, sample.ip.0);
    if is_of_wakers(event) {
        return format!("{tid} {:?} at {ip:x}", Waking::parse(sample.raw).unwrap());
    }
    let state = waiting_of(event).map_or("running", Waiting::state);
    let mut text = format!("{tid} {state} {} at {ip:x}", sample.period as f64 / 1000.0);
    let WaitDetails { reason, began_earlier, is_unfinished, is_uncertain, summed } = WaitDetails::parse(sample.raw);
    let words = [
        (reason != Reason::Unknown, reason.name().to_owned()),
        (began_earlier, "earlier".to_owned()),
        (is_unfinished, "unfinished".to_owned()),
        (is_uncertain, "uncertain".to_owned()),
        (summed > 0, format!("x{summed}")),
    ];
    for (_, word) in words.iter().filter(|(applies, _)| *applies) {
        text += &format!(" {word}");
    }
    text
}

fn samples_with(records: &Records, clock: WallClock) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("perf.data");
    records.store(&path, &Ledger::default());
    rewrite_in_place(&path, &Rewrite { wall_clock: Some(clock), ..Rewrite::default() });
    let analysis = open(&path);
    let names = Vec::from_iter(analysis.metadata().events().iter().map(|event| event.name.clone()));
    assert_eq!(names, ["cpu-clock", "offcpu-time", "preempted-time", "waker"]);
    let mut samples = Vec::new();
    while let Some(batch) = analysis.next_batch().unwrap() {
        samples.extend(batch.observations().map(|observation| describe(&observation)));
    }
    samples
}

fn ending_at(time: u64, settings: WallClockSettings) -> WallClock {
    WallClock { settings, end: Arc::new(OnceLock::from(microseconds(time))), ..WallClock::default() }
}

fn samples(records: &Records, end: u64, settings: WallClockSettings) -> Vec<String> {
    samples_with(records, ending_at(end, settings))
}

fn plain() -> WallClockSettings {
    WallClockSettings::default()
}

fn looked(records: &mut Records, tid: u32, since: u64, time: u64, ip: u64) {
    let look = Look { ip: Address(ip), stack_pointer: Address(0x8000), is_32_bit: false, stack: &[0; 8] };
    records.note(Note::Looked { since: microseconds(since), reason: Reason::Pipe }, tid, time, Some(&look));
}

#[test]
fn a_wait_lasts_from_its_sample_to_the_threads_return_whichever_of_the_two_comes_first() {
    let records = &mut Records::new();
    records.sample(origin(7, 100, SWITCH_ID), 0x10).blocks(7, 101).returns(7, 400);
    records.is_preempted(7, 500).sample(origin(7, 501, SWITCH_ID), 0x30).returns(7, 550);
    assert_eq!(samples(records, 1000, plain()), ["7 blocked 300 at 10", "7 preempted 50 at 30"]);
}

#[test]
fn a_switch_without_a_sample_is_a_wait_unless_a_filter_chooses_them() {
    let records = &mut Records::new();
    records.blocks(7, 100).returns(7, 130).blocks_at(7, 200, 0x10).returns(7, 240);
    assert_eq!(samples(records, 1000, plain()), ["7 blocked 30 at 0", "7 blocked 40 at 10"]);
    assert_eq!(samples(records, 1000, WallClockSettings { is_selective: true, ..plain() }), ["7 blocked 40 at 10"]);
}

#[test]
fn attached_threads_wait_unless_they_show_life_and_what_is_no_thread_never_does() {
    let records = &mut Records::new();
    for tid in 11..=15 {
        records.note(Note::Attached { is_runnable: tid == 15 }, tid, 100, None);
    }
    records.returns(11, 150).blocks(13, 160).returns(13, 170).exits(14, 170).blocks(14, 171).blocks(0, 180);
    records.is_forked(16, 200).blocks(11, 900);
    let expected = [
        "11 blocked 50 at 0 earlier",
        "13 blocked 10 at 0",
        "11 blocked 100 at 0 unfinished",
        "12 blocked 900 at 0 earlier unfinished",
    ];
    assert_eq!(samples(records, 1000, plain()), expected);
}

#[test]
fn a_thread_that_is_found_runnable_wants_a_cpu_until_it_shows_that_it_has_one() {
    let records = &mut Records::new();
    for tid in 1..=3 {
        records.note(Note::Attached { is_runnable: true }, tid, 100, None);
    }
    records.returns(1, 300).exits(1, 300).sample(origin(2, 400, CLOCK_ID), 0x20).exits(2, 400);
    let expected = ["1 preempted 200 at 0 earlier", "2 running 300 at 20", "3 preempted 900 at 0 earlier unfinished"];
    assert_eq!(samples(records, 1000, WallClockSettings { samples_running: true, ..plain() }), expected);
}

#[test]
fn a_wait_across_a_loss_is_uncertain_and_a_thread_that_is_silent_after_one_is_waiting() {
    let records = &mut Records::new();
    records.blocks_at(7, 100, 0x10).returns(8, 200).add(Sideband::Lost { id: CLOCK_ID, count: 9 }, 7, 300);
    records.returns(7, 400).blocks_at(7, 400, 0x20).returns(7, 500).exits(7, 500).returns(8, 90_200).exits(8, 90_200);
    let expected = ["7 blocked 300 at 10 uncertain", "7 blocked 100 at 20", "8 blocked 90000 at 0 uncertain"];
    assert_eq!(samples(records, 100_000, WallClockSettings { samples_running: true, ..plain() }), expected);
}

#[test]
fn a_very_long_wait_is_saved_in_parts_as_it_goes_on() {
    let records = &mut Records::new();
    records.blocks_at(7, 1_000_000, 0x10);
    for seconds in 2..=4 {
        records.note(Note::TimePasses, 0, seconds * 1_000_000, None);
    }
    let expected = ["7 blocked 2000000 at 10 unfinished", "7 blocked 1000010 at 10 earlier"];
    assert_eq!(samples(records.returns(7, 4_000_010), 5_000_000, plain()), expected);
}

#[test]
fn a_look_counts_only_for_a_wait_that_lasts_through_all_of_it() {
    let records = &mut Records::new();
    looked(records.blocks(7, 100), 7, 110, 120, 0x10);
    records.returns(7, 200).blocks(7, 210);
    looked(records, 7, 190, 220, 0x20);
    looked(records.returns(7, 300), 7, 290, 305, 0x30);
    records.blocks(7, 310).returns(7, 320);
    assert_eq!(samples(records, 1000, plain()), ["7 blocked 100 at 10 pipe", "7 blocked 90 at 0", "7 blocked 10 at 0"]);
}

#[test]
fn a_blocked_thread_that_is_found_runnable_waits_for_a_cpu_from_then() {
    let runnable = |since| Note::Runnable { since: microseconds(since) };
    let records = &mut Records::new();
    records.blocks(7, 100).note(runnable(90), 7, 2000, None).note(runnable(3000), 7, 3100, None).returns(7, 9000);
    assert_eq!(samples(records, 9000, plain()), ["7 blocked 3000 at 0", "7 preempted 5900 at 0"]);
}

#[test]
fn a_pause_clips_waits_and_running() {
    let records = &mut Records::new();
    records.blocks_at(7, 100, 0x10).returns(8, 150).note(Note::Paused, 0, 200, None).blocks(8, 300).returns(8, 400);
    records.blocks(8, 450).note(Note::Resumed, 0, 600, None).returns(7, 630).exits(7, 630).returns(8, 700);
    let expected = [
        "7 blocked 100 at 10 unfinished",
        "8 running 50 at 0",
        "7 blocked 30 at 10 earlier",
        "8 blocked 100 at 0 earlier",
        "8 running 300 at 0",
    ];
    assert_eq!(samples(records, 1000, WallClockSettings { samples_running: true, ..plain() }), expected);
}

#[test]
fn a_wait_that_outlasts_a_file_goes_on_in_the_next_with_its_stack() {
    let (sender, receiver) = std::sync::mpsc::channel();
    let clock = WallClock { to_next_file: Some(sender), ..ending_at(1000, plain()) };
    assert_eq!(samples_with(Records::new().blocks_at(7, 100, 0x10), clock), ["7 blocked 900 at 10 unfinished"]);
    let clock = WallClock { from_earlier_file: Some(receiver), ..ending_at(2000, plain()) };
    assert_eq!(samples_with(Records::new().returns(7, 1250), clock), ["7 blocked 250 at 10 earlier"]);
}

#[test]
fn a_threads_samples_add_up_to_its_life_and_the_clock_is_not_trusted_with_a_long_gap() {
    let records = &mut Records::new();
    records.is_forked(7, 100).returns(7, 130).blocks_at(7, 430, 0x10).returns(7, 500);
    records.sample(origin(7, 1000, CLOCK_ID), 0x20).sample(origin(7, 11_000, CLOCK_ID), 0x30).exits(7, 11_200);
    let expected = [
        "7 preempted 30 at 0",
        "7 blocked 70 at 10",
        "7 running 800 at 20",
        "7 running 1000 at 30",
        "7 running 9200 at 0",
    ];
    assert_eq!(samples(records, 12_000, WallClockSettings { samples_running: true, ..plain() }), expected);
}

/// Waits of 10 µs, one after another, of which those with an address are in the random sample.
fn short_waits(sampled: &[u64]) -> Records {
    let mut records = Records::new();
    for (time, ip) in (100..).step_by(20).zip(sampled) {
        if *ip != 0 {
            records.sample(origin(7, time, SPARSE_ID), *ip);
        }
        records.blocks(7, time).returns(7, time + 10);
    }
    records
}

#[test]
fn short_waits_share_the_stacks_of_a_random_sample_of_their_like_and_no_others() {
    let thresholds = Thresholds { estimated: microseconds(100), ..Thresholds::default() };
    let settings = WallClockSettings { thresholds, ..plain() };
    let mut records = short_waits(&[0xa, 0, 0, 0xb, 0, 0, 0xa, 0, 0]);
    records.blocks_at(7, 500, 0xc).returns(7, 510).blocks(7, 600).returns(7, 700).blocks(7, 800).returns(7, 890);
    let expected = [
        "7 blocked 10 at c",
        "7 blocked 100 at 0",
        "7 blocked 90 at 0 x1",
        "7 blocked 60 at a x6",
        "7 blocked 30 at b x3",
    ];
    assert_eq!(samples(&records, 1000, settings.clone()), expected);

    let mut records = short_waits(&[0, 0]);
    records.blocks_at(7, 500, 0xc).returns(7, 510);
    assert_eq!(samples(&records, 1000, settings), ["7 blocked 10 at c", "7 blocked 20 at 0 x2"]);
}

#[test]
fn waits_below_the_threshold_are_summed_by_stack_and_written_before_a_long_silence() {
    let thresholds = Thresholds { summed: microseconds(100), ..Thresholds::default() };
    let records = &mut Records::new();
    records.blocks_at(7, 100, 0xa).returns(7, 110).blocks_at(7, 120, 0xb).returns(7, 140);
    records.blocks_at(7, 150, 0xa).returns(7, 180).blocks_at(7, 200, 0xc).returns(7, 900_200);
    let expected = ["7 blocked 40 at a x2", "7 blocked 20 at b x1", "7 blocked 900000 at c"];
    assert_eq!(samples(records, 1_000_000, WallClockSettings { thresholds, ..plain() }), expected);
}

#[test]
fn the_first_waking_ends_the_blocking_and_the_rest_is_a_wait_for_a_cpu() {
    let records = &mut Records::new();
    records.returns(8, 50).wakes(8, 90, 7, 0x80, 0).blocks_at(7, 100, 0x10);
    records.wakes(8, 5100, 7, 0x81, 0).wakes(8, 5100, 7, 0x82, 0).returns(7, 5400);
    records.blocks_at(7, 6000, 0x20).wakes(8, 6010, 7, 0x83, 0).returns(7, 6020);
    records.blocks_at(7, 7000, 0x30).wakes(8, 7010, 7, 0x84, 0).returns(7, 8500);
    let expected = [
        "8 ByThread(7) at 81",
        "7 blocked 5000 at 10",
        "7 preempted 300 at 10",
        "8 ByThread(7) at 83",
        "7 blocked 20 at 20",
        "8 ByThread(7) at 84",
        "7 preempted 1500 at 30",
    ];
    let waking = format!("{:?}", Waking::ByThread(Tid(7)));
    assert_eq!(samples(records, 9000, plain()), expected.map(|text| text.replace("ByThread(7)", &waking)));
}

fn wakers(records: &Records, settings: WallClockSettings) -> Vec<String> {
    samples(records, 100_000, settings).into_iter().filter(|sample| sample.contains("By")).collect()
}

#[test]
fn interrupts_and_strangers_are_kept_only_if_asked_for_and_an_interrupt_is_nobodys() {
    let records = &mut Records::new();
    records.returns(8, 50).blocks(7, 100).wakes(8, 110, 7, 0x80, HARD_INTERRUPT).returns(7, 120);
    records.blocks(7, 200).wakes(9, 210, 7, 0x90, 0).returns(7, 220);
    assert_eq!(wakers(records, plain()), [""; 0]);
    let expected =
        [format!("7 {:?} at 80", Waking::ByInterrupt(Tid(7))), format!("9 {:?} at 90", Waking::ByThread(Tid(7)))];
    assert_eq!(wakers(records, WallClockSettings { keeps_all_wakers: true, ..plain() }), expected);
}

#[test]
fn in_a_pid_namespace_the_woken_thread_is_found_by_its_outer_id() {
    let records = &mut Records::in_namespace(true);
    records
        .returns(8, 50)
        .has_global_id(7, 99, 7007)
        .blocks(7, 100)
        .wakes(8, 105, 7, 0x80, 0)
        .wakes(8, 110, 7007, 0x81, 0);
    assert_eq!(wakers(records, plain()), [format!("8 {:?} at 81", Waking::ByThread(Tid(7)))]);
}

#[test]
fn the_holder_of_a_cpu_is_named_only_if_samples_show_who_had_most_of_it() {
    let settings = || WallClockSettings { cpus: Arc::new([(CLOCK_ID, Cpu(0))].into_iter().collect()), ..plain() };
    let wait_until = |end| {
        let records = &mut Records::new();
        records.sample(origin(9, 50, CLOCK_ID), 0x90).is_preempted(7, 100).sample(origin(8, 1000, CLOCK_ID), 0x80);
        records.sample(origin(8, 2000, CLOCK_ID), 0x81).sample(origin(9, 3000, CLOCK_ID), 0x91).returns(7, end);
        wakers(records, settings())
    };
    assert_eq!(wait_until(6100), [format!("8 {:?} at 81", Waking::ByHolderOfCpu(Tid(7)))]);
    assert_eq!(wait_until(6101), [""; 0]);
}
