//! Go, with and without its symbols and DWARF, and with C.

use super::{Stacks, lab_with_runtime};
use crate::lab_with;
use crate::support::Lab;

/// `heavy` and `light` are inlined. The call in `spin` gives it a frame, without which `-g` would miss its caller.
const PROGRAM: &str = "package main
var sink uint64
//go:noinline
func spin(count int) {
    for i := 0; i < count; i++ { sink = sink*31 + 1 }
    if count == 0 { spin(1) }
}
func heavy() { spin(3e6) }
func light() { spin(1e6) }
//go:noinline
func outer() { for i := 0; i < 120; i++ { heavy(); light() } }
func main() { outer() }
";
const HOT_LINE: &str = "main.go:5";

/// With [`IN_C`], has Go call C, which calls Go.
const CALLER_OF_C: &str = r#"package main
// void enter_c(void);
import "C"
//export backInGo
func backInGo() { outer() }
func init() { C.enter_c() }
"#;
const IN_C: &str = r#"#include "_cgo_export.h"
static volatile unsigned long sink;
void spin_in_c(void) { for (long i = 0; i < 2e8; i++) sink += i; }
void call_back(void) { backInGo(); sink++; }
void enter_c(void) { spin_in_c(); call_back(); sink++; }
"#;

const STRIPPED: &str = "-ldflags='-s -w'";
const FUNCTIONS: [&str; 3] = ["main.outer", "main.heavy", "main.light"];
const EVENT: &str = "-e cpu-clock:u -F 4000";

fn build(lab: &Lab, flags: &str) {
    // Otherwise each test would compile the runtime again.
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/go-cache");
    lab.write("go.mod", "module p\n");
    lab.write("main.go", PROGRAM);
    let c = "CGO_ENABLED=1 CC=gcc CGO_CFLAGS='-O2 -g -fno-omit-frame-pointer -fno-inline'";
    lab.succeed(&format!("rm -f p; GOCACHE={cache} {c} go build -o p {flags}"));
}

fn add_c(lab: &Lab) {
    lab.write("c.go", CALLER_OF_C);
    lab.write("in_c.c", IN_C);
}

#[track_caller]
fn assert_is_whole(lab: &Lab) {
    let stacks = Stacks::of(lab, "");
    stacks.assert_three_to_one(FUNCTIONS);
    let from_root = stacks.directly_through(&["runtime.goexit", "runtime.main", "main.main", "main.outer"]);
    assert!(from_root >= 0.95 * stacks.through(&[]), "{stacks}");
    let report = lab.succeed("oxperf report --stdio -q --no-children -g none -s srcline");
    assert!(report.out.lines().next().unwrap().contains(HOT_LINE), "{}", report.out);
    assert_eq!(lab.err("oxperf report --stdio"), "");
}

fn check_stripped(lab: &Lab) {
    for flags in ["", STRIPPED, &format!("-buildmode=pie {STRIPPED}")] {
        build(lab, flags);
        for call_graph in ["fp", "dwarf"] {
            lab.succeed(&format!("oxperf record -q {EVENT} --call-graph {call_graph} ./p"));
            assert_is_whole(lab);
        }
    }
}

fn check_calls_through_c(lab: &Lab) {
    add_c(lab);
    // The table then has no section of its own before Go 1.26, and Go's code does not come first.
    build(lab, "-buildmode=pie");
    lab.succeed(&format!(
        "strip --keep-symbol={{enter_c,spin_in_c,call_back}} p; oxperf record -q {EVENT} --call-graph auto ./p"
    ));
    let stacks = Stacks::of(lab, "");
    stacks.assert_three_to_one(FUNCTIONS);
    let into_c = ["runtime.goexit", "runtime.main", "main._Cfunc_enter_c", "enter_c"];
    for further in [&["spin_in_c"][..], &["call_back", "runtime.cgocallback", "main.backInGo"]] {
        let all = stacks.through(&further[further.len() - 1..]);
        assert!(all >= 50.0 && stacks.through(&[&into_c, further].concat()) >= 0.98 * all, "{stacks}");
    }
}

#[test]
fn a_stripped_program_has_the_names_inlined_calls_lines_and_stacks_of_a_whole_one() {
    let Some(lab) = lab_with("go") else { return };
    check_stripped(&lab);
}

#[test]
#[ignore = "slow"]
fn frames_of_c_are_between_those_of_go_in_both_directions() {
    let Some(lab) = lab_with("go") else { return };
    check_calls_through_c(&lab);
}

#[test]
#[ignore = "slow"]
fn a_stripped_library_is_read_in_a_program_in_c() {
    let Some(lab) = lab_with("go") else { return };
    add_c(&lab);
    lab.write("c.go", CALLER_OF_C.replace("func init", "func unused"));
    build(&lab, &format!("-buildmode=c-shared {STRIPPED}"));
    lab.write("host/host.c", "void backInGo(void); int main(void) { backInGo(); }");
    lab.succeed("gcc -fno-omit-frame-pointer host/host.c ./p");
    lab.succeed(&format!("oxperf record -q {EVENT} --call-graph auto ./a.out"));
    let stacks = Stacks::of(&lab, "");
    stacks.assert_three_to_one(FUNCTIONS);
    assert!(stacks.through(&["main", "backInGo", "main.outer"]) >= 0.98 * stacks.through(&["main.outer"]), "{stacks}");
}

#[test]
#[ignore = "needs further versions of Go"]
fn each_format_of_the_table_is_read() {
    // The system's Go has the format of 1.18. In 1.26 the table has moved, and no longer says where the code starts.
    for lab in ["go1.16", "go1.20", "go1.26"].into_iter().filter_map(lab_with_runtime) {
        check_stripped(&lab);
        check_calls_through_c(&lab);
    }
}
