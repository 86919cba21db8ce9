//! Java, on HotSpot.

use super::{AS_USER, Stacks, lab_with_runtime};
use crate::lab_with;
use crate::support::Lab;

/// Runs for as many milliseconds of CPU time as it is told.
const MAIN: &str = r#"package app;
public class Main {
    static long state = 1;
    static long heavy(long x, int turns) {
        // Nothing in the two can be left out, or done in parallel.
        for (int turn = 0; turn < 3 * turns; turn++) x = x * x + turn;
        return x;
    }
    static long light(long x, int turns) {
        for (int turn = 0; turn < turns; turn++) x = x * x + turn;
        return x;
    }
    static void outer(int turns) { state = light(heavy(state, turns), turns); }
    public static void main(String[] arguments) {
        var clock = java.lang.management.ManagementFactory.getThreadMXBean();
        long end = clock.getCurrentThreadCpuTime() + Long.parseLong(arguments[0]) * 1000000;
        for (int round = 0; clock.getCurrentThreadCpuTime() < end; round++) {
            for (int call = 0; call < 500; call++) outer(2000);
            if (round == 20) System.out.println("warm");
        }
    }
}"#;
const CALLS: [&str; 3] = ["app.Main.outer", "app.Main.heavy", "app.Main.light"];
/// The JVM would choose another collector on a small machine, with which loops have no safepoints.
const JAVA: &str = "java -XX:+UseG1GC -Xbatch -XX:-UsePerfData -cp .";
const NO_INLINING: &str = "-XX:-Inline";
const INLINING: &str = "-XX:CompileCommand=inline,app.*::*";

/// Java calls C, which calls Java.
const THROUGH_C: &str = r#"public class Jni {
    static volatile long state;
    static native void down();
    static void up() { for (int turn = 0; turn < 20000; turn++) state = state * 3 + turn; }
    public static void main(String[] arguments) {
        System.load(arguments[0]);
        for (int call = 0; call < 3000; call++) down();
    }
}"#;
const C: &str = r#"#include <jni.h>
void Java_Jni_down(JNIEnv *env, jclass class) {
    (*env)->CallStaticVoidMethod(env, class, (*env)->GetStaticMethodID(env, class, "up", "()V"));
    (*env)->ExceptionCheck(env);
}"#;

const VIRTUAL: &str = r#"public class Virtual {
    static volatile long state;
    static void work() { for (int turn = 0; turn < 20000; turn++) state = state * 3 + turn; }
    static void descend(int depth) {
        if (depth > 0) descend(depth - 1); else for (int call = 0; call < 3000; call++) { work(); Thread.yield(); }
    }
    public static void main(String[] arguments) throws Exception {
        Thread.startVirtualThread(() -> descend(30)).join();
    }
}"#;

fn with_main(lab: Option<Lab>) -> Option<Lab> {
    let lab = lab?;
    lab.write("app/Main.java", MAIN);
    lab.succeed("javac -J-XX:TieredStopAtLevel=1 app/Main.java");
    Some(lab)
}

/// Checks the shares, and that the stacks go on to where the thread starts.
#[track_caller]
fn assert_whole_at_three_to_one(lab: &Lab) {
    let stacks = Stacks::of(lab, "");
    stacks.assert_three_to_one(CALLS);
    let whole = stacks.through(&["start_thread", "call_stub", "app.Main.main", CALLS[0]]);
    assert!(whole >= 0.99 * stacks.through(&[CALLS[0]]), "{stacks}");
}

/// Checks the line of `heavy`'s loop, and of the call in `outer`.
#[track_caller]
fn assert_lines(lab: &Lab) {
    let script = lab.out("oxperf script -F ip,sym,dso,srcline");
    let lines = Vec::from_iter(script.lines().map(str::trim));
    for (function, line) in
        [("app.Main.heavy(long, int) (app/Main.java)", 6), ("app.Main.outer(int) (app/Main.java)", 13)]
    {
        let places = Vec::from_iter(lines.windows(2).filter(|pair| pair[0].contains(function)).map(|pair| pair[1]));
        let right = places.iter().filter(|place| place.starts_with(&format!("Main.java:{line}"))).count();
        assert!(right * 10 > places.len() * 9, "{function}: {places:?}");
    }
}

fn check_tiers(lab: &Lab) {
    for options in ["-Xint", "-XX:TieredStopAtLevel=1 -XX:-Inline", NO_INLINING, INLINING] {
        lab.succeed(&format!("oxperf profile -- {JAVA} {options} app.Main 700"));
        assert_whole_at_three_to_one(lab);
        assert_lines(lab);
    }
}

fn check_javac(lab: &Lab) {
    lab.succeed("oxperf profile -- javac -d classes app/Main.java");
    let stacks = Stacks::of(lab, "");
    let in_compiler = |frame: &String| frame.starts_with("com.sun.tools.javac.");
    let all: f64 = stacks.0.iter().filter(|(stack, _)| stack.iter().any(in_compiler)).map(|(_, samples)| samples).sum();
    let whole = stacks.through(&["start_thread", "com.sun.tools.javac.Main.main"]);
    assert!(all > 100.0 && whole > 0.95 * all, "{whole} of {all} in:\n{stacks}");
}

fn check_jni(lab: &Lab) {
    lab.write("Jni.java", THROUGH_C);
    lab.write("jni.c", C);
    lab.succeed(&format!(
        "home=$(dirname $(dirname $(readlink -f $(command -v javac)))); javac Jni.java
         cc -O1 -shared -fPIC -I$home/include -I$home/include/linux jni.c -o jni.so
         oxperf profile -- {JAVA} Jni $PWD/jni.so"
    ));
    let stacks = Stacks::of(lab, "");
    let whole = stacks.through(&["start_thread", "Jni.main", "Jni.down", "Java_Jni_down", "call_stub", "Jni.up"]);
    assert!(whole > 50.0 && whole >= 0.99 * stacks.through(&["Jni.up"]), "{stacks}");
}

fn check_virtual_threads(lab: &Lab) {
    lab.write("Virtual.java", VIRTUAL);
    lab.succeed(&format!("javac Virtual.java; oxperf profile -- {JAVA} Virtual"));
    let stacks = Stacks::of(lab, "");
    let whole =
        stacks.through(&["start_thread", "jdk.internal.vm.Continuation.run", "Virtual.descend", "Virtual.work"]);
    assert!(whole > 50.0 && whole >= 0.99 * stacks.through(&["Virtual.work"]), "{stacks}");
}

#[test]
fn methods_have_their_shares_interpreted_compiled_and_inlined() {
    let Some(lab) = with_main(lab_with("java javac")) else { return };
    check_tiers(&lab);
}

#[test]
#[ignore = "slow"]
fn javac_has_whole_stacks() {
    let Some(lab) = lab_with("javac") else { return };
    lab.write("app/Main.java", MAIN);
    check_javac(&lab);
}

#[test]
#[ignore = "slow"]
fn stacks_go_through_native_methods() {
    let Some(lab) = lab_with("java javac cc") else { return };
    check_jni(&lab);
}

#[test]
fn a_jvm_behind_a_wrapper_is_read_and_left_as_it_is() {
    let Some(lab) = with_main(lab_with("java javac")) else { return };
    lab.succeed(&format!(
        "cp \"$(command -v oxperf)\" .ox; {AS_USER} ./.ox profile -- sh -c '{JAVA} app.Main 700 >out 2>err; true'"
    ));
    assert_whole_at_three_to_one(&lab);
    assert_eq!(lab.out("cat out err"), "warm\n");
    assert_eq!(lab.out("ls"), "app\nerr\nflamegraph.html\nout\nperf.data\n");
}

#[test]
fn a_running_jvm_is_read_and_so_is_one_that_is_killed() {
    let Some(lab) = with_main(lab_with("java javac")) else { return };
    // Each waits for 0.8 s of CPU time, however long that takes.
    let work = "ticks() { cut -d\" \" -f14 /proc/$1/stat; }; end=$(($(ticks $pid) + 80))
                until [ $(ticks $pid) -ge $end ]; do sleep 0.1; done";
    lab.succeed(&format!(
        "{JAVA} app.Main 60000 >out & export pid=$!; trap 'kill $pid' EXIT
         await grep -q warm out; oxperf profile -p $pid -- sh -c '{work}'"
    ));
    assert_whole_at_three_to_one(&lab);

    lab.succeed(&format!(
        "rm out; oxperf profile -- sh -c '{JAVA} app.Main 60000 >out & pid=$!
         until grep -qs warm out; do sleep 0.1; done; {work}; kill -KILL $pid'"
    ));
    assert_whole_at_three_to_one(&lab);
}

#[test]
fn a_mistyped_option_of_the_jvm_still_fails() {
    let Some(lab) = lab_with("java") else { return };
    let ran = lab.run("oxperf profile -- java -XX:+UseG2GC -version");
    assert!(ran.code != 0 && ran.err.contains("Unrecognized VM option 'UseG2GC'"), "{}", ran.err);
}

fn check_version(name: &str) {
    let Some(lab) = with_main(lab_with_runtime(name)) else { return };
    check_tiers(&lab);
    check_javac(&lab);
    check_jni(&lab);
    check_virtual_threads(&lab);
}

#[test]
#[ignore = "needs JDK 21"]
fn version_21_is_read() {
    check_version("jdk21");
}

#[test]
#[ignore = "needs JDK 23"]
fn version_23_is_read() {
    check_version("jdk23");
}

#[test]
#[ignore = "needs JDK 25"]
fn version_25_is_read() {
    check_version("jdk25");
}
