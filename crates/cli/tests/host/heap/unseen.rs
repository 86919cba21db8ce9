//! Where allocations cannot be seen, the recorder and every reader say why.

use super::{SOURCES, lab_of_heaps};
use crate::support::Lab;

#[track_caller]
fn assert_unseen(lab: &Lab, command: &str, why: &str) {
    let by_recorder = lab.err(&format!("oxperf record --heap -- {command}"));
    assert_eq!(by_recorder.matches(why).count(), 1, "{by_recorder}");
    assert!(by_recorder.contains("help:"), "{by_recorder}");
    let by_reader = lab.run("oxperf report --stdio").err;
    assert!(by_reader.contains(why), "{by_reader}");
}

#[test]
fn each_kind_of_program_that_is_not_seen_has_its_reason() {
    let Some(lab) = lab_of_heaps("gcc go") else { return };
    lab.write("empty.c", "int main(void) { return 0; }");
    lab.write(
        "own.c",
        "static char pool[9999], *next = pool; void *malloc(unsigned long n) { return (next += n) - n; }",
    );
    lab.succeed("gcc -static empty.c -o static; gcc -m32 empty.c -o narrow; gcc empty.c own.c -o own");
    assert_unseen(&lab, "./static", "/static cannot be seen: it is linked statically");
    assert_unseen(&lab, "sh -c './static; true'", "/static cannot be seen: it is linked statically");
    assert_unseen(&lab, "./own", "/own cannot be seen: it has an allocator built in");
    assert_unseen(&lab, "go version", "/go cannot be seen: it is written in Go");
    assert_unseen(&lab, "./narrow", "/narrow cannot be seen: it is for another architecture");
    assert_unseen(&lab, "env -u LD_PRELOAD known", "/known cannot be seen: it did not load oxperf's library");
    assert_unseen(
        &lab,
        "env -u OXPERF_HEAP known",
        "/known cannot be seen: it loaded oxperf's library, which did not reach",
    );
}

#[test]
fn an_empty_profile_is_not_shown_as_a_clean_one() {
    let Some(lab) = lab_of_heaps("gcc") else { return };
    lab.succeed(&format!("gcc -static -w '{SOURCES}/known.c' -o static 2>/dev/null"));
    for (flags, why) in [
        ("--heap -- ./static figures 1000", "could not be seen"),
        ("--heap=1T -- known churn 1", "none fell on an allocation"),
        ("--heap=1 -- known", "nothing called `malloc`"),
    ] {
        for command in ["record", "profile"] {
            let ran = lab.succeed(&format!("oxperf {command} {flags}"));
            assert!(ran.err.contains("which says nothing about leaks") && ran.err.contains(why), "{}", ran.err);
            assert_eq!(ran.out, "");
        }
    }
}

#[test]
fn that_nothing_has_leaked_comes_with_what_could_not_be_seen() {
    let Some(lab) = lab_of_heaps("gcc") else { return };
    lab.succeed("oxperf record -q --heap=1 -- sh -c 'LD_PRELOAD= exec known figures 10'");
    for command in ["report --stdio", "script", "export --format folded", "flame"] {
        let said = lab.run(&format!("oxperf {command} -e leaked-bytes")).err;
        assert!(said.contains("no leak was sampled") && said.contains("known cannot be seen"), "{command}: {said}");
    }
}

#[test]
fn flags_that_cannot_work_with_a_heap_are_refused_by_name() {
    let Some(lab) = lab_of_heaps("gcc") else { return };
    for (flags, cause) in [
        ("-p $$", "-e page-faults -p PID"),
        ("-a --dry-run true", "needs a command"),
        ("-e cs true", "`-e`"),
        ("-F 99 true", "--heap=BYTES"),
        ("--wall true", "`--wall`"),
        ("-D 5 true", "`--delay`"),
        ("-d true", "`-d`"),
        ("--switch-output true", "`--switch-output`"),
    ] {
        lab.refuse(&format!("oxperf record --heap {flags}"), cause);
    }
    lab.refuse("oxperf record --heap=0 true", "out of range");
    lab.refuse("oxperf record --heap=many true", "invalid size");
    lab.succeed("test ! -e perf.data");
}
