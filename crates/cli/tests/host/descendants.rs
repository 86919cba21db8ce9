//! `-p` with `--descendants`

use crate::lab;
use crate::support::{Lab, assert_near, number};

/// Runs `oxperf` on a master that forks up to `later` more children, until each process has touched `pages`. Gives what
/// it has said.
fn observe(lab: &Lab, later: u32, pages: u32, command: &str) -> String {
    lab.err(&format!(
        "rm -f ready members; ./family {later} {pages} & master=$!; trap 'kill $master' EXIT; await '[ -e ready ]'
         oxperf {command} -p $master -- sh -c \"kill -USR1 $master; until [ -s members ]; do sleep .02; done\""
    ))
}

#[test]
fn each_process_of_a_family_is_observed_once() {
    let lab = lab();
    lab.succeed(&format!("gcc -O1 '{}/tests/programs/family.c' -o family", env!("CARGO_MANIFEST_DIR")));
    let faults = |flag| number(&observe(&lab, 0, 1000, &format!("stat -x ' ' -e page-faults:u {flag}")), "page-faults");
    assert_near(faults(""), 1000.0, 0.1);
    assert_near(faults("--descendants"), 3000.0, 0.1);

    // The master is forking while the events are opened.
    observe(&lab, 100, 1, "record -N -e page-faults:u -c 1 -d --descendants");
    let samples = lab.out("oxperf script -F pid,addr | awk '$2 == 70000000 { print $1 }' | sort | uniq -c");
    let counts: Vec<&str> = samples.lines().filter_map(|line| line.split_whitespace().next()).collect();
    assert_eq!(counts.len().to_string(), lab.out("cat members").trim(), "{samples}");
    assert!(counts.iter().all(|count| *count == "1"), "{samples}");
}

#[test]
fn oxperf_and_its_command_are_no_descendants() {
    let threads = lab().err(
        "sleep 60 & trap \"kill $!\" EXIT; await \"grep -q sleep /proc/$!/comm\"
         oxperf stat -x ' ' --per-thread -e page-faults:u --descendants -p $$ -- true",
    );
    assert!(threads.lines().count() == 2 && threads.contains("sleep-"), "{threads}");
}

#[test]
fn descendants_need_a_process_whose_children_are_followed() {
    let lab = lab();
    for command in ["stat", "record", "profile", "top --stdio"] {
        lab.refuse(&format!("oxperf {command} --descendants -- true"), "add `-p PID`");
    }
    lab.refuse("oxperf record --descendants --no-inherit -p $$ -- true", "--no-inherit");
}
