//! `ftrace latency`

use serde_json::Value;

use crate::lab;
use crate::support::{Lab, line, number, numbers};

const SLEEPS: &str = "-e syscalls:sys_enter_clock_nanosleep,syscalls:sys_exit_clock_nanosleep";

fn measure(lab: &Lab, arguments: &str) -> Value {
    serde_json::from_str(&lab.out(&format!("oxperf ftrace latency -j {arguments}"))).unwrap()
}

/// Checks that the buckets hold all the pairs, and bear out the sum, the least and the most.
#[track_caller]
fn assert_consistent(histogram: &Value) {
    let figure = |value: &Value| value.as_u64().unwrap_or(u64::MAX >> 16);
    let buckets: Vec<&Value> =
        histogram["buckets"].as_array().unwrap().iter().filter(|bucket| bucket["count"] != 0).collect();
    let weighted =
        |bound: &str| buckets.iter().map(|bucket| figure(&bucket[bound]) * figure(&bucket["count"])).sum::<u64>();
    let holds = |bucket: &Value, time: &str| {
        (figure(&bucket["from"])..figure(&bucket["to"])).contains(&figure(&histogram[time]))
    };
    assert_eq!(buckets.iter().map(|bucket| figure(&bucket["count"])).sum::<u64>(), histogram["count"]);
    assert!((weighted("from")..weighted("to")).contains(&figure(&histogram["sum"])), "{histogram}");
    assert!(holds(buckets[0], "min") && holds(buckets[buckets.len() - 1], "max"), "{histogram}");
}

#[test]
fn fifty_sleeps_are_fifty_pairs() {
    let lab = lab();
    for timed in [
        SLEEPS,
        "-T do_nanosleep --bucket-range 50 --min-latency 900 --max-latency 3000",
        "-n -e sys_enter_clock_nanosleep,sys_exit_clock_nanosleep",
    ] {
        let histogram = measure(&lab, &format!("{timed} sh -c 'echo not JSON; workload sleep 50'"));
        assert!(histogram["count"] == 50 && histogram["min"].as_u64() >= Some(1_000_000), "{histogram}");
        assert_eq!([&histogram["unpaired"]["begin"], &histogram["unpaired"]["end"], &histogram["lost"]], [0; 3]);
        assert_consistent(&histogram);
    }
    let printed = lab.out(&format!("oxperf ftrace latency {SLEEPS} sleep 0.3"));
    assert_eq!(numbers(line(&printed, "###")), [256.0, 512.0, 1.0]);
    assert!((300_000.0..512_000.0).contains(&number(&printed, "avg time")), "{printed}");
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn events_of_two_processes_pair_by_a_field() {
    let lab = lab();
    let signals = "-e signal:signal_generate,signal:signal_deliver";
    let by_field = measure(&lab, &format!("{signals} --key sig workload signal-child 50"));
    // The end of each process sends a signal that is not taken.
    assert_eq!([&by_field["count"], &by_field["unpaired"]["begin"], &by_field["unpaired"]["end"]], [50, 2, 0]);
    let by_thread = measure(&lab, &format!("{signals} workload signal-child 50"));
    assert_eq!([&by_thread["count"], &by_thread["unpaired"]["begin"], &by_thread["unpaired"]["end"]], [0, 52, 50]);
    lab.refuse(&format!("oxperf ftrace latency {signals} --key sigg true"), "did you mean `sig`");
    lab.refuse("oxperf ftrace latency -T do_nanoslep true", "did you mean `do_nanosleep`");
    lab.refuse("oxperf ftrace latency -e cs,faults true", "neither a tracepoint nor a probe");
}

#[test]
fn histograms_are_split() {
    let lab = lab();
    lab.succeed("mkdir -p /sys/fs/cgroup/own; cp /usr/bin/workload other");
    lab.write(
        "job",
        "workload sleep 10; workload sleep 20; echo $$ >/sys/fs/cgroup/own/cgroup.procs; ./other sleep 40",
    );
    for (by, name, expected) in [
        ("comm", "comm", &[("other", 40), ("workload", 30)][..]),
        ("cgroup", "cgroup", &[("/", 30), ("/own", 40)]),
        ("pid", "comm", &[("other", 40), ("workload", 10), ("workload", 20)]),
    ] {
        let histogram = measure(&lab, &format!("-a {SLEEPS} --by {by} sh job"));
        let mut groups = Vec::new();
        for group in histogram["groups"].as_array().unwrap() {
            assert_consistent(group);
            groups.push((group[name].as_str().unwrap(), group["count"].as_i64().unwrap()));
        }
        groups.sort();
        assert_eq!((&groups[..], &histogram["count"]), (expected, &70.into()));
    }
}

#[test]
fn a_function_of_a_program_is_timed_between_two_probes() {
    let probes = "uprobe:/usr/bin/workload:probed,uretprobe:/usr/bin/workload:probed";
    assert_eq!(measure(&lab(), &format!("-e {probes} workload probed 100"))["count"], 100);
}
