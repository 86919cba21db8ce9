//! The functions of Python, Ruby and JavaScript own what their runtimes allocate for them.

use super::lab_of_heaps;
use crate::support::heap::folded;
use crate::support::{Lab, line, weight};

/// Each script has `outer` call `fill`, which on line 2 allocates 60 blocks so large that all are picked.
#[track_caller]
fn assert_fill_holds_the_peak(lab: &Lab, summary: &str, place: &str) {
    assert!(line(summary, place).contains(" MiB "), "{summary}");
    let stacks = folded(lab, "peak-bytes");
    assert!((60e6..70e6).contains(&weight(&stacks, "outer")), "{stacks}");
}

#[test]
fn an_interpreter_is_read_even_if_its_script_ends_at_once() {
    let Some(lab) = lab_of_heaps("/usr/bin/python3 ruby") else { return };
    lab.write(
        "a.py",
        "def fill():\n    return [bytes(1000000) for _ in range(60)]\ndef outer():\n    return fill()\nkept = outer()",
    );
    lab.write("a.rb", "def fill\n  Array.new(60) { 'x' * 1_000_000 }\nend\ndef outer = fill\n$kept = outer");
    for (command, place) in [("/usr/bin/python3 a.py", "(a.py:2)"), ("ruby a.rb", "(a.rb:2)")] {
        assert_fill_holds_the_peak(&lab, &lab.out(&format!("oxperf profile --heap -- {command}")), place);
    }
}

#[test]
fn javascript_is_named_from_its_process_while_that_lives() {
    let Some(lab) = lab_of_heaps("node") else { return };
    lab.write(
        "a.js",
        "function fill() {
           return Array.from({ length: 60 }, () => Buffer.alloc(1e6));
         }
         function outer() { return fill(); }
         globalThis.kept = outer();
         const timer = setInterval(() => require('fs').existsSync('go') && clearInterval(timer), 20);",
    );
    let summary = lab.out(
        "oxperf profile --heap -- node a.js &
         await '[ \"$(oxperf script -G -F event,weight,period 2>/dev/null | awk \"/allocations/ && / 1000000 */ { n += \\$1 } END { print n }\")\" = 60 ]'
         touch go; wait",
    );
    assert_fill_holds_the_peak(&lab, &summary, "(a.js:2)");
}
