//! Every way to allocate is counted once, and sampled figures are within their margins.

use super::{SOURCES, lab_of_heaps};
use crate::support::heap::{
    assert_every_kind_counts_once, assert_exact_figures, assert_threads_and_forks_are_followed, weights,
};
use crate::support::{Lab, line, squeezed};

const LIBRARIES: &str = "/usr/lib/x86_64-linux-gnu";

#[test]
fn with_every_allocation_recorded_the_figures_are_exact_in_perf_too() {
    let Some(lab) = lab_of_heaps("perf recent-perf") else { return };
    let summary = lab.out("oxperf profile --heap=1 -- known figures 10000");
    assert_exact_figures(&lab, 10_000);
    let summary = squeezed(&summary);
    let tables =
        summary.iter().skip_while(|line| !line.contains("Held at the peak")).filter(|line| line.contains("known.c"));
    let rows: Vec<&str> = tables.map(|row| row.split(" (known.c:").next().unwrap()).collect();
    let expected = [
        "4.77 MiB 71.4% hold",
        "1.91 MiB 28.6% leak",
        "1.91 MiB 100.0% leak",
        "9.54 MiB 58.8% 50,000 churn",
        "4.77 MiB 29.4% 500 hold",
        "1.91 MiB 11.8% 2,000 leak",
    ];
    assert_eq!(rows, expected);

    for perf in ["perf", "recent-perf"] {
        assert_eq!(lab.out(&format!("{perf} evlist")), "allocated-bytes\nallocations\npeak-bytes\nleaked-bytes\n");
        let report = lab.succeed(&format!("{perf} report --stdio --no-children -g none --sort sym -F period,sym"));
        assert_eq!(report.err, "");
        let rows = squeezed(&report.out).into_iter().filter(|row| row.contains("[.] leak"));
        let periods: Vec<String> = rows.map(|row| row.split(' ').next().unwrap().to_owned()).collect();
        assert_eq!(periods, ["2000000", "2000", "2000000", "2000000"], "{perf}");
    }
}

/// Five standard deviations, which one check in a million exceeds.
#[track_caller]
fn assert_sampled_figures(lab: &Lab, unit: u64, interval: u64) {
    let checks = [
        ("allocated-bytes", [1000, 200, 500], [1; 3]),
        ("allocations", [1000, 200, 500], [200, 1000, 10_000]),
        ("peak-bytes", [0, 200, 500], [1; 3]),
        ("leaked-bytes", [0, 200, 0], [1; 3]),
    ];
    for (event, truths, sizes) in checks {
        for ((found, truth), size) in weights(lab, event, ["churn", "leak", "hold"]).into_iter().zip(truths).zip(sizes)
        {
            let bound = 5 * (truth * unit * interval).isqrt();
            assert!((found * size).abs_diff(truth * unit) <= bound, "{event}: {found} of {size} for {truth} units");
        }
    }
}

#[test]
fn sampled_figures_are_within_their_error_and_nothing_freed_is_leaked() {
    let Some(lab) = lab_of_heaps("gcc") else { return };
    let summary = lab.out("oxperf profile --heap -- known figures 1000000");
    assert_sampled_figures(&lab, 1_000_000, 512 << 10);
    assert!(line(&summary, "Peak heap").contains(" MiB ±5."), "{summary}");
    // Blocks near the interval are those that a wrong chance would show in.
    lab.succeed("oxperf record -q --heap=16K -- known figures 200000");
    assert_sampled_figures(&lab, 200_000, 16 << 10);
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn a_gigabyte_of_small_blocks_is_exact_and_a_close_sampling_has_no_bias() {
    let Some(lab) = lab_of_heaps("gcc") else { return };
    lab.succeed("oxperf record -q --heap=1 -- known figures 1000000");
    assert_exact_figures(&lab, 1_000_000);
    lab.succeed("oxperf record -q --heap=2K -- known figures 1000000");
    assert_sampled_figures(&lab, 1_000_000, 2 << 10);
}

#[test]
fn each_relative_of_malloc_and_mmap_counts_once_with_glibc_and_musl() {
    let Some(lab) = lab_of_heaps("musl-gcc") else { return };
    lab.succeed(&format!("musl-gcc -O1 -g -fno-builtin '{SOURCES}/known.c' -o musl"));
    for known in ["known", "./musl"] {
        assert_every_kind_counts_once(&lab, known);
        assert_threads_and_forks_are_followed(&lab, known, 500);
    }
}

#[test]
fn so_do_new_and_the_functions_of_other_allocators() {
    let allocators =
        ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"].map(|name| format!("{LIBRARIES}/{name}"));
    let Some(lab) = lab_of_heaps(&format!("g++ {}", allocators.join(" "))) else { return };
    lab.succeed(&format!("g++ -std=c++17 -O1 -g -c '{SOURCES}/news.cc'"));
    // A program binds its calls when they are first made, or all at once.
    let bindings = ["lazy", "now", "lazy", "now"];
    for (allocator, binding) in [&String::new()].into_iter().chain(&allocators).zip(bindings) {
        lab.succeed(&format!("g++ news.o -Wl,-z,{binding},--no-as-needed {allocator} -o news"));
        assert_eq!(lab.out("oxperf record -q --heap=1 -- ./news"), lab.out("./news"), "{allocator}");
        let functions = ["by_new", "by_new_array", "by_new_nothrow", "by_new_aligned", "by_own_functions"];
        let own = u64::from(!allocator.is_empty());
        assert_eq!(weights(&lab, "leaked-bytes", functions), [2001, 2002, 2003, 2048, own * 2005], "{allocator}");
        assert_eq!(weights(&lab, "allocations", functions), [2, 2, 2, 2, own * 2], "{allocator}");
    }
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn a_preloaded_allocator_or_a_sanitizer_changes_no_figure() {
    let Some(lab) = lab_of_heaps("gcc") else { return };
    for allocator in ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"] {
        lab.write("preloading", format!("LD_PRELOAD=$LD_PRELOAD:{allocator} exec known \"$@\""));
        assert_every_kind_counts_once(&lab, "sh preloading");
        assert_threads_and_forks_are_followed(&lab, "sh preloading", 20_000);
    }
    for sanitizer in ["address", "thread"] {
        lab.succeed(&format!("gcc -O1 -g -fsanitize={sanitizer} '{SOURCES}/known.c' -o sanitized"));
        lab.succeed("ASAN_OPTIONS=detect_leaks=0 oxperf record -q --heap=1 -- setarch -R ./sanitized figures 1000");
        assert_eq!(weights(&lab, "leaked-bytes", ["churn", "leak", "hold"]), [0, 200_000, 0], "{sanitizer}");
    }
}

#[test]
fn a_leak_keeps_the_name_of_its_library_when_another_is_loaded_in_its_place() {
    let Some(lab) = lab_of_heaps("perf") else { return };
    lab.succeed(&format!(
        "gcc -O1 -shared -fPIC -DNAME=of_first -DSIZE=111 '{SOURCES}/plugin.c' -o first.so
         gcc -O1 -shared -fPIC -DNAME=of_other -DSIZE=222 '{SOURCES}/plugin.c' -o other.so
         oxperf record -q --heap=1 -- known plugins ./first.so ./other.so ./first.so ./other.so"
    ));
    assert_eq!(weights(&lab, "leaked-bytes", ["of_first", "of_other"]), [222, 444]);
    let by_perf = lab.out("perf script -G -F event,period,ip,sym | awk '/leaked-bytes/ && /of_/ { print $1, $NF }'");
    assert_eq!(by_perf, "111 of_first\n222 of_other\n111 of_first\n222 of_other\n");
}

#[test]
fn a_coroutines_stack_is_copied_only_as_far_as_it_goes() {
    let Some(lab) = lab_of_heaps("gcc") else { return };
    lab.succeed("oxperf record -q --heap=1 -- known coroutine");
    assert_eq!(weights(&lab, "leaked-bytes", ["on_own_stack"]), [11_000]);
}

#[test]
fn the_summary_says_when_most_memory_is_not_in_the_heap() {
    let Some(lab) = lab_of_heaps("gcc") else { return };
    let summary = lab.out("oxperf profile --heap=1 -- known static-data");
    assert!(line(&summary, "Peak heap").ends_with(" 1.91 MiB"), "{summary}");
    assert!(line(&summary, "Peak RSS").contains(" MiB") && summary.contains("is elsewhere"), "{summary}");
}

#[test]
fn a_peak_from_before_an_exec_keeps_its_programs_name_and_functions() {
    let Some(lab) = lab_of_heaps("perf") else { return };
    lab.succeed("oxperf record -q --heap=1 -- known forks");
    for tool in ["oxperf", "perf"] {
        let samples = squeezed(&lab.out(&format!("{tool} script -G -F comm,event,period,ip,sym")));
        for (start, function) in [("known 50000 peak-bytes:", "held_by_parent"), ("exe 3000 leaked-bytes:", "leak")] {
            assert!(
                samples.iter().any(|line| line.starts_with(start) && line.ends_with(function)),
                "{tool}: {samples:#?}"
            );
        }
    }
}
