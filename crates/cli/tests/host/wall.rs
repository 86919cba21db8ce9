//! Reading recordings of running and waiting.

use crate::recording::may_observe_the_kernel;
use crate::support::{line, numbers, weight};
use crate::{is_there, lab};

const STALL_SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/idle_pool.c");

#[test]
fn windows_divide_a_wait_among_them() {
    let lab = lab();
    lab.succeed("oxperf record -N --off-cpu sleep 0.3");
    let time = |flags: &str| weight(&lab.out(&format!("oxperf export --format folded {flags}")), "");
    let quarters = [1, 2, 3, 4].map(|quarter| time(&format!("--time 25%/{quarter}")));
    assert!(quarters.iter().all(|quarter| *quarter > 0.0), "{quarters:?}");
    assert_eq!(quarters.iter().sum::<f64>(), time(""));
    assert_eq!(time("--time ,+100ms") + time("--time +100ms,"), time(""));
    lab.refuse("oxperf report --sort time --time-quantum 1ns", "give a longer `--time-quantum`");
}

/// In a static program only their names tell the C library's functions from the user's.
#[test]
fn a_summary_leads_with_the_function_that_stalls() {
    let lab = lab();
    if !is_there("permission to observe the kernel", may_observe_the_kernel(&lab)) {
        return;
    }
    let summary = lab.out(&format!("gcc -static -pthread '{STALL_SOURCE}' -o stall; oxperf profile -N --wall ./stall"));
    let first_row = summary.lines().find(|row| row.starts_with(' ')).unwrap_or_default();
    assert!(first_row.contains("long_nap (stall)"), "{summary}");
    let [_total, _running, blocked, _preempted] = numbers(first_row)[..] else { panic!("{summary}") };
    assert!(blocked >= 0.39, "{summary}");
    assert!(line(&summary, " idle, ").contains("stall in await_work"), "{summary}");
}
