//! JavaScript, on Node.

use super::{Stacks, lab_with_runtime};
use crate::lab_with;
use crate::support::{Lab, line};

/// `outer` calls `heavy` and `light` at 3 to 1. Tests know its lines.
///
/// Programs work for 600 ms or more, since a debug build needs half of that before it reads its first frame of Node.
const FUNCTIONS: &str = "\
function heavy(s, n) {
  for (let i = 0; i < n; i++) s = Math.imul(s, 31) + i | 0;
  return s;
}
function light(s, n) {
  for (let i = 0; i < n; i++) s = Math.imul(s, 31) + i | 0;
  return s;
}
function outer(s) {
  s = heavy(s, 3000);
  return light(s, 1000);
}
function work(milliseconds) {
  const end = process.cpuUsage().user + 1000 * milliseconds;
  let s = 1;
  while (process.cpuUsage().user < end) for (let i = 0; i < 100; i++) s = outer(s);
  return s;
}
";
const THREE: [&str; 3] = ["outer", "heavy", "light"];

/// Each tier, and the options that hold `heavy` in it.
const TIERS: [(&str, &str); 4] = [
    ("interpreted", "--no-opt --no-sparkplug"),
    ("baseline", "--no-opt --sparkplug --always-sparkplug"),
    ("optimized", "--no-turbo-inlining"),
    ("inlined", ""),
];

fn lab_with_script(rest: &str) -> Option<Lab> {
    let lab = lab_with("node")?;
    lab.write("work.js", format!("{FUNCTIONS}{rest}"));
    Some(lab)
}

fn profile(lab: &Lab, command: &str) -> Stacks {
    lab.succeed(&format!("oxperf profile -- {command}"));
    Stacks::of(lab, "")
}

/// Checks that nearly all samples in `heavy` have these callers too.
#[track_caller]
fn assert_heavy_is_under(stacks: &Stacks, callers: &[&str]) {
    let under = stacks.through(&[callers, &["heavy"]].concat());
    assert!(under > 0.0 && under >= 0.98 * stacks.through(&["heavy"]), "not under {callers:?}:\n{stacks}");
}

/// Checks that `heavy` was sampled in a tier, in its loop.
#[track_caller]
fn assert_heavy_was(lab: &Lab, tier: &str) {
    let report = lab.out("oxperf report --stdio --no-children -g none -s sym,tier,srcline");
    let is_row = |row: &str| row.split_whitespace().skip(2).eq(["heavy", tier, "work.js:2"]);
    assert!(report.lines().any(is_row), "not {tier}: {report}");
}

fn check_tiers(lab: &Lab, node: &str) {
    lab.write("work.js", format!("{FUNCTIONS}[600].map(work);"));
    for (tier, options) in TIERS {
        let stacks = profile(lab, &format!("{node} {options} work.js"));
        stacks.assert_three_to_one(THREE);
        assert_heavy_is_under(&stacks, &["_start", "node::Start", "Module._compile", "work"]);
        assert!(!stacks.to_string().contains("Builtins_Interpreter"), "{stacks}");
        assert_heavy_was(lab, tier);

        let script = lab.out("oxperf script -F ip,sym,srcline");
        let lines = Vec::from_iter(script.split_whitespace().filter_map(|word| word.strip_prefix("work.js:")));
        let count = |expected: [&str; 3]| lines.windows(3).filter(|lines| *lines == expected).count() as f64;
        let exact = count(["2", "10", "16"]) + count(["6", "11", "16"]);
        assert!(exact >= 0.9 * stacks.through(&["outer"]), "only {exact} at their lines with {options}:\n{stacks}");
    }
}

/// C++ that calls JavaScript, a builtin that does, a regular expression and WebAssembly, all in a module.
fn check_mixed_stacks(lab: &Lab) {
    let rest = r"
function repeat(f) { for (const end = process.cpuUsage().user + 150e3; process.cpuUsage().user < end; ) f(); }
const text = 'ab'.repeat(20000);
const countdown = '0061736d0100000001050160017f0003020100070501016600000a10010e000340200041016b22000d000b0b';
const { f } = new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(countdown, 'hex'))).exports;
repeat(function matching() { for (let i = 0; i < 10; i++) /^(?:a|b)*c/.test(text); });
repeat(function counting() { f(1e6); });
JSON.stringify({ toJSON() { [1, 2].sort(function compare() { return work(500); }); } });";
    lab.write("my work.mjs", format!("{FUNCTIONS}{rest}"));
    let stacks = profile(lab, "node 'my work.mjs'");
    let through_cpp = ["_start", "v8::internal::JsonStringify", "toJSON", "Builtins_ArrayPrototypeSort", "compare"];
    assert_heavy_is_under(&stacks, &through_cpp);
    for functions in [&["_start", "repeat", "matching", "(regexp)"][..], &["_start", "repeat", "counting"]] {
        assert!(stacks.through(functions) >= 75.0, "not through {functions:?}:\n{stacks}");
    }
    let script = lab.out("oxperf script");
    assert!(script.contains("/my work.mjs)") && !script.contains("file:"), "{}", line(&script, "heavy"));
}

#[test]
fn every_tier_has_its_functions_callers_and_lines() {
    let Some(lab) = lab_with("node") else { return };
    check_tiers(&lab, "node $(node --no-maglev -e 0 2>/dev/null && echo --no-maglev)");
}

#[test]
#[ignore = "slow"]
fn stacks_are_whole_through_code_that_is_not_javascript() {
    let Some(lab) = lab_with("node") else { return };
    check_mixed_stacks(&lab);
}

#[test]
#[ignore = "needs further versions of Node"]
fn every_version_is_read() {
    for version in ["node18", "node22", "node24", "node25", "node26"] {
        let Some(lab) = lab_with_runtime(version) else { continue };
        check_mixed_stacks(&lab);
        if version == "node18" {
            check_tiers(&lab, "node");
        } else {
            check_tiers(&lab, "node --no-maglev");
            profile(&lab, "node --maglev --no-maglev-inlining --no-opt work.js").assert_three_to_one(THREE);
        }
    }
}

#[test]
#[ignore = "slow"]
fn a_node_that_is_stripped_of_its_symbols_is_read() {
    let Some(lab) = lab_with_script("work(600);") else { return };
    lab.succeed("strip -o bare $(command -v node)");
    let stacks = profile(&lab, "./bare --no-opt work.js");
    stacks.assert_three_to_one(THREE);
    assert_heavy_is_under(&stacks, &["node::Start", "Module._compile", "work"]);
}

#[test]
fn node_is_found_behind_npm_and_a_shell_script() {
    let (Some(lab), Some(_)) = (lab_with_script("work(600);"), lab_with("npm")) else { return };
    lab.write("package.json", r#"{ "scripts": { "start": "sh start.sh" } }"#);
    lab.write("start.sh", "env -i $(command -v node) work.js; true");
    profile(&lab, "npm --offline --no-update-notifier start").assert_three_to_one(THREE);
}

#[test]
fn a_worker_and_the_main_thread_each_have_their_own_frames() {
    let rest = "
const { Worker, isMainThread } = require('worker_threads');
function inWorker() { work(700); }
function inMain() { work(200); new Worker(__filename, { execArgv: process.execArgv }); }
isMainThread ? inMain() : inWorker();";
    let Some(lab) = lab_with_script(rest) else { return };
    let stacks = profile(&lab, "node work.js");
    stacks.assert_three_to_one(THREE);
    let in_main = stacks.through(&["_start", "inMain", "heavy"]);
    let in_worker = stacks.through(&["node::worker::Worker::Run", "inWorker", "heavy"]);
    assert!(in_main >= 50.0 && in_worker >= 250.0, "{stacks}");
    assert!(in_main + in_worker >= 0.98 * stacks.through(&["heavy"]), "{stacks}");
}

#[test]
fn a_running_node_is_attached_to() {
    let rest = "
const fs = require('fs');
work(100);
fs.writeFileSync('ready', '');
while (!fs.existsSync('attached')) work(10);
work(600);
fs.writeFileSync('done', '');
while (!fs.existsSync('detached')) work(10);";
    let Some(lab) = lab_with_script(rest) else { return };
    lab.succeed(
        "node work.js & trap 'touch attached detached; wait' EXIT
         await test -e ready
         oxperf profile -p $! -- sh -c 'touch attached; until [ -e done ]; do sleep 0.05; done'",
    );
    let stacks = Stacks::of(&lab, "");
    stacks.assert_three_to_one(THREE);
    assert_heavy_is_under(&stacks, &["_start", "Module._compile", "work"]);
}

#[test]
fn async_functions_that_take_turns_are_never_under_each_other() {
    let rest = "
let isDone = false;
async function first() {
  for (let i = 1; i % 1000 || process.cpuUsage().user < 700e3; i++) await heavy(i, 6000);
  isDone = true;
}
async function second() { for (let i = 1; !isDone; i++) await light(i, 6000); }
first(); second();";
    let Some(lab) = lab_with_script(rest) else { return };
    let stacks = profile(&lab, "node work.js");
    for (own, other, callee) in [("first", "second", "heavy"), ("second", "first", "light")] {
        assert!(stacks.directly_through(&[own, callee]) >= 50.0, "{stacks}");
        assert_eq!(stacks.through(&[other, callee]) + stacks.through(&[other, own]), 0.0, "{stacks}");
    }
}

#[test]
fn the_program_sees_and_leaves_nothing_of_the_profiler() {
    let rest = "
work(600);
console.log(process.execArgv, process.env.NODE_OPTIONS, require('fs').existsSync(`/tmp/perf-${process.pid}.map`));
console.error('its own');";
    let Some(lab) = lab_with_script(rest) else { return };
    lab.succeed("mkdir app; unset NODE_OPTIONS; oxperf profile -- sh -c 'cd app; node ../work.js >../out 2>../err'");
    assert_eq!(lab.out("cat out err; ls -A app"), "[] undefined false\nits own\n");
    assert_heavy_is_under(&Stacks::of(&lab, ""), &["work", "outer"]);
}

#[test]
#[ignore = "slow"]
fn nodes_own_options_for_profilers_change_no_name() {
    let Some(lab) = lab_with_script("work(600); console.error(process.pid);") else { return };
    lab.succeed(
        "oxperf profile -- sh -c 'node --perf-basic-prof --interpreted-frames-native-stack work.js 2>pid'
         rm /tmp/perf-$(cat pid).map",
    );
    let stacks = Stacks::of(&lab, "");
    stacks.assert_three_to_one(THREE);
    assert_heavy_is_under(&stacks, &["_start", "Module._compile", "work"]);
}

#[test]
#[ignore = "slow"]
fn a_comment_that_moves_every_function_is_no_regression() {
    let Some(lab) = lab_with_script("work(600);") else { return };
    let diff = lab.out(
        "oxperf profile -o before.data -- node work.js >&2
         sed -i '1i // A comment.' work.js
         oxperf profile -o after.data -- node work.js >&2
         oxperf diff --fail-above 25 before.data after.data",
    );
    assert_eq!(diff.matches("] heavy").count(), 1, "{diff}");
}
