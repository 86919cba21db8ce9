//! Each flag that both tools have, beside the newest perf. `support/differential.rs` describes the cases.

use crate::interface::{flags_of_perf, section};
use crate::support::Lab;
use crate::support::differential::{FILTERS, assert_same_as_perf};
use crate::{ROOT, lab, lab_with};

/// Each command, with the words that run it in a case.
const DAILY_COMMANDS: [(&str, &[&str]); 10] = [
    ("record", &["perf record", "recording:", "faults "]),
    ("report", &["perf report"]),
    ("script", &["perf script"]),
    ("annotate", &["perf annotate"]),
    ("diff", &["perf diff"]),
    ("top", &["perf top", "watch ", "live "]),
    ("stat", &["perf stat", "count "]),
    ("trace", &["perf trace", "calls "]),
    ("probe", &["perf probe"]),
    ("inject", &["perf inject"]),
];

const FILES: [&str; 13] = [
    "annotate", "branches", "diff", "inject", "machine", "probe", "python", "record", "report", "script", "stat",
    "top", "trace",
];

/// The first opens a screen, which `screens.rs` looks at. The others need BPF programs that Debian's perf is built
/// without.
const WITHOUT_CASES: [&str; 7] =
    ["--tui", "--uid", "--off-cpu", "--off-cpu-thresh", "--setup-filter", "--bpf-counters", "--bpf-summary"];

pub fn cases(name: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/crates/cli/tests/differential/{name}.cases")).unwrap()
}

fn compare(name: &str) {
    if lab_with("recent-perf").is_some() {
        assert_same_as_perf(&cases(name), lab);
    }
}

#[test]
fn reports_are_perfs() {
    compare("report");
}

#[test]
fn scripts_are_perfs() {
    compare("script");
}

#[test]
fn annotations_differences_injections_and_probes_are_perfs() {
    for name in ["annotate", "diff", "inject", "probe"] {
        compare(name);
    }
}

#[test]
fn python_scripts_get_what_perf_gives_them() {
    let lab_with_facts = || {
        let lab = lab();
        let home = format!("{ROOT}/target/tools/recent-perf/usr");
        // perf's own Python and modules are where its package was unpacked.
        lab.succeed(&format!(
            r#"cp '{ROOT}/crates/cli/tests/programs/everything.py' '{ROOT}/crates/cli/tests/recordings/sched.data' .
               printf '#!/bin/sh\nPYTHONHOME="%s" PERF_EXEC_PATH="%s" exec "%s" "$@"\n' '{home}' '{home}/lib/perf-core' '{home}/../perf' >recent-perf
               chmod +x recent-perf"#
        ));
        let folder = lab.path("");
        Lab::searching_first(lab, folder.to_str().unwrap())
    };
    if lab_with("recent-perf python3").is_some() {
        assert_same_as_perf(&cases("python"), lab_with_facts);
    }
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn recordings_are_perfs() {
    compare("record");
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn counts_are_perfs() {
    compare("stat");
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn live_tables_are_perfs() {
    compare("top");
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn the_commands_of_tutorials_work() {
    crate::support::tutorials::assert_tutorials_work("host", lab);
}

#[test]
fn each_flag_that_both_tools_have_is_in_a_case() {
    let Some(lab) = lab_with("recent-perf") else { return };
    let (lists, cases) = (lab.out("oxperf help --compatibility"), FILES.map(cases).concat() + FILTERS);
    let mut untried = Vec::new();
    for (command, callers) in DAILY_COMMANDS {
        let (accepted, _) = section(&lists, command).split_once("- Refused").unwrap();
        let lines = cases.lines().filter(|line| callers.iter().any(|caller| line.contains(caller)));
        let words: Vec<&str> =
            lines.flat_map(|line| line.split(" # ").next().unwrap().split([' ', '=', ';'])).collect();
        for flag in flags_of_perf(&lab, command).iter().filter(|flag| accepted.contains(&format!("{flag}`"))) {
            if !words.contains(&&**flag) && !WITHOUT_CASES.contains(&&**flag) {
                untried.push(format!("{command} {flag}"));
            }
        }
    }
    assert_eq!(untried, [""; 0]);
}

#[test]
fn each_difference_is_a_row_of_the_manual() {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/compatibility.md")).unwrap();
    let cases = FILES.map(cases).concat();
    let rows: Vec<&str> = cases.lines().filter_map(|case| Some(case.split_once("# differs: ")?.1)).collect();
    let missing: Vec<_> = rows.iter().filter(|row| !page.contains(&format!("\n| {row} |"))).collect();
    assert!(!rows.is_empty() && missing.is_empty(), "{missing:?}");
}

#[test]
fn the_daily_commands_refuse_few_flags() {
    let lists = lab().out("oxperf help --compatibility");
    let refused = |command| section(&lists, command).split_once("- Refused").unwrap().1.split('`').skip(1).step_by(2);
    let refused: Vec<&str> = DAILY_COMMANDS.iter().flat_map(|(command, _)| refused(command)).collect();
    assert!((1..=80).contains(&refused.len()), "{refused:?}");
    let (reasons, _) = lists.split_once("\n### ").unwrap();
    for flag in refused.iter().filter_map(|names| names.split(' ').next_back()) {
        assert!(reasons.contains(&format!("`{flag}`")), "{flag} has no reason");
    }
}
