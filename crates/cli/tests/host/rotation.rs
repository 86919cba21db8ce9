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
