//! Tables of stacks as the input of the views.

use super::{lab, query, total};
use crate::support::{Lab, line, squeezed, weight};

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recordings");

/// A recording with inlined functions and lines, and the same in each format.
fn exported() -> Lab {
    let lab = crate::lab();
    lab.succeed(
        "oxperf record --call-graph auto workload spin 200
         oxperf export -o p.parquet; oxperf export -o p.pb.gz; oxperf export -o p.folded",
    );
    lab
}

#[test]
fn every_format_gives_back_the_recordings_stacks() {
    let lab = exported();
    let folded = lab.out("cat p.folded");
    for name in ["p.parquet", "p.pb.gz", "p.folded"] {
        assert_eq!(lab.out(&format!("oxperf export -i {name}")), folded, "{name}");
        assert_eq!(
            lab.out(&format!("oxperf export -i {name} -o again.parquet; cat again.parquet | oxperf export")),
            folded
        );
        assert_eq!(lab.out(&format!("oxperf export -i {name} -o again.pb.gz; oxperf export -i again.pb.gz")), folded);
        lab.succeed(&format!("oxperf export -i {name} --format speedscope | grep -q '\"weights\":\\[[1-9]'"));
    }
    for flags in ["-n -s comm,dso,sym", "--no-children -s srcfile", "-s sym --no-inline"] {
        // Code without a name has a row for each address in a recording, and one for its file in a table.
        let rows = |name: &str| {
            let mut rows = squeezed(&lab.out(&format!("oxperf report -q -g none -i {name} {flags}")));
            rows.retain(|row| !row.contains("0x") && !row.ends_with(']'));
            rows.sort();
            rows
        };
        assert!(!rows("perf.data").is_empty());
        assert_eq!([rows("p.parquet"), rows("p.pb.gz")], [rows("perf.data"), rows("perf.data")], "{flags}");
    }
}

#[test]
fn nothing_differs_between_two_forms_of_one_profile() {
    let Some(lab) = lab() else { return };
    // It has kernel frames, inlined and interpreted ones, and code without names.
    lab.write(
        "busy.py",
        "import os, zlib\ndef pack():\n    zlib.compress(os.urandom(1 << 22))\nfor _ in range(3): pack()\n",
    );
    lab.succeed(
        "oxperf record -e cpu-clock --call-graph auto /usr/bin/python3 busy.py; mkdir fleet
         oxperf export -o fleet/p.parquet; oxperf export -o p.pb.gz; oxperf export -o p.folded",
    );
    query(
        &lab,
        "copy (select stack, sum(weight) as weight, sum(samples) as samples from fleet group by stack) to 'answer.parquet'",
    );
    for name in ["fleet", "p.pb.gz", "p.folded", "answer.parquet"] {
        let compared = lab.out(&format!("oxperf diff -q -t '|' -c ratio perf.data {name}"));
        assert!(
            compared.contains("libz") && compared.lines().all(|row| row.is_empty() || row.contains("|1.000000")),
            "{name}: {compared}"
        );
        let picture = lab.out(&format!("oxperf flame -i {name} --diff perf.data -o out.svg; cat out.svg"));
        assert!(
            picture.contains("pack") && !picture.contains("was 0.00%") && !picture.contains(" 0.00%, was"),
            "{name}"
        );
    }
    lab.succeed("oxperf diff --fail-above 1 perf.data fleet; oxperf diff --fail-above 1 fleet answer.parquet");

    lab.write("half", "a;b 0.5\n");
    lab.write("whole", "a;b 1\n");
    assert!(line(&lab.out("oxperf diff -c ratio half whole"), "[.] b").contains("2.000000"));
}

#[test]
fn waits_and_heaps_keep_their_events() {
    let lab = crate::lab();
    for (recording, events) in [("wall", ["offcpu-time", "wall-clock"]), ("heap", ["leaked-bytes", "allocations"])] {
        lab.succeed(&format!("oxperf export -i {STORED}/{recording}.data -o t.parquet"));
        for event in events {
            let folded = |input: &str| lab.out(&format!("oxperf export -e {event} -i {input}"));
            assert_eq!(folded("t.parquet"), folded(&format!("{STORED}/{recording}.data")), "{event}");
        }
    }
    assert!(lab.out("oxperf diff --absolute -e leaked-bytes t.parquet t.parquet").contains("iB"));
}

#[test]
fn a_file_of_the_first_agent_stays_readable() {
    let lab = crate::lab();
    let report = lab.out(&format!(
        "oxperf report --strict -q -n -i {STORED}/agent.parquet --no-children -g none -s host,unit,zone,sym"
    ));
    assert_eq!(squeezed(&report)[0], "76.92% 30 example web.service north [.] hot_leaf");
    let folded = lab.out(&format!("oxperf export -i {STORED}/agent.parquet --since 2027-01-01T23:06"));
    assert_eq!(line(&folded, "middle"), "app;_start;run;spin;middle;hot_leaf;inlined_loop 46092184");
    assert_eq!(weight(&folded, ""), 39.0 * 2_004_008.0);
    let lines = lab.out(&format!("oxperf report -q -i {STORED}/agent.parquet --no-children -g none -s dso,srcline"));
    assert!(squeezed(&lines)[0].ends_with("% app app.c:18"), "{lines}");
}

#[test]
fn a_folder_is_selected_from_and_one_damaged_file_is_named() {
    let Some(lab) = lab() else { return };
    query(
        &lab,
        "copy (select ['main', 'f' || n] as stack, 1 << n as weight, 'h' || n % 2 as host, n // 2 as rack,
                timestamptz '2027-01-02 00:00:00+00' + to_hours(n) as time from range(4) t(n))
         to 'fleet' (format parquet, partition_by (host))",
    );
    for (flags, expected) in [
        ("", 15.0),
        ("--where host=h1", 10.0),
        ("--where host=h0 --where host=h1 --where rack=1", 12.0),
        ("--since 2027-01-02T01:00 --until 2027-01-02T04:00+01:00", 6.0),
    ] {
        assert_eq!(total(&lab, &format!("-i fleet {flags}")), expected, "{flags}");
    }
    assert_eq!(squeezed(&lab.out("oxperf report -q -i fleet -F period,host -g none")), ["10 h1", "5 h0"]);

    lab.succeed("ln -s host=h1 fleet/current");
    assert_eq!([total(&lab, "-i fleet"), total(&lab, "-i fleet --where host=h1")], [15.0, 10.0]);
    lab.refuse("oxperf export -i fleet -o fleet/current/all.parquet", "count twice");
    lab.refuse("oxperf report -i fleet --where host=h7 -s rack", "none that the flags select");
    lab.refuse("rm fleet/current; mkdir empty; oxperf report -i empty", "has no Parquet files");

    lab.succeed("head -c 200 fleet/host=h1/*.parquet >fleet/host=h1/cut.parquet");
    let ran = lab.succeed("oxperf export -i fleet");
    assert!(line(&ran.err, "warning").contains("fleet/host=h1/cut.parquet") && ran.out.lines().count() == 4);
    lab.refuse("oxperf export -i fleet --strict", "cut.parquet");
    lab.refuse("oxperf report -i fleet/host=h1/cut.parquet", "cut or damaged");
    assert_eq!(total(&lab, "-i fleet --strict --where host=h0"), 5.0);
}

#[test]
fn a_command_says_what_a_table_lacks() {
    let lab = crate::lab();
    lab.write("a.folded", "main;work 30\nmain;rest 10\n");
    lab.write("b.folded", "main;work 10\nmain;rest 10\n");
    for (command, cause) in [
        ("report -i a.folded -n", "numbers of samples"),
        ("report -i a.folded -s dso", "libraries"),
        ("report -i a.folded -s srcline", "source files and lines"),
        ("report -i a.folded -s cpu", "single samples"),
        ("report -i a.folded --header", "a header"),
        ("flame -i a.folded --comms x", "names of threads"),
        ("flame -i a.folded --time 0,1", "time of each sample"),
        ("view -i a.folded --no-open --pid 1", "ids of processes"),
        ("export -i a.folded --format perfetto", "time of each sample"),
        ("export -i a.folded --since 1h", "no times"),
        ("export -i a.folded --where host=a", "no label `host`"),
        ("diff a.folded b.folded --fail-above 5", "numbers of samples"),
        ("script -i a.folded", "needs a perf.data recording"),
        ("annotate -i a.folded", "needs a perf.data recording"),
        (&format!("report -i {STORED}/plain.data --where host=a"), "neither labels nor dates"),
    ] {
        lab.refuse(&format!("oxperf {command}"), cause);
    }
    assert!(lab.out("oxperf report -i a.folded").contains("# Samples: an unknown number of"));
    let compared = lab.out("oxperf diff a.folded b.folded");
    assert_eq!(squeezed(line(&compared, "work")), ["75.00% -25.00% [.] work"]);
    assert!(!compared.contains('~'));
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn a_profile_that_go_has_written_has_the_totals_that_its_own_reader_finds() {
    let lab = crate::lab();
    lab.write(
        "sort_test.go",
        "package sorting\nimport (\"sort\"; \"testing\")\nfunc TestSort(*testing.T) { sort.Ints(make([]int, 1e6)) }\n",
    );
    lab.succeed("go test -memprofile heap.prof -memprofilerate 1 sort_test.go");
    let expected =
        lab.out("go tool pprof -top -unit B -sample_index alloc_space -nodefraction 0 heap.prof | sed 's/B,/ /'");
    assert_eq!(total(&lab, "-i heap.prof -e alloc_space"), crate::support::number(&expected, "Showing nodes"));
}
