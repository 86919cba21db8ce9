//! Heaps on each kernel and architecture, and where a whole machine is needed.

use crate::lab;
use crate::support::heap::{
    assert_every_kind_counts_once, assert_exact_figures, assert_threads_and_forks_are_followed, weights,
};

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn every_allocation_is_seen() {
    let lab = lab();
    lab.succeed("oxperf record -q --heap=1 -- known figures 1000");
    assert_exact_figures(&lab, 1000);
    assert_every_kind_counts_once(&lab, "known");
    assert_threads_and_forks_are_followed(&lab, "known", 100);
    lab.succeed("oxperf record -q --heap=1 -- known coroutine");
    assert_eq!(weights(&lab, "leaked-bytes", ["on_own_stack"]), [11_000]);
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn a_program_that_the_oom_killer_ends_has_its_peak() {
    let lab = lab();
    let ran = lab.run(
        "group=/sys/fs/cgroup/hog; echo +memory >/sys/fs/cgroup/cgroup.subtree_control; mkdir $group; echo 40M >$group/memory.max
         status=0; oxperf record --heap -- sh -c \"echo 0 >$group/cgroup.procs; exec known hog\" || status=$?
         grep '^oom_kill ' $group/memory.events; rmdir $group; exit $status",
    );
    assert_eq!((ran.code, &*ran.out), (137, "oom_kill 1\n"), "{}", ran.err);
    let [held] = weights(&lab, "peak-bytes", ["hog"]);
    assert!(held % (1 << 20) == 0 && (30 << 20..=41 << 20).contains(&held), "{held}");
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn an_ordinary_user_records_a_heap_and_is_told_of_a_setuid_program() {
    let lab = lab();
    lab.succeed(
        "cp /usr/bin/known setuid; chmod u+s setuid; su user -c 'oxperf record -q --heap=1 -- known figures 1000'",
    );
    assert_exact_figures(&lab, 1000);
    let said = lab.err("su user -c 'oxperf record --heap -- ./setuid figures 1000'");
    assert!(said.contains("/setuid cannot be seen: it is setuid"), "{said}");
    assert!(lab.run("oxperf report -f --stdio").err.contains("it is setuid"));
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn what_is_offered_for_a_program_that_cannot_be_seen_works() {
    let lab = lab();
    lab.succeed("oxperf profile -e page-faults known figures 10000");
    assert!(lab.share(";hold") > 0.3);
    lab.succeed("oxperf profile -e uprobe:$(ls /lib/*/libc.so.6):malloc known churn 2000");
    assert_eq!(crate::support::weight(&lab.out("oxperf export --format folded"), ";churn;"), 10.0);
}
