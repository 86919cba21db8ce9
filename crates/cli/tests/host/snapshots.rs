//! The whole text of each view, on recordings that read the same on any machine.
//!
//! With `UPDATE_EXPECT=1`, the tests rewrite the files in `tests/snapshots`.

use crate::first_release::{NAMES, lab_with_recordings};
use crate::support::Lab;

/// Runs `oxperf` with each line of arguments, and compares all that it prints with `tests/snapshots/NAME.txt`.
pub fn assert_snapshot(lab: &Lab, name: &str, commands: &[&str]) {
    let mut transcript = String::new();
    for command in commands {
        let names = if command.starts_with("buildid-list") { "" } else { NAMES };
        let ran = lab.succeed(&format!("TZ=UTC oxperf {command} {names}"));
        transcript += &format!("$ oxperf {command}\n{}", ran.out);
        // What `-v` adds there depends on the machine.
        if !ran.err.is_empty() && !command.split(' ').any(|word| word == "-v") {
            transcript += &format!("[standard error]\n{}", ran.err);
        }
        transcript.push('\n');
    }
    expect_test::expect_file![format!("{}/tests/snapshots/{name}.txt", env!("CARGO_MANIFEST_DIR"))]
        .assert_eq(&transcript);
}

fn check(name: &str, commands: &[&str]) {
    assert_snapshot(&lab_with_recordings(), name, commands);
}

#[test]
fn report_tables() {
    check(
        "report-tables",
        &[
            "report -i plain.data -g none",
            "report -i plain.data -g none --no-children -n --show-total-period --show-cpu-utilization",
            "report -i plain.data -g none --no-children -s pid,cpu,srcline",
            "report -i plain.data -g none --no-children -F overhead,sample,sym -t ,",
            "report -i plain.data -g none --no-children -w 10,4,12,8",
            "report -i plain.data -g none --no-children -q --comms app --percentage relative",
            "report -i plain.data -g none --no-children --time 0%-50% --percent-limit 30",
            "report -i plain.data -g none --no-children --hierarchy",
            "report -i two-events.data",
            "report -i two-events.data --no-group",
            "report -i wall.data -g none --no-children",
            "report -i wall.data -g none --no-children -n --show-total-period -s time,overhead --time-quantum 25ms",
            "report -i wall.data -g none --no-children -s time,sym --percent-limit 10",
        ],
    );
}

#[test]
fn call_graphs() {
    check(
        "call-graphs",
        &[
            "report -i plain.data -s sym",
            "report -i plain.data -s sym --no-children",
            "report -i plain.data -s sym --no-children --no-inline -G",
            "report -i plain.data -s sym --no-children -g fractal,0.5,callee",
            "report -i plain.data -s sym --no-children -g flat",
            "report -i plain.data -s sym --no-children -g folded,0.5,caller,count",
            "report -i plain.data -s comm,sym --no-children --hierarchy",
            "report -i dwarf.data -s sym --no-children --max-stack 2",
        ],
    );
}

#[test]
fn script() {
    check(
        "script",
        &[
            "script -i two-events.data",
            "script -i plain.data --time 0%-10%",
            "script -i dwarf.data --time 90%-100% -F comm,pid,tid,time,ip,sym,symoff,srcline --ns",
            "script -i plain.data --time 0%-10% -G -F tid,cpu,time,period --deltatime",
            "script -i two-events.data -F event,addr --time 0%-5% --show-task-events --show-mmap-events",
            "script -i sched.data --time 0%-10%",
            "script -i wall.data -G -F tid,time,period,event --ns --time +150ms,+155ms",
            "script -i stat-by-cpu.data",
        ],
    );
}

#[test]
fn what_a_recording_holds() {
    check(
        "contents",
        &[
            "report -i plain.data --header-only -I",
            "report -i compressed.data --header-only",
            "report -i two-events.data --stats",
            "report -i stat.data -D",
            "evlist -i wall.data",
            "evlist -i two-events.data -v",
            "evlist -i two-events.data -g",
            "evlist -i two-events.data -F",
            "evlist -i sched.data --trace-fields",
            "buildid-list -i wall.data",
            "buildid-list -i root/tmp/v1/app",
        ],
    );
}

#[test]
fn dump() {
    check("dump", &["script -i two-events.data -D"]);
}

#[test]
fn diff() {
    check(
        "diff",
        &[
            "diff plain.data compressed.data",
            "diff plain.data compressed.data -c ratio -p",
            "diff plain.data compressed.data --absolute",
            "diff plain.data compressed.data auto.data -s comm -t ,",
        ],
    );
}

#[test]
fn annotate() {
    check(
        "annotate",
        &[
            "annotate -i plain.data --stdio",
            "annotate -i plain.data --stdio --no-source -M intel -n cool_leaf",
            "annotate -i plain.data --stdio --source-only hot_leaf",
        ],
    );
}

#[test]
fn exports() {
    check(
        "exports",
        &[
            "export -i plain.data --format folded",
            "export -i wall.data --format folded --no-inline",
            "export -i plain.data --format jsonl --time 0%-10%",
            "export -i plain.data --format firefox --time 0%-10%",
            "export -i plain.data --format firefox-processed --time 0%-10%",
            "export -i plain.data --format speedscope --time 0%-10%",
            "data convert -i two-events.data --to-json -",
        ],
    );
}

#[test]
fn flame_picture() {
    // Without the style sheet and the script, which are the same in every picture.
    let picture = lab_with_recordings().out(&format!(
        "oxperf flame -i plain.data {NAMES} -o flame.svg; sed '/^<style>/,/<.style>/d; /^<script>/,/<.script>/d' flame.svg"
    ));
    expect_test::expect_file![concat!(env!("CARGO_MANIFEST_DIR"), "/tests/snapshots/flame.svg")].assert_eq(&picture);
}

#[test]
fn counts() {
    check(
        "counts",
        &[
            "stat report -i stat.data",
            "stat report -i stat.data -x,",
            "stat report -i stat.data -j",
            "stat report -i stat-by-cpu.data",
            "stat report -i stat-by-cpu.data -A",
            "stat report -i stat-by-cpu.data --per-core -x,",
            "stat report -i stat-by-cpu.data --per-socket -j",
        ],
    );
}

#[test]
fn scheduling() {
    check(
        "sched",
        &[
            "sched latency -i sched.data",
            "sched latency -i sched.data -p -s runtime",
            "sched timehist -i sched.data",
            "sched timehist -i sched.data -S -w -M -n --state",
            "sched map -i sched.data",
            "sched map -i sched.data --compact --cpus 0 --color-cpus 0",
            "sched map -i sched.data --task-name app,rcu --fuzzy-name",
            "sched map -i sched.data --task-name nobody",
            "sched timehist -i sched.data -g -p 19",
        ],
    );
}

#[test]
fn scheduling_with_call_graphs() {
    let lab = lab_with_recordings();
    // A name is shown as text, whatever it holds.
    lab.succeed("sed 's/ do_exit$/ do_\u{9b}2Jexit/' sched-stacks.kallsyms >kallsyms");
    assert_snapshot(
        &lab,
        "sched-stacks",
        &[
            "sched timehist -i sched-stacks.data --time 20.3,20.55",
            "sched timehist -i sched-stacks.data -p 162 --max-stack 20",
            "sched timehist -i sched-stacks.data -p 162 --max-stack 1 -w",
            "sched timehist -i sched-stacks.data -p 162 --max-stack 1 -n --state",
            "sched timehist -i sched-stacks.data -p 162 -g --no-call-graph",
        ],
    );
}

#[test]
fn locks() {
    check(
        "locks",
        &[
            "lock contention -i lock.data",
            "lock contention -i lock.data -t",
            "lock contention -i lock.data -l",
            "lock contention -i lock.data -x, -k wait_max -F contended,wait_min,wait_max",
            "lock contention -i lock.data -v -E 1 --output /dev/stdout",
        ],
    );
}

#[test]
fn virtual_machines() {
    check("kvm", &["kvm stat report -i kvm.data", "kvm stat report -i kvm.data -k time --vcpu 0"]);
}
