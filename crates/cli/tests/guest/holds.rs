//! `lock hold`, and the selections that it shares with `lock contention -b`.

use crate::support::{Lab, assert_near, line, number, numbers};
use crate::{is_real_time, lab, supports};

/// The figures of all rows of `-x,` with some text, added up by column.
fn sums(rows: &str, text: &str) -> [f64; 2] {
    let chosen = || rows.lines().filter(|row| row.contains(text) && !row.starts_with('#')).map(numbers);
    [0, 1].map(|column| chosen().map(|figures| figures[column]).sum())
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn each_mapping_is_one_hold() {
    let lab = lab();
    let by_thread = lab.err("oxperf lock hold -x, -t -L mmap_lock:W -- workload map-only 200");
    assert!(
        by_thread.starts_with("# output: held, total hold, max hold, avg hold, pid, comm\n")
            && by_thread.lines().count() == 2,
        "{by_thread}"
    );
    // Loading the program maps a little too.
    assert!((400.0..430.0).contains(&number(&by_thread, "workload")), "{by_thread}");

    let by_stack = lab.err(
        "oxperf lock hold -x, -k held -E 1 -v --histogram -L mmap_lock -Y rwsem:W -S sys_munmap workload map-only 200",
    );
    let row = line(&by_stack, "rwsem:W, __vm_munmap+");
    let [count, total, longest, mean] = numbers(row)[..] else { panic!("{by_stack}") };
    assert!(
        (200.0..203.0).contains(&count) && mean == (total / count).floor() && by_stack.contains("sys_munmap+"),
        "{by_stack}"
    );
    let buckets: Vec<Vec<f64>> = by_stack.lines().filter(|row| row.starts_with("# bucket")).map(numbers).collect();
    let weighted = |bound: usize| buckets.iter().map(|bucket| bucket[bound] * bucket[2]).sum::<f64>();
    assert_eq!(buckets.iter().map(|bucket| bucket[2]).sum::<f64>(), count);
    assert!((weighted(0)..weighted(1)).contains(&total), "{by_stack}");
    assert!(buckets.last().is_some_and(|last| (last[0]..last[1]).contains(&longest)), "{by_stack}");
}

/// The first reader holds the terminal's mutex for 900 ms. The second waits for it until its own 300 ms are over.
fn write_two_readers(lab: &Lab) {
    lab.write("job", "mkdir -p /sys/fs/cgroup/own/inner; workload console 900 & until grep -q 'S (sleeping' /proc/$!/status && grep -q workload /proc/$!/comm; do :; done
        echo $$ >/sys/fs/cgroup/own/inner/cgroup.procs; workload console 300; wait");
    lab.succeed("mkdir -p /sys/fs/cgroup/own/inner; echo +pids >/sys/fs/cgroup/cgroup.subtree_control");
}

#[test]
fn the_holder_of_a_mutex_is_the_cause_and_its_waiter_the_symptom() {
    let lab = lab();
    write_two_readers(&lab);
    let holds = lab.err("oxperf lock hold -x, -Y mutex -S n_tty_read sh job");
    let [count, total] = sums(&holds, "mutex, n_tty_read+");
    assert!(count == 1.0 && (0.85e9..1.2e9).contains(&total), "{holds}");

    let waits = lab
        .err("oxperf lock contention -b -x, -Y mutex -S n_tty_read --lock-cgroup -G own -k wait_min -F wait_min,contended sh job");
    assert!(waits.starts_with("# output: min wait, contended, cgroup\n"), "{waits}");
    let [shortest, count] = sums(&waits, ", /own/inner");
    assert!(count == 1.0 && (0.25e9..0.6e9).contains(&shortest), "{waits}");
    lab.succeed("mkdir -p /sys/fs/cgroup/other");
    assert_eq!(sums(&lab.err("oxperf lock contention -b -x, -Y mutex -G other sh job"), ""), [0.0; 2]);
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn frames_are_skipped_on_the_way_to_the_caller() {
    let lab = lab();
    write_two_readers(&lab);
    let stack = |skipped| {
        let printed = lab.err(&format!(
            "oxperf lock contention -bqv -Y mutex -S n_tty_read --max-stack 30 --stack-skip {skipped} sh job"
        ));
        printed.lines().filter_map(|row| Some(row.strip_prefix("\t\t\t")?.to_owned())).collect::<Vec<_>>()
    };
    let past_the_caller = if cfg!(target_arch = "aarch64") || is_real_time() { 10 } else { 7 };
    let whole = stack(0);
    let rest = stack(past_the_caller);
    assert!(
        whole[0].contains("n_tty_read+") && rest.len() < whole.len() && whole.ends_with(&rest),
        "{whole:?} {rest:?}"
    );
}

#[test]
fn a_hold_that_has_not_ended_is_counted() {
    let said = lab().err(
        "oxperf lock hold -x, -Y mutex sh -c 'workload console 20000 & echo $! >reader; sleep 0.5' 2>said; kill $(cat reader); cat said >&2",
    );
    assert!(number(&said, "holds could not be timed") >= 1.0 && !said.contains("n_tty_read"), "{said}");
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn a_spinlock_is_held_once_for_each_signal_that_is_sent() {
    if !supports("lock hold -Y spinlock") {
        return;
    }
    let rows = lab().err(
        "oxperf lock hold -x, -l -L siglock -S kill_pid_info,group_send_sig_info,do_send_sig_info workload kill 200",
    );
    assert_eq!(sums(&rows, "siglock, spinlock")[0], 200.0, "{rows}");
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn every_type_is_timed_at_once_on_the_whole_machine() {
    let rows = lab().err("oxperf lock hold -a -x, workload map-only 100");
    assert_near(sums(&rows, "rwsem:W, __vm_munmap+")[0], 105.0, 0.05);
    assert_eq!(sums(&rows, ", spinlock, ")[0] > 0.0, supports("lock hold -Y spinlock"), "{rows}");
    assert_eq!(rows.contains("are left out"), !supports("lock hold -Y spinlock"), "{rows}");
}
