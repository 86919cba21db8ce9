//! Recordings that version 0.1.0 made stay readable. The totals are those that perf 6.1 finds in them.

use std::collections::BTreeMap;

use crate::lab;
use crate::support::{Lab, number, weight};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recordings");

/// Takes every name from the lab's own files, and none from the machine.
pub const NAMES: &str = "--symfs root --kallsyms kallsyms";

/// With the recordings, and their program and its source.
pub fn lab_with_recordings() -> Lab {
    let lab = lab();
    // The header's "captured on" is the time of the file.
    lab.succeed(&format!(
        "cp '{FOLDER}'/* .; mkdir -p root/tmp/v1; mv app root/tmp/v1; touch -d '2001-02-03 04:05:06 UTC' *.data"
    ));
    lab
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Total {
    samples: u64,
    period: u64,
}

fn totals_by_event(script: &str) -> BTreeMap<&str, Total> {
    let mut totals = BTreeMap::<&str, Total>::new();
    for sample in script.lines() {
        let (period, event) = sample.trim().split_once(' ').unwrap();
        let total = totals.entry(event.trim().trim_end_matches(':')).or_default();
        total.samples += 1;
        total.period += period.parse::<u64>().unwrap();
    }
    totals
}

#[test]
fn every_sample_is_read() {
    let lab = lab_with_recordings();
    let total = |event, samples, period| (event, Total { samples, period });
    for (recording, expected) in [
        ("plain", vec![total("cpu-clock:u", 42, 84_168_336)]),
        ("named", vec![total("cpu-clock:u", 42, 84_168_336)]),
        ("compressed", vec![total("cpu-clock:u", 69, 138_276_552)]),
        ("auto", vec![total("cpu-clock:u", 42, 84_168_336)]),
        ("dwarf", vec![total("cpu-clock:u", 32, 64_128_256)]),
        ("two-events", vec![total("cpu-clock:u", 52, 104_208_416), total("page-faults/period=4/u", 8, 32)]),
        (
            "wall",
            vec![
                total("cpu-clock", 41, 82_164_328),
                total("offcpu-time", 2, 91_446_766),
                total("preempted-time", 9, 14_528_112),
            ],
        ),
    ] {
        let ran = lab.succeed(&format!("oxperf script --strict -G -F period,event -i {recording}.data {NAMES}"));
        assert_eq!(totals_by_event(&ran.out), BTreeMap::from_iter(expected), "{recording}");
        assert_eq!(ran.err, "", "{recording}");
    }
}

#[test]
fn every_stack_is_whole() {
    let lab = lab_with_recordings();
    for (recording, period) in
        [("plain", 84_168_336), ("compressed", 138_276_552), ("auto", 84_168_336), ("dwarf", 64_128_256)]
    {
        let folded = lab.out(&format!("oxperf export --strict -i {recording}.data {NAMES}"));
        assert_eq!(weight(&folded, ";_start;run;"), f64::from(period), "{recording}: {folded}");
    }
    let folded = lab.out(&format!("oxperf export --strict -i wall.data {NAMES}"));
    assert_eq!([weight(&folded, ";_start;run;nap;"), weight(&folded, "[blocked]")], [91_446_766.0; 2], "{folded}");
}

#[test]
fn stored_names_and_lines_need_no_files() {
    let lab = lab_with_recordings();
    let script = |recording| lab.out(&format!("oxperf script -F ip,sym,srcline -i {recording}.data {NAMES}"));
    let from_the_program = script("plain");
    assert!(from_the_program.contains("inlined_loop") && from_the_program.contains("app.c:18"), "{from_the_program}");
    lab.succeed("rm root/tmp/v1/app");
    assert!(!script("plain").contains("inlined_loop"));
    assert_eq!(script("named"), from_the_program);
}

#[test]
fn counts_are_read() {
    let counts = lab_with_recordings().err("oxperf stat report --strict -i stat.data");
    let found = ["msec task-clock", "  page-faults", "  context-switches", "elapsed"].map(|row| number(&counts, row));
    assert_eq!(found, [98.55, 33.0, 4.0, 0.083248372]);
}

#[test]
fn a_heap_has_its_totals_and_its_notes_alone_give_the_same() {
    /// Where the samples of the peak and the leaks begin.
    const CLOSING: usize = 0x2e60;
    let lab = lab_with_recordings();
    lab.succeed(&format!("head -c {CLOSING} heap.data >cut.data"));
    for recording in ["heap", "cut"] {
        let script = lab.out(&format!("oxperf script -G -F period,event -i {recording}.data {NAMES}"));
        let periods = Vec::from_iter(totals_by_event(&script).into_iter().map(|(event, total)| (event, total.period)));
        let expected =
            [("allocated-bytes", 170_000), ("allocations", 525), ("leaked-bytes", 20_000), ("peak-bytes", 70_000)];
        assert_eq!(periods, expected, "{recording}");
    }
}
