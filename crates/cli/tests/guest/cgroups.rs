//! Counting by cgroup, in both ways.

use crate::lab;
use crate::support::{assert_near, number, numbers};

pub const WAYS: [&str; 2] = ["", "--bpf-counters"];

fn count(rows: &str, cgroup: &str) -> f64 {
    crate::count(rows, &format!("page-faults,{cgroup}"))
}

#[test]
fn every_level_of_a_deep_chain_counts_its_leaf() {
    let lab = lab();
    let levels = (0..20).map(|depth| format!("chain{}", "/d".repeat(depth))).collect::<Vec<_>>();
    let leaf = format!("/sys/fs/cgroup/{}", levels[19]);
    lab.succeed(&format!("mkdir -p {leaf} /sys/fs/cgroup/chain/sibling"));
    for way in WAYS {
        let rows = lab.err(&format!("oxperf stat -a -x, -e '{{page-faults,context-switches}}' --for-each-cgroup '^chain' {way} workload tour 20000 {leaf}"));
        for level in &levels {
            assert_near(count(&rows, level), 20_000.0, 0.005);
        }
        assert_eq!(count(&rows, "chain/sibling"), 0.0);
    }
    let tree = lab.err(&format!("oxperf stat -a -e page-faults --for-each-cgroup chain,chain/d --bpf-counters --tree workload tour 1000 /sys/fs/cgroup/chain {leaf}"));
    let [total, outside_children] = numbers(tree.lines().rfind(|line| line.ends_with(" chain")).unwrap())[..] else {
        panic!("{tree}")
    };
    assert_near(total, 2000.0, 0.02);
    assert_near(outside_children, 1000.0, 0.02);
}

#[test]
fn a_task_that_is_moved_while_it_runs_is_counted_where_it_was() {
    let lab = lab();
    lab.write("job", "echo $$ >/sys/fs/cgroup/one/cgroup.procs; exec workload map 4000000");
    lab.write("mover", "taskset 2 sh job & until grep -q workload /proc/$!/comm; do sleep 0.1; done; sleep 0.5; echo $! >/sys/fs/cgroup/two/cgroup.procs; sleep 0.5; kill $!; wait");
    // One run is counted in both ways at once.
    lab.succeed(
        "mkdir -p /sys/fs/cgroup/one /sys/fs/cgroup/two; stat='oxperf stat -a -x, -e task-clock,cs,page-faults --for-each-cgroup one,two'
         $stat -o plain -- $stat -o shared --bpf-counters -- taskset 1 sh mover",
    );
    for cgroup in ["one", "two"] {
        assert!(count(&lab.out("cat plain"), cgroup) > 200.0);
        assert_near(count(&lab.out("cat shared"), cgroup), count(&lab.out("cat plain"), cgroup), 0.01);
        let time = |way| number(&lab.out(&format!("cat {way}")), &format!("task-clock,{cgroup},"));
        assert_near(time("shared"), time("plain"), 0.03);
    }
}

#[test]
fn new_cgroups_are_picked_up_and_removed_ones_keep_their_counts() {
    let lab = lab();
    let deep = format!("pods{}", "/x".repeat(40));
    lab.write("job", format!("cd /sys/fs/cgroup; workload tour 500 pods; mkdir -p {deep}; sleep 3; workload tour 3000 {deep}; await() {{ until $*; do sleep 0.1; done; }}; await rmdir {deep} 2>/dev/null"));
    let rows = lab.err(
        "mkdir /sys/fs/cgroup/pods; oxperf stat -a -x, -e page-faults --for-each-cgroup '^pods' --bpf-counters sh job",
    );
    assert_near(count(&rows, &deep), 3000.0, 0.01);
    assert_near(count(&rows, "pods"), 3500.0, 0.01);
}

#[test]
fn single_events_take_a_cgroup_and_mistakes_are_explained() {
    let lab = lab();
    lab.succeed("mkdir -p /sys/fs/cgroup/own; oxperf record -N -a -c 1 -e page-faults -G own workload tour 1000 /sys/fs/cgroup/own /sys/fs/cgroup");
    assert_near(lab.samples("perf.data") as f64, 1000.0, 0.02);
    assert_eq!(lab.out("ulimit -Sn 100; oxperf stat -a -e page-faults -G own sh -c 'ulimit -n'"), "100\n");
    assert_eq!(number(&lab.out("oxperf stat -a --dry-run -e cs,faults --for-each-cgroup own,/"), "plain"), 8.0);
    lab.refuse("oxperf stat -a --for-each-cgroup owm true", "did you mean `own`");
    lab.refuse("oxperf stat -a --for-each-cgroup '^none$' true", "no cgroup matches");
    lab.refuse("oxperf stat --for-each-cgroup own true", "add `-a`");
    lab.refuse("ulimit -n 30; oxperf stat -a --for-each-cgroup own,/ true", "--bpf-counters");
}

#[test]
fn levels_are_counted_from_the_true_root() {
    let lab = lab();
    let branch = format!("/sys/fs/cgroup/box{}", "/d".repeat(11));
    let stat = "oxperf stat -a -x, -e page-faults --for-each-cgroup /,a,a/b --bpf-counters workload tour 1000 /sys/fs/cgroup/a/b /sys/fs/cgroup/a";
    lab.succeed(&format!("mkdir -p {branch}/a/b"));
    let rows = lab.err(&format!("unshare -m sh -c 'mount --bind {branch} /sys/fs/cgroup; {stat}'"));
    for (cgroup, faults) in [("/", 2000.0), ("a", 2000.0), ("a/b", 1000.0)] {
        assert_near(count(&rows, cgroup), faults, 0.01);
    }
}

#[test]
fn time_passes_for_a_cgroup_only_while_its_events_are_on() {
    let lab = lab();
    lab.write(
        "job",
        "tell() { echo $1 >control; read -r _ <answers; }
         tour() { workload tour $1 /sys/fs/cgroup/own; }
         tour 3000; tell enable; tour 1000; tell disable; tour 3000",
    );
    for way in WAYS {
        let rows = lab.err(&format!(
            "mkdir -p /sys/fs/cgroup/own; rm -f control answers; mkfifo control answers
             oxperf stat -a -x, -D -1 --control fifo:control,answers -e page-faults,cpu-clock --for-each-cgroup own {way} sh job"
        ));
        assert_near(count(&rows, "own"), 1000.0, 0.01);
        // The clock's count in milliseconds, and its running time in nanoseconds. One tour too many would make that
        // four times as long, and of so short a time a stall of the emulator is a good part.
        let clock = numbers(crate::support::line(&rows, "cpu-clock"));
        assert_near(clock[1] / 1e6, clock[0], 0.3);
    }
}

#[test]
fn bench_puts_its_two_tasks_into_their_cgroups() {
    let rows = lab().err(
        "mkdir -p /sys/fs/cgroup/one /sys/fs/cgroup/two
         oxperf stat -a -x, -e syscalls:sys_enter_write --for-each-cgroup one,two oxperf bench sched pipe -l 300 -G one,two",
    );
    assert_eq!(["one", "two"].map(|name| crate::count(&rows, &format!("syscalls:sys_enter_write,{name}"))), [300.0; 2]);
}

#[test]
fn version_1_works_too() {
    let lab = lab();
    lab.succeed("mkdir v1; mount -t cgroup -o perf_event none v1; mkdir v1/old");
    let counts = WAYS.map(|way| {
        lab.run(&format!("oxperf stat -a -x, -e page-faults --for-each-cgroup old {way} workload tour 1000 v1/old")).err
    });
    lab.succeed("await rmdir v1/old; await 'grep -q \"^perf_event.[0-9]*.1.1\" /proc/cgroups'; umount v1; await 'grep -q ^perf_event.0 /proc/cgroups'");
    for rows in &counts {
        assert_near(count(rows, "old"), 1000.0, 0.02);
    }
}
