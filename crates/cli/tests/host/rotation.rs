//! `record --switch-output`: each file stands alone.

use crate::lab;
use crate::support::{Lab, assert_near, line, number, numbers};

/// The finished files, oldest first.
fn parts(lab: &Lab) -> Vec<String> {
    lab.out("ls part.*").lines().map(str::to_owned).collect()
}

#[test]
fn only_the_newest_files_are_kept_and_they_have_names() {
    let lab = lab();
    lab.succeed("oxperf record -o part --switch-output=200ms --switch-max-files 2 workload spin 900");
    let parts = parts(&lab);
    assert_eq!(parts.len(), 2, "{parts:?}");
    assert!(lab.out(&format!("oxperf report -i {}", parts[0])).contains("_leaf"));
}

#[test]
fn a_file_holds_only_its_own_losses_and_the_summary_those_of_the_run() {
    let lab = lab();
    // The recorder is stopped while the first 30,000 faults overflow its ring. The last 1,000 fit into it.
    let summary = lab.err(
        "oxperf record -o part -m 32 -e page-faults -c 1 --switch-output -- sh -c '
             kill -STOP $PPID; workload touch 30000; kill -CONT $PPID
             kill -USR2 $PPID; until [ -e part.2* ]; do :; done; workload touch 1000'",
    );
    let [first, second] = &parts(&lab)[..] else { panic!("not two files:\n{summary}") };
    let lost_in = |file: &str| number(&lab.out(&format!("oxperf report -i {file}")), "Total Lost Samples");
    assert!(lost_in(first) > 20_000.0);
    assert_eq!(lost_in(second), 0.0);
    assert!(lab.samples(second) >= 1000);

    let [lost, percent] = numbers(line(&summary, "were lost"))[..] else { panic!("{summary}") };
    assert_eq!(lost, lost_in(first));
    let kept = (lab.samples(first) + lab.samples(second)) as f64;
    // The summary rounds to a tenth.
    assert_near(percent, 100.0 * lost / (lost + kept), 0.001);
}

#[test]
fn names_outlive_the_main_thread() {
    let lab = lab();
    lab.succeed("oxperf record -o part --switch-output=200ms workload main-leaves 900");
    let parts = parts(&lab);
    assert!(parts.len() >= 4, "{parts:?}");
    // The last one may be too short to have a sample.
    for part in &parts[1..parts.len() - 1] {
        let report = lab.out(&format!("oxperf report -i {part} --sort comm,dso,sym"));
        let hottest = line(&report, "_leaf");
        assert!(hottest.contains("worker") && hottest.contains("workload"), "{report}");
    }
}

#[test]
fn a_wait_that_spans_files_is_in_each_of_them() {
    let lab = lab();
    let started = std::time::Instant::now();
    lab.succeed("oxperf record -o part --switch-output=200ms --wall sleep 0.7");
    let elapsed = started.elapsed().as_nanos() as f64;
    let parts = parts(&lab);
    assert!(parts.len() >= 3, "{parts:?}");
    let mut total = 0.0;
    for part in parts {
        total += numbers(&lab.out(&format!("oxperf script -G -F period -i {part}"))).iter().sum::<f64>();
    }
    // The call's own time on the CPU is only sampled.
    assert!((0.699e9..elapsed).contains(&total), "{total} of {elapsed}");
}

#[test]
fn the_largest_size_does_not_end_a_run_that_rotates_sooner() {
    let lab = lab();
    let script = "oxperf record -o part -e page-faults -c 1 --switch-output=40K --max-size 60K workload touch 30000";
    let summary = lab.err(script);
    assert!(!summary.contains("limit reached"), "{summary}");
    assert!(parts(&lab).len() > 1);
}
