//! Whole CPUs, the kernel's names, namespaces and permissions.

use crate::lab;
use crate::support::{assert_near, line, number, numbers};

#[test]
fn counts_are_summed_by_place() {
    let lab = lab();
    for (mode, busy, rows) in [
        ("-A", "CPU1", 2),
        ("--per-core", "S0", 0),
        ("--per-socket", "S", 0),
        ("--per-die", "S", 0),
        ("--per-node", "N", 0),
    ] {
        let csv = lab.err(&format!("oxperf stat -a {mode} -x, -e page-faults taskset 2 workload touch 3000"));
        let counts: Vec<f64> = csv.lines().map(|row| numbers(row)[usize::from(mode != "-A")]).collect();
        assert_near(counts.iter().sum(), 3100.0, 0.05);
        assert!(csv.contains(busy) && (rows == 0 || counts.len() == rows), "{csv}");
    }
    assert!(
        number(&lab.err("taskset 1 oxperf stat -C 0 -x, -e page-faults taskset 2 workload touch 3000"), "page-faults")
            < 500.0
    );
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn the_kernel_has_perfs_names() {
    let lab = lab();
    lab.succeed("oxperf record -a -g -e cpu-clock -F 499 sh -c 'workload map 1000; workload map-only 3000'; cp /proc/kallsyms symbols");
    let stacks = |command: &str| -> Vec<Vec<String>> {
        let samples =
            lab.out(&format!("{command} -F comm,tid,ip,sym --no-inline | grep -E '^[^\t]|ffff[0-9a-f]{{12}} '"));
        let lines: Vec<&str> = samples.lines().collect();
        let kernel_frames = |sample: &[&str]| crate::support::squeezed(&sample[1..].join("\n"));
        lines.chunk_by(|_, next| next.starts_with('\t')).map(kernel_frames).collect()
    };
    let ours = stacks("oxperf script");
    let theirs = stacks("perf script");
    // perf drops a whole stack when a stray frame pointer leads to an address that looks like a context marker.
    let pairs: Vec<_> = ours.iter().zip(&theirs).filter(|(_, theirs)| !theirs.is_empty()).collect();
    assert_eq!((pairs.iter().find(|(ours, theirs)| ours != theirs), ours.len()), (None, theirs.len()));
    assert!(pairs.len() > 20, "{theirs:?}");
    assert!(ours == stacks("oxperf script --kallsyms symbols") && lab.share("do_mmap") > 0.02);
    assert!(
        line(&lab.out("oxperf top -a --stdio -d 60 -e cpu-clock -s comm workload spin 500"), "workload").contains('%')
    );
}

#[test]
fn a_program_in_a_container_is_not_taken_for_the_hosts() {
    let lab = lab();
    lab.succeed("mkdir inside; cp /bin/busybox inside/program; oxperf record -e cpu-clock unshare -m -p -f sh -c 'mount -t tmpfs none inside; cp /usr/bin/workload inside/program; inside/program spin 400'");
    // The kernel's share is left out, as it grows with the cost of emulation.
    let report = lab.out("oxperf report --dsos program --percentage relative -s symbol");
    assert!(number(&report, "hot_leaf") + number(&report, "cool_leaf") > 90.0, "{report}");
}

#[test]
fn refusals_name_their_real_cause() {
    let lab = lab();

    lab.refuse("su user -c 'oxperf stat -a true'", "perf_event_paranoid is 2");
    lab.refuse("su user -c 'oxperf record -m 256M true'", "the largest that fits");
    lab.refuse("workload deny oxperf stat true", "seccomp");
    assert!(lab.out("su user -c 'oxperf doctor'").contains("no   whole CPUs"));
    let listed = lab.out(
        "unshare -m sh -c 'umount /sys/kernel/tracing; oxperf list sched:sched_switch; ! grep tracefs /proc/mounts'",
    );
    assert!(listed.contains("sched:sched_switch"));
}
