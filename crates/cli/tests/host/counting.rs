//! `stat` and `list`

use crate::support::{assert_near, line, number, numbers};
use crate::{lab, lab_with};

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[test]
fn a_group_counts_all_children() {
    let Some(lab) = lab_with("perf") else { return };
    let faults = |command: &str, pages| {
        number(
            &lab.err(&format!("{command} -x, -e '{{page-faults,task-clock}}' workload forks 200 {pages}")),
            "page-faults",
        )
    };
    let all = faults("oxperf stat", 1000);
    assert_near(all - faults("oxperf stat", 0), 200_000.0, 0.01);
    assert_near(all, faults("perf stat", 1000), 0.01);
    let intervals = lab.err("oxperf stat -x, -I 10 -e '{page-faults,task-clock}' workload forks 200 1000");
    assert_near(
        intervals
            .lines()
            .filter(|line| line.contains("page-faults"))
            .map(|line| line.split(',').nth(1).unwrap().parse().unwrap_or(0.0))
            .sum(),
        all,
        0.01,
    );
    assert!(faults("oxperf stat -i", 1000) < 5000.0);
}

/// Threads are born and end all through the attach. One that is missed or doubled hands that on to the last of its
/// relay.
#[test]
fn attaching_misses_no_thread_and_counts_none_twice() {
    const PAGES: f64 = 2000.0;
    let lab = lab();
    for _ in 0..20 {
        let ran = lab.succeed(&format!(
            "rm -f ctl ack said; mkfifo ctl ack; workload relays 4 {PAGES} >said & target=$!; await test -s said
             oxperf stat -x, -e page-faults --control fifo:ctl,ack -p $target & counter=$!
             (echo ping >ctl; head -c 5 ack >/dev/null; kill -USR1 $target) & helper=$!
             wait $counter || {{ kill $target $helper; false; }}; wait $target; cat said"
        ));
        let [at_the_end, in_all] = numbers(line(&ran.out, "faults"))[..] else { panic!("{}", ran.out) };
        assert!(in_all - at_the_end < PAGES, "one relay more or less would not show: {}", ran.out);
        assert!((at_the_end..=in_all).contains(&number(&ran.err, "page-faults")), "{}{}", ran.out, ran.err);
    }
}

#[test]
fn rows_for_programs_are_valid_in_every_mode_and_locale() {
    let Some(lab) = lab_with("localedef /usr/share/i18n/locales/de_DE") else { return };
    lab.succeed("localedef -i de_DE -f UTF-8 ./de_DE.UTF-8");
    let stat = |options: &str| {
        let target = "workload named 60000 'a\"b,c\\d' & trap \"kill $!\" EXIT; await grep -q , /proc/$!/comm";
        lab.out(&format!(
            "{target}; LOCPATH=$PWD LC_ALL=de_DE.UTF-8 oxperf stat {options} -o counts -p $! --timeout 100; cat counts"
        ))
    };
    assert_eq!(line(&stat("-e duration_time"), " ns ").matches('.').count(), 2, "the locale is in force");
    for mode in
        ["", "--per-thread", "-I 30 --summary", "-r 2", "--metric-only", "--metric-only --per-thread -I 30", "-d"]
    {
        let json = stat(&format!("-j {mode}"));
        let csv = stat(&format!("-x, {mode}"));
        assert!(
            json.lines().count() > 0
                && json.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()),
            "{json}"
        );
        let columns: Vec<usize> = csv.lines().map(|line| line.split(',').count()).collect();
        assert!(columns.iter().all(|count| *count == columns[0] && *count > 2), "{csv}");
    }
}

#[test]
fn the_layout_is_the_newest_perfs() {
    let Some(lab) = lab_with("recent-perf") else { return };
    for options in ["", "-x,", "-j", "-I 1000", "-x, -r 2"] {
        // With `-I`, perf sometimes prints nothing of a command that ends at once.
        let shape = |tool| {
            crate::support::squeezed(&lab.out(&format!(
                "{tool} stat {options} -e page-faults,task-clock sleep 0.1 2>&1 | sed -E 's/[0-9][0-9.]*/N/g'"
            )))
        };
        let ours = shape("oxperf");
        assert!(ours.iter().any(|row| row.contains("page-faults")), "{options}");
        assert_eq!(ours, shape("recent-perf"), "{options}");
    }
}

#[test]
fn the_status_is_the_workloads() {
    let lab = lab();
    assert_eq!(
        ["sh -c 'exit 3'", "workload crash", "./absent"].map(|command| lab.run(&format!("oxperf stat {command}")).code),
        [3, 139, 127]
    );
    assert_ne!(lab.run("oxperf stat -o /dev/full true").code, 0);
    lab.refuse(
        "ulimit -n 30; oxperf stat -e $(printf page-faults,%.0s $(seq 39))page-faults true",
        "needs 64 file descriptors",
    );
    lab.succeed("oxperf stat -n -r 3 --pre 'echo a >>log' --post 'echo b >>log' true; test $(wc -l <log) = 6");
}

#[test]
fn recorded_counts_are_read_back_by_both_tools() {
    let Some(lab) = lab_with("perf") else { return };
    for writer in ["oxperf", "perf"] {
        let counted = number(
            &lab.err(&format!("{writer} stat record -o perf.data -e page-faults workload touch 1000")),
            "page-faults",
        );
        for reader in ["oxperf", "perf"] {
            assert_eq!(
                number(&lab.err(&format!("{reader} stat report -i perf.data")), "  page-faults"),
                counted,
                "{reader} on {writer}"
            );
        }
        assert_eq!(numbers(line(&lab.out("oxperf script"), "page-faults"))[2], counted);
    }
}

#[test]
fn metrics_come_from_files_as_people_save_them() {
    let lab = lab();
    let json = r#"[{"MetricName": "kilobytes", "MetricExpr": "page\\-faults * 4", "MetricGroup": "mine", "ScaleUnit": "1KB"}]"#;
    for saved in [json.to_owned(), format!("\u{feff}{}\r\n", json.replace(", ", ",\r\n"))] {
        lab.write("metrics.json", saved);
        let row =
            numbers(line(&lab.err("oxperf stat --events-file metrics.json -M mine workload touch 1000"), "kilobytes"));
        assert_eq!(row[1], 4.0 * row[0]);
    }
    let listed: serde_json::Value = serde_json::from_str(&lab.out("oxperf list --json sw")).unwrap();
    assert!(listed.as_array().unwrap().iter().any(|event| event["EventName"] == "task-clock"));
}

#[test]
fn libpfm_encodes_for_another_processor() {
    let Some(lab) = lab_with("/usr/lib/x86_64-linux-gnu/libpfm.so.4") else { return };
    let attribute = lab.run("LIBPFM_FORCE_PMU=skl oxperf record -v -e skl::BR_MISP_RETIRED:ALL_BRANCHES true").err;
    assert!(line(&attribute, "  config ").ends_with("c5"), "{attribute}");
}

#[test]
fn prometheus_scrapes_while_a_client_stalls() {
    let Some(lab) = lab_with("prometheus promtool curl") else { return };
    let ours = free_port();
    let theirs = free_port();
    lab.write("scrape.yml", format!("scrape_configs: [{{job_name: oxperf, scrape_interval: 200ms, static_configs: [{{targets: ['127.0.0.1:{ours}']}}]}}]"));
    let answer = lab.out(&format!(
        "export no_proxy=127.0.0.1
         oxperf stat -e page-faults,task-clock --prometheus {ours} -- sh -c 'workload touch 50000; exec sleep 100' & ours=$!
         prometheus --config.file scrape.yml --storage.tsdb.path data --web.listen-address 127.0.0.1:{theirs} 2>log & theirs=$!
         trap 'kill $ours $theirs $stalled' EXIT
         await curl -so /dev/null 127.0.0.1:{ours}/metrics
         bash -c 'exec 3<>/dev/tcp/127.0.0.1/{ours}; printf GE >&3; exec sleep 100' & stalled=$!
         curl -s 127.0.0.1:{ours}/metrics | promtool check metrics
         await \"promtool query instant http://127.0.0.1:{theirs} '{{event=\\\"page-faults\\\"}} > 50000' 2>/dev/null | grep '=> 50'\""
    ));
    assert!(answer.contains("job=\"oxperf\""), "{answer}");
}
