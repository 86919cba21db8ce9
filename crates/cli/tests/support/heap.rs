//! What the tests of heaps check on the host and in the guests, with `programs/heap/known.c`.

use super::{Lab, weight};

/// The stacks of one event of `perf.data`, with their weights.
#[track_caller]
pub fn folded(lab: &Lab, event: &str) -> String {
    lab.out(&format!("oxperf export -f --format folded -e {event}"))
}

/// The weight of the stacks that pass through each function.
#[track_caller]
pub fn weights<const N: usize>(lab: &Lab, event: &str, functions: [&str; N]) -> [u64; N] {
    let stacks = folded(lab, event).replace(' ', "; ");
    functions.map(|function| weight(&stacks, &format!(";{function};")) as u64)
}

/// For `known figures UNIT`, recorded exactly.
#[track_caller]
pub fn assert_exact_figures(lab: &Lab, unit: u64) {
    let of = |event| weights(lab, event, ["churn", "leak", "hold"]);
    assert_eq!(of("allocated-bytes"), [1000 * unit, 200 * unit, 500 * unit]);
    assert_eq!(of("allocations"), [5 * unit, unit / 5, unit / 20]);
    assert_eq!(of("peak-bytes"), [0, 200 * unit, 500 * unit]);
    assert_eq!(of("leaked-bytes"), [0, 200 * unit, 0]);
}

/// `known` is the command that starts that program.
#[track_caller]
pub fn assert_every_kind_counts_once(lab: &Lab, known: &str) {
    lab.succeed(&format!("oxperf record -q --heap=1 -- {known} kinds"));
    let functions = [
        "by_malloc",
        "by_calloc",
        "by_realloc",
        "by_reallocarray",
        "by_posix_memalign",
        "by_memalign",
        "by_valloc",
        "by_aligned_alloc",
        "by_strdup",
    ];
    assert_eq!(
        weights(lab, "leaked-bytes", functions),
        [1001, 1002, 1003, 1004, 1005, 1006, 1007, 1008, 13],
        "{known}"
    );
    assert_eq!(weights(lab, "allocations", functions), [2; 9], "{known}");
    let moved = weights(lab, "leaked-bytes", ["before_growth", "growth", "before_failure", "failure"]);
    assert_eq!(moved, [0, 300_000, 700, 0], "{known}");

    lab.succeed(&format!("oxperf record -q --heap=1 -- {known} pages"));
    let functions = [
        "map_4_and_unmap_1",
        "reserve_1000",
        "open_5_and_close_3",
        "map_2_to_remap",
        "remap_to_7",
        "map_6_under_a_file",
    ];
    let pieces = |counts: [u64; 6]| counts.map(|count| count << 16);
    assert_eq!(weights(lab, "allocated-bytes", functions), pieces([4, 0, 5, 2, 7, 6]), "{known}");
    assert_eq!(weights(lab, "leaked-bytes", functions), pieces([3, 0, 2, 0, 7, 0]), "{known}");
}

#[track_caller]
pub fn assert_threads_and_forks_are_followed(lab: &Lab, known: &str, swaps: u64) {
    lab.succeed(&format!("oxperf record -q --heap=1 -- {known} threads {swaps}"));
    let functions = ["swap_blocks", "leak"];
    assert_eq!(weights(lab, "allocations", functions), [24 * (swaps + swaps.div_ceil(3)), 24 * 5], "{known}");
    assert_eq!(weights(lab, "leaked-bytes", functions), [0, 24 * 5000], "{known}");

    lab.succeed(&format!("oxperf record -q --heap=1 -- {known} forks"));
    let functions = ["held_by_parent", "leak_of_child", "held_until_exec", "outlive_main_thread"];
    // The process held more before its exec than after.
    assert_eq!(weights(lab, "peak-bytes", functions), [50_000, 3 * 7000, 9000, 0], "{known}");
    assert_eq!(weights(lab, "leaked-bytes", functions), [0, 3 * 7000, 0, 3000], "{known}");
}
