//! A recording is readable, and its program unharmed, whichever of the two ends first.

use super::lab_of_heaps;
use crate::support::heap::{assert_exact_figures, weights};
use crate::support::{Lab, line};

/// Starts a recorder, and goes on once the file has all that the program did before it began to wait.
const SERVING: &str = "oxperf record --heap=1 -- known serve >printed 2>complaints & recorder=$!
    await test -e ready
    await '[ \"$(oxperf script -G -F event,period 2>/dev/null | awk \"/allocations/ { n += \\$1 } END { print n }\")\" = 52500 ]'";

#[track_caller]
fn assert_program_went_on(lab: &Lab) {
    assert_eq!(lab.out("touch go; await grep -q next printed; cat printed"), "done\nand so is the next program\n");
}

#[test]
fn a_program_that_is_killed_has_its_peak_and_its_leaks() {
    let Some(lab) = lab_of_heaps("gcc") else { return };
    assert_eq!(lab.run("oxperf record --heap=1 -- known killed 10000").code, 137);
    assert_exact_figures(&lab, 10_000);
}

#[test]
fn a_recorder_that_is_killed_leaves_them_too_and_its_program_goes_on() {
    let Some(lab) = lab_of_heaps("gcc") else { return };
    lab.succeed(&format!("{SERVING}; kill -KILL $recorder"));
    assert_program_went_on(&lab);
    assert_eq!(lab.out("cat complaints"), "");

    assert_eq!(weights(&lab, "leaked-bytes", ["churn", "leak", "hold"]), [0, 2_000_000, 0]);
    let [churned, leaked, held] = weights(&lab, "peak-bytes", ["churn", "leak", "hold"]);
    // A slice ends at a peak only if that is higher by a 256th.
    assert!(churned == 0 && leaked == 2_000_000 && (5_000_000 - 7_000_000 / 256..=5_000_000).contains(&held), "{held}");
    assert!(lab.err("oxperf report --stdio").contains("the recorder did not finish"));
}

#[test]
fn what_a_program_holds_when_the_recording_is_ended_is_not_called_a_leak() {
    let Some(lab) = lab_of_heaps("gcc") else { return };
    let summary = lab.out(
        "oxperf profile --heap=1 -- known serve & recorder=$!; await test -e ready; kill -TERM $recorder; wait $recorder || true",
    );
    assert_exact_figures(&lab, 10_000);
    assert!(line(&summary, "# Still held ").ends_with(" 1.91 MiB") && !summary.contains("Leaked"), "{summary}");
    assert!(line(&summary, "Peak RSS").contains(" MiB"), "{summary}");
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn a_program_goes_on_without_a_recorder_that_is_stopped_and_the_recording_says_so() {
    let Some(lab) = lab_of_heaps("gcc") else { return };
    lab.succeed(&format!(
        "{SERVING}; kill -STOP $recorder; touch go; await grep -q next printed; kill -CONT $recorder; wait"
    ));
    assert_program_went_on(&lab);
    assert!(
        lab.out("cat complaints").contains("the recording of the heap ends early: the recorder took no allocations")
    );
    assert_eq!(weights(&lab, "leaked-bytes", ["leak", "hold"]), [2_000_000, 0]);
}

#[test]
fn a_pipe_and_a_compressed_file_hold_the_same() {
    let Some(lab) = lab_of_heaps("gcc") else { return };
    for recording in ["-o - -- known figures 1000 >perf.data", "-z -- known figures 1000"] {
        lab.succeed(&format!("oxperf record -q --heap=1 {recording}"));
        assert_exact_figures(&lab, 1000);
    }
}

#[test]
fn a_signal_handler_that_jumps_out_of_the_library_takes_nothing_with_it() {
    let Some(lab) = lab_of_heaps("gcc") else { return };
    assert!(!lab.err("oxperf record --heap=1 -- known jumps 2000").contains("warning"));
    assert_eq!(weights(&lab, "leaked-bytes", ["leak"]), [1000]);
}

#[test]
fn a_daemon_is_said_to_have_outlived_its_recording() {
    let Some(lab) = lab_of_heaps("gcc") else { return };
    let said = lab.err("oxperf record --heap -- known daemon; touch go; await test -e ready");
    assert!(said.contains("the command ended while 1 of its processes ran on"), "{said}");
}
