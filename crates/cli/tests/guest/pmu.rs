//! Hardware counters, as QEMU emulates them for arm64: seven, and an instruction for each cycle.

use crate::lab;
use crate::support::{assert_near, line, number, numbers};

#[test]
fn cycles_and_instructions_are_perfs() {
    let lab = lab();
    // QEMU's counters also count what the other CPU runs meanwhile, so that one must stay idle.
    let [ours, theirs] = ["oxperf", "perf"]
        .map(|tool| lab.err(&format!("taskset 1 {tool} stat -x, -e cycles:u,instructions:u workload probed 5000000")));
    for event in ["cycles", "instructions"] {
        assert_near(number(&ours, event), number(&theirs, event), 0.001);
    }
}

#[test]
fn ten_events_share_seven_counters() {
    let lab = lab();
    let ten = ["cycles"; 10].join(",");
    let alone = number(&lab.err("oxperf stat -x, -e cycles workload probed 100000000"), "cycles");
    for events in [ten.clone(), format!("'{{{ten}}}:W'")] {
        let rows = lab.err(&format!("oxperf stat -x, -e {events} workload probed 100000000"));
        assert_eq!(rows.lines().count(), 10);
        for row in rows.lines().map(numbers) {
            assert_near(row[0], alone, 0.01);
            assert_near(row[2], 70.0, 0.1);
        }
    }
    assert!(lab.err(&format!("oxperf stat -e '{{{ten}}}' true")).contains("does not fit into its group"));
}

#[test]
fn overflows_are_sampled_unwound_and_annotated() {
    let lab = lab();
    lab.succeed("oxperf record -e cycles -c 1000000 --call-graph dwarf workload spin 400");
    assert_near(lab.samples("perf.data") as f64, 400.0, 0.1);
    assert_near(lab.share(";main;spin;middle;hot_leaf;inlined_loop"), 0.75, 0.1);
    assert!(lab.out("oxperf annotate hot_leaf").contains("<clock_gettime@plt>"));
}

#[test]
fn the_self_test_passes_every_check_of_the_counters() {
    let report = lab().out("oxperf doctor --self-test");
    for check in ["instructions", "cycles", "a group", "multiplexing", "samples  "] {
        assert!(line(&report, &format!("   {check}")).starts_with("ok"), "{report}");
    }
}

#[test]
fn a_spinlock_filter_is_refused_with_the_reason() {
    lab().refuse("oxperf record --filter 'lock_held(spinlock)' true", "has inlined `_raw_spin_");
}

#[test]
fn frame_pointers_keep_the_caller_of_a_leaf_which_is_in_the_link_register() {
    let lab = lab();
    lab.succeed("oxperf record -e cycles:u -c 1000003 -g workload probed 20000000");
    assert!(lab.share(";probed") > 0.2);
    assert_near(lab.share(";main;probed"), lab.share(";probed"), 1e-9);
}
