//! Python, on CPython.

use super::{AS_USER, Stacks, add_programs, lab_with_runtime, share_with_frames};
use crate::lab_with;
use crate::support::{Lab, assert_near, line, number, weight};

const FUNCTIONS: [&str; 3] = ["outer", "heavy", "light"];
/// The line that `ratio.py` spends most in.
const HOT_LINE: &str = "ratio.py:10";

fn with_programs(lab: Lab) -> Lab {
    add_programs(&lab, "ratio.py shapes.py bridge.c");
    lab
}

/// Debian's build, which is stripped and not shared.
fn lab_with_debians() -> Option<Lab> {
    Some(with_programs(lab_with("/usr/bin/python3")?.searching_first("/usr/bin")))
}

fn check_ratio_and_lines(lab: &Lab) {
    let ran = lab.succeed("oxperf profile -- python3 ratio.py 0.8");
    assert!(line(&ran.out, "%").contains("ratio.py") && line(&ran.out, "%").contains("heavy"), "{}", ran.out);
    assert!(!ran.err.contains("stacks are"), "{}", ran.err);
    let stacks = Stacks::of(lab, "");
    stacks.assert_three_to_one(FUNCTIONS);
    assert!(
        stacks.directly_through(&["python3", "<module>", "outer"]) >= 0.99 * stacks.through(&["outer"]),
        "{stacks}"
    );
    assert!(share_with_frames(lab, "Python") >= 0.95, "{stacks}");
    assert!(number(&lab.out("oxperf report --stdio --no-children -g none -s srcline"), HOT_LINE) > 25.0);
}

fn shape(lab: &Lab, name: &str) -> Stacks {
    lab.succeed(&format!("oxperf record --call-graph auto python3 -B shapes.py {name}"));
    Stacks::of(lab, "")
}

fn check_shapes(lab: &Lab) {
    let stacks = shape(lab, "threads");
    for target in ["in_first_thread", "in_second_thread"] {
        assert!(stacks.directly_through(&[target, "outer"]) > 200.0, "{stacks}");
    }
    let stacks = shape(lab, "processes");
    assert!(stacks.through(&["processes", "in_child", "outer"]) > 200.0, "{stacks}");
    assert!(stacks.through(&["spawn_main", "in_child", "outer"]) > 200.0, "{stacks}");
    let stacks = shape(lab, "generators");
    assert!(stacks.directly_through(&["generators", "produce", "light"]) > 350.0, "{stacks}");
    let stacks = shape(lab, "recursion");
    assert!(stacks.directly_through(&[&["recursion"], &["descend"; 401][..], &["outer"]].concat()) > 300.0, "{stacks}");

    let stacks = shape(lab, "coroutines");
    for [task, work, other_task, other_work] in
        [["task_a", "work_of_a", "task_b", "work_of_b"], ["task_b", "work_of_b", "task_a", "work_of_a"]]
    {
        assert!(stacks.directly_through(&[task, "relay", work]) > 20.0, "{stacks}");
        assert_eq!(stacks.through(&[task, other_task]) + stacks.through(&[task, other_work]), 0.0, "{stacks}");
    }

    lab.succeed("gcc -O2 -shared -fPIC bridge.c -o libbridge.so");
    let stacks = shape(lab, "through_c");
    assert!(stacks.through(&["through_c", "bridge", "called_back", "outer"]) > 200.0, "{stacks}");
    assert!(stacks.through(&["through_c", "bridge", "spin_in_c"]) > 10.0, "{stacks}");
    assert_eq!(stacks.through(&["called_back", "bridge"]) + stacks.through(&["called_back", "spin_in_c"]), 0.0);
}

#[test]
fn a_stripped_build_has_its_functions_lines_threads_children_and_coroutines() {
    let Some(lab) = lab_with_debians() else { return };
    check_ratio_and_lines(&lab);
    check_shapes(&lab);
}

#[test]
#[ignore = "needs every version"]
fn so_has_every_other_version() {
    for name in ["py3.9", "py3.10", "py3.11", "py3.12", "py3.13", "py3.13t", "py3.14", "py3.14t"] {
        let Some(lab) = lab_with_runtime(name).map(with_programs) else { return };
        println!("{name}");
        check_ratio_and_lines(&lab);
        check_shapes(&lab);
    }
}

#[test]
#[ignore = "needs a version that is too old"]
fn an_unknown_version_is_named_and_has_its_native_frames() {
    let Some(lab) = lab_with_runtime("py3.8").map(with_programs) else { return };
    let ran = lab.succeed("oxperf profile python3 ratio.py 0.3");
    assert!(line(&ran.err, "in Python 3.8 or older").contains("does not know the layout"));
    assert!(lab.share("_PyEval_EvalFrameDefault") > 0.8 && lab.share("heavy") == 0.0);
}

#[test]
#[ignore = "needs every version"]
fn its_own_trampolines_break_no_stack() {
    for (name, option) in [("py3.12", "perf"), ("py3.13", "perf"), ("py3.13", "perf_jit"), ("py3.14", "perf_jit")] {
        let Some(lab) = lab_with_runtime(name).map(with_programs) else { return };
        let remove =
            "pid=$(oxperf script -G -F pid | sort -u | tr -d ' '); rm -f /tmp/perf-$pid.map /tmp/jit-$pid.dump";
        let ran = lab.succeed(&format!("oxperf profile python3 -X {option} ratio.py 0.5"));
        let stacks = Stacks::of(&lab, "");
        assert!(
            !ran.err.contains("stacks are") && stacks.directly_through(&["outer", "heavy"]) > 300.0,
            "{}{stacks}",
            ran.err
        );
        lab.succeed(&format!(
            "{remove}; oxperf record -F 999 --call-graph dwarf,30000 python3 -X {option} ratio.py 0.5; {remove}"
        ));
        let stacks = Stacks::of(&lab, "");
        assert!(stacks.through(&["Py_BytesMain", "outer", "heavy"]) > 250.0, "{name} {option}:\n{stacks}");
    }
}

#[test]
#[ignore = "slow"]
fn a_program_that_embeds_it_keeps_its_own_frames() {
    let Some(lab) = lab_with("/usr/bin/python3-config").map(with_programs) else { return };
    lab.write(
        "host.c",
        "#include <Python.h>
         __attribute__((noinline)) int run_script(void) { return !!PyRun_SimpleString(\"import ratio; ratio.outer(0.6)\"); }
         int main(void) { Py_Initialize(); int failed = run_script(); Py_Finalize(); return failed; }",
    );
    let config = "/usr/bin/python3-config";
    for libraries in [
        format!("$({config} --embed --libs)"),
        format!("-no-pie $({config} --configdir)/libpython3.??.a -lm -lz -lexpat"),
    ] {
        lab.succeed(&format!("gcc -O1 $({config} --includes) host.c {libraries} -o host; PYTHONHOME=/usr PYTHONPATH=. oxperf profile ./host"));
        let stacks = Stacks::of(&lab, "");
        assert!(stacks.through(&["main", "run_script", "<module>", "outer"]) > 450.0, "{libraries}:\n{stacks}");
    }
}

#[test]
fn an_ordinary_user_attaches_and_launches_behind_a_shell_and_in_namespaces() {
    let Some(lab) = lab_with_debians() else { return };
    // Where Yama lets only ancestors read a process, this is how it lets anybody.
    lab.write("traced.py", "import ctypes, ratio; ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_long(-1)); open('ready', 'w'); ratio.outer(60)");
    lab.succeed(&format!(
        "cp \"$(command -v oxperf)\" ox; {AS_USER} python3 -B traced.py & pid=$!; trap 'kill $pid' EXIT; await test -e ready
         ticks() {{ cut -d' ' -f14 /proc/$pid/stat; }}; end=$(($(ticks) + 90))
         {AS_USER} ./ox profile -p $pid -- sh -c \"while [ \\$(cut -d' ' -f14 /proc/$pid/stat) -lt $end ]; do sleep 0.1; done\""
    ));
    Stacks::of(&lab, "").assert_three_to_one(FUNCTIONS);
    lab.succeed(&format!("{AS_USER} ./ox profile -- sh -c 'env python3 ratio.py 0.7; true'"));
    Stacks::of(&lab, "").assert_three_to_one(FUNCTIONS);
    if lab.run("unshare -Urpmf --mount-proc true").code != 0 {
        return crate::support::say_skipped("this user may make no namespaces");
    }
    lab.succeed("mkdir private; oxperf profile -- unshare -Urpmf --mount-proc sh -c 'mount -t tmpfs none private; cp /usr/bin/python3 private; exec private/python3 ratio.py 0.7'");
    Stacks::of(&lab, "").assert_three_to_one(FUNCTIONS);
}

#[test]
fn a_process_that_may_not_be_read_has_its_native_frames_and_a_warning() {
    let Some(lab) = lab_with_debians() else { return };
    lab.write("secret.py", "import ctypes, ratio; ratio.outer(0.2); ctypes.CDLL(None).prctl(4, 0); ratio.outer(0.3)");
    let ran = lab.succeed(&format!("cp \"$(command -v oxperf)\" ox; {AS_USER} ./ox profile python3 -B secret.py"));
    assert!(line(&ran.err, "have only native frames").contains("the process"), "{}", ran.err);
    assert!(lab.share("_PyEval_EvalFrameDefault") > 0.4 && lab.share("heavy") > 0.1);
}

#[test]
fn frames_reach_every_view_without_the_program_and_perf_opens_the_file() {
    let Some(lab) = lab_with_debians().filter(|_| lab_with("recent-perf").is_some()) else { return };
    lab.succeed("oxperf profile python3 ratio.py 0.5");
    assert!(number(&lab.out("oxperf annotate --source-only heavy"), "# The hot line.") > 30.0);
    lab.succeed("mv ratio.py moved.py; oxperf inject -i perf.data -o copy.data");
    for view in [
        "report --stdio",
        "script",
        "script -i copy.data",
        "export --format firefox",
        "export --format jsonl",
        "diff perf.data copy.data",
    ] {
        assert!(lab.out(&format!("oxperf {view}")).contains("heavy"), "{view}");
    }
    assert!(lab.out("cat flamegraph.html").contains("heavy"));
    assert!(number(&lab.out("oxperf report --stdio --no-children -g none -s tier"), "interpreted") > 80.0);
    for perf in ["perf", "recent-perf"] {
        assert_eq!(lab.out(&format!("{perf} script -G -F tid")).lines().count() as u64, lab.samples("perf.data"));
        assert!(lab.out(&format!("{perf} report --stdio")).contains("Py_BytesMain"));
    }

    let (folded, native) = (Stacks::of(&lab, ""), Stacks::of(&lab, "--native"));
    assert_eq!(
        folded.through(&["_PyEval_EvalFrameDefault", "heavy"]) + folded.through(&["heavy", "_PyEval_EvalFrameDefault"]),
        0.0
    );
    assert_near(
        native.through(&["Py_BytesMain", "outer", "heavy", "_PyEval_EvalFrameDefault"]),
        folded.through(&["heavy"]),
        0.05,
    );
    for plain in ["record -g", "record --call-graph dwarf", "profile --no-runtimes"] {
        lab.succeed(&format!("oxperf {plain} python3 moved.py 0.1"));
        assert_eq!(lab.share("heavy"), 0.0, "{plain}");
    }
}

#[test]
fn frames_are_in_pipes_rotated_files_waits_and_top() {
    let Some(lab) = lab_with_debians() else { return };
    let piped =
        lab.out("oxperf record --call-graph auto -o - python3 ratio.py 0.4 | oxperf export --format folded -i -");
    assert!(weight(&piped, "outer;heavy") > 0.5 * weight(&piped, ""));
    lab.succeed("oxperf record --call-graph auto --switch-output=20K -o part python3 ratio.py 0.6");
    assert!(lab.out("oxperf export --format folded -i $(ls part.* | sed -n 2p)").contains("<module>;outer;heavy"));
    let top = lab.out("oxperf top --stdio -d 60 python3 ratio.py 0.6");
    assert!(line(&top, "%").contains("heavy"), "{top}");

    lab.succeed("oxperf record --wall python3 -B shapes.py naps");
    assert_near(weight(&lab.out("oxperf export --format folded"), "naps;long_nap;"), 0.3e9, 0.15);
}
