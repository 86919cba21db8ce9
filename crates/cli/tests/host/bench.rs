//! `bench`: the work that it says it does, and perf's layout.

use crate::support::number;
use crate::{lab, lab_with};

#[test]
fn each_benchmark_does_the_work_that_it_names() {
    let lab = lab();
    let faults = |benchmark: &str| {
        number(&lab.err(&format!("oxperf stat -x, -e page-faults:u oxperf bench {benchmark}")), "page-faults")
    };
    let page = number(&lab.out("getconf PAGESIZE"), "");
    // Starting up costs the same with any number of loops, to within a few faults.
    let added = faults("mem mmap -f demand -t 2 -s 2MB -l 11") - faults("mem mmap -f demand -t 2 -s 2MB -l 1");
    assert!((added - 2.0 * 10.0 * f64::from(2 << 20) / page).abs() < 50.0, "{added}");
    assert!(faults("mem mmap -f populate -s 2MB -l 11") - faults("mem mmap -f populate -s 2MB -l 1") < 50.0);

    // The kernel adds a child's reads and writes to its parent's once it has been waited for.
    let written = |benchmark: &str| {
        number(&lab.out(&format!("oxperf bench -f simple {benchmark} >/dev/null; cat /proc/$$/io")), "wchar")
    };
    for (benchmark, bytes) in [
        ("sched pipe -l 500 -s 100", 2 * 500 * 100),
        ("sched pipe -T -n -l 5 -s 200000", 2 * 5 * 200_000),
        ("sched messaging -p -g 2 -l 3", 2 * 20 * 20 * 3 * 100),
        ("sched messaging -t -g 1 -l 3", 20 * 20 * 3 * 100),
    ] {
        assert!((0.0..200.0).contains(&(written(benchmark) - f64::from(bytes))), "{benchmark}");
    }
}

#[test]
fn the_layout_is_perfs() {
    let Some(lab) = lab_with("recent-perf") else { return };
    // Without the figures, their units, and the words that describe a function's code.
    let outline = "sed -E 's/0x[0-9a-f]+|[0-9]+/0/g; s/ +0/ 0/g; s/[KMG]B.sec/B/; s/(^# function [^ ]*) .*/\\1/'";
    for benchmark in [
        "sched pipe -l 100",
        "-f simple sched pipe -T -l 100",
        "sched messaging -g 1 -l 1",
        "syscall basic -l 100",
        "mem memcpy -s 8MB",
        "--format=simple mem memset -s 8MB -f default",
        "mem mmap -t 2 -l 2",
        "futex hash -r 1 -t 2",
        "-r 2 futex wake -t 2",
    ] {
        let [ours, theirs] =
            ["oxperf", "recent-perf"].map(|tool| lab.out(&format!("{tool} bench {benchmark} | {outline}")));
        assert!(!ours.is_empty());
        assert_eq!(ours, theirs, "{benchmark}");
    }
}

#[test]
fn mistakes_are_explained() {
    let lab = lab();
    lab.refuse("oxperf bench numa mem -p 2", "oxperf has no `bench numa mem`");
    lab.refuse("oxperf bench mem memcpy -f defualt", "did you mean `default`");
    lab.refuse("oxperf bench mem memset -s 1.5GB", "invalid size");
    lab.refuse("oxperf bench mem mmap -s 4000TB", "are available");
    lab.refuse("oxperf bench sched pipe -G one", "two cgroups");
    lab.refuse("ulimit -n 30; oxperf bench sched messaging -t", "ulimit -Hn");
    lab.refuse("oxperf ftrace latency true", "one function, or one pair of events");
    lab.refuse("oxperf ftrace latency -T f --bucket-range 1 --max-latency 99999 true", "up to 10000");
}
