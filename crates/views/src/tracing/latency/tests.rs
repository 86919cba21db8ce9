use super::*;
use crate::testing::{assert_lines, printed};
use oxperf_analysis::tracing::Durations;
use oxperf_analysis::tracing::latency::Omissions;
use oxperf_base::Pid;

#[test]
fn labels_are_perfs() {
    let doubling = |unit| Buckets { unit, scale: Scale::Doubling, count: 22 };
    let even = |start, width| Buckets { unit: 1000, scale: Scale::Even { start, width }, count: 22 };
    for (buckets, index, expected) in [
        (doubling(1000), 0, "   0 -    1 us"),
        (doubling(1000), 10, " 512 - 1024 us"),
        (doubling(1000), 11, "   1 -    2 ms"),
        (doubling(1000), 21, "   1 - ...  s "),
        (doubling(1), 21, "   1 - ...  ms"),
        (even(0, 100), 9, " 900 - 1000 us"),
        (even(0, 100), 21, "2.10 - ...  ms"),
        (even(1500, 300), 0, "   0 - 1500 us"),
        (even(1500, 300), 1, "1.50 - 1.80 ms"),
        (even(1000, 5), 1, "1.000 - 1.005 ms"),
    ] {
        assert_eq!(label(&buckets, index), expected);
    }
}

#[test]
fn groups_add_up_to_the_whole() {
    let omissions = Omissions { unpaired_ends: 2, ..Omissions::default() };
    let mut latencies = Latencies::new(Buckets { unit: 1000, scale: Scale::Doubling, count: 22 }, omissions);
    for (name, bucket, length) in [("a", 2, 2500), ("b\"", 4, 9000), ("a", 2, 3500)] {
        let mut durations = Durations::default();
        durations.add(Nanos(length));
        latencies.add(Some(Group::Comm(name.to_owned())), String::new(), bucket, &durations);
    }
    let (mut text, mut object) = (Vec::new(), Vec::new());
    print(&latencies, true, &mut text).unwrap();
    print_json(&latencies, true, &mut object).unwrap();
    let (text, object): (_, Value) = (String::from_utf8(text).unwrap(), serde_json::from_slice(&object).unwrap());
    assert!(
        text.starts_with("# comm: b\"\n#   DURATION")
            && text.ends_with("# 2 unpaired ends, whose beginning was not seen\n")
    );
    assert!(text.contains(&format!("     2 -    4 us |          2 | {} |\n", "#".repeat(46))), "{text}");
    assert!(text.contains("    avg time:                    3\n"), "{text}");
    assert_eq!([&object["count"], &object["sum"], &object["min"], &object["max"]], [3, 15000, 2500, 9000]);
    assert_eq!(object["buckets"][0], json!({"from": 2000, "to": 4000, "count": 2}));
    assert_eq!((&object["groups"][1]["comm"], &object["groups"][1]["sum"]), (&json!("a"), &json!(6000)));
}

const MICROSECONDS: Buckets = Buckets { unit: 1000, scale: Scale::Doubling, count: 4 };

/// Each time is given with its group and its bucket.
fn latencies(buckets: Buckets, times: &[(Option<Group>, usize, u64)]) -> Latencies {
    let mut latencies = Latencies::new(buckets, Omissions::default());
    for (group, bucket, length) in times {
        let mut durations = Durations::default();
        durations.add(Nanos(*length));
        latencies.add(group.clone(), "app".to_owned(), *bucket, &durations);
    }
    latencies
}

#[test]
fn a_histogram_has_every_bucket_with_its_share_and_then_the_statistics() {
    let latencies = latencies(MICROSECONDS, &[(None, 0, 999), (None, 2, 2000), (None, 2, 3999), (None, 3, 7900)]);
    assert_lines(
        &printed(|out| print(&latencies, false, out)),
        &[
            "#   DURATION     |      COUNT | GRAPH                                          |",
            "     0 -    1 us |          1 | ###########                                    |",
            "     1 -    2 us |          0 |                                                |",
            "     2 -    4 us |          2 | #######################                        |",
            "     4 - ...  us |          1 | ###########                                    |",
            "",
            "# statistics  (in usec)",
            "  total time:                   14",
            "    avg time:                    4",
            "    max time:                    7",
            "    min time:                    0",
            "       count:                    4",
        ],
    );
}

#[test]
fn each_group_has_a_histogram_and_empty_buckets_can_be_hidden() {
    let buckets = Buckets { unit: 1, scale: Scale::Even { start: 100, width: 50 }, count: 4 };
    let times = [(Some(Group::Cgroup("/web".to_owned())), 0, 99), (Some(Group::Process(Pid(7))), 2, 150)];
    assert_lines(
        &printed(|out| print(&latencies(buckets, &times), true, out)),
        &[
            "# pid: 7 (app)",
            "#   DURATION     |      COUNT | GRAPH                                          |",
            "   150 -  200 ns |          1 | ############################################## |",
            "",
            "# statistics  (in nsec)",
            "  total time:                  150",
            "    avg time:                  150",
            "    max time:                  150",
            "    min time:                  150",
            "       count:                    1",
            "",
            "# cgroup: /web",
            "#   DURATION     |      COUNT | GRAPH                                          |",
            "     0 -  100 ns |          1 | ############################################## |",
            "",
            "# statistics  (in nsec)",
            "  total time:                   99",
            "    avg time:                   99",
            "    max time:                   99",
            "    min time:                   99",
            "       count:                    1",
        ],
    );
}

#[test]
fn what_was_left_out_is_told_even_without_any_times() {
    let omissions = Omissions { unpaired_beginnings: 1, unpaired_ends: 2, overflows: 3, skipped: 4 };
    let latencies = Latencies::new(MICROSECONDS, omissions);
    assert_lines(
        &printed(|out| print(&latencies, false, out)),
        &[
            "No data found",
            "",
            "# 1 unpaired beginnings, whose end was not seen",
            "# 2 unpaired ends, whose beginning was not seen",
            "# 3 pairs are left out, since there were too many groups",
            "# 4 events were skipped, since a BPF program was running already",
        ],
    );
    assert_eq!(
        serde_json::from_str::<Value>(&printed(|out| print_json(&latencies, true, out))).unwrap(),
        json!({
            "count": 0, "sum": 0, "min": null, "max": null, "buckets": [],
            "unpaired": {"begin": 1, "end": 2}, "lost": 7, "groups": [],
        })
    );
}

#[test]
fn in_json_the_buckets_edges_are_nanoseconds_and_the_last_has_no_end() {
    let latencies = latencies(MICROSECONDS, &[(None, 3, 4000)]);
    let object: Value = serde_json::from_str(&printed(|out| print_json(&latencies, false, out))).unwrap();
    assert_eq!(
        object["buckets"],
        json!([
            {"from": 0, "to": 1000, "count": 0},
            {"from": 1000, "to": 2000, "count": 0},
            {"from": 2000, "to": 4000, "count": 0},
            {"from": 4000, "to": null, "count": 1},
        ])
    );
}
