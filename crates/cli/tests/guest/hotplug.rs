//! CPUs that go offline and come online during a run.

use crate::cgroups::WAYS;
use crate::support::{Lab, assert_near, line, numbers};
use crate::{count, lab};

/// Runs `oxperf ARGUMENTS` on a job, with CPU 1 online at first or not, and gives what it said. In the job, `up` brings
/// the CPU up and waits until oxperf has said so, and `work N` makes N page faults, calls of `mincore` and signals on
/// it.
fn around_hotplug(lab: &Lab, arguments: &str, starts_online: bool, job: &str) -> String {
    const ONLINE: &str = "/sys/devices/system/cpu/cpu1/online";
    lab.write(
        "job",
        format!(
            "down() {{ echo 0 >{ONLINE}; }}
             up() {{ seen=$(grep -c 'came online' said); echo 1 >{ONLINE}; for _ in $(seq 100); do [ $(grep -c 'came online' said) = $seen ] || break; sleep 0.1; done; }}
             work() {{ taskset 2 workload tour $1 /sys/fs/cgroup/own; taskset 2 workload mincore $1; taskset 2 workload kill $1; }}
             {job}"
        ),
    );
    let start = u8::from(starts_online);
    lab.succeed(&format!(
        "mkdir -p /sys/fs/cgroup/own; trap 'echo 1 >{ONLINE}; cat said >&2' EXIT; echo {start} >{ONLINE}
         oxperf {arguments} -- sh job 2>said"
    ))
    .err
}

#[test]
fn every_member_of_a_group_keeps_its_count_and_goes_on() {
    let stat = "stat -a -x, -e '{context-switches,page-faults,syscalls:sys_enter_mincore}'";
    let said = around_hotplug(&lab(), stat, true, "work 300; down; up; work 500; down");
    assert!(said.contains("CPU 1 went offline"), "{said}");
    assert_eq!(count(&said, "syscalls:sys_enter_mincore"), 800.0);
}

#[test]
fn cgroups_are_counted_on_a_cpu_that_comes_late_and_comes_again() {
    for way in WAYS {
        let stat = format!("stat -a -A -x, -e context-switches,page-faults --for-each-cgroup own {way}");
        let said = around_hotplug(&lab(), &stat, false, "up; work 1000; down; up; work 2000; down");
        let faults = said.lines().find(|row| row.starts_with("CPU1,") && row.contains("page-faults")).expect(&said);
        assert_near(numbers(faults)[0], 3000.0, 0.01);
    }
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn a_cpu_is_sampled_whenever_it_is_online() {
    let lab = lab();
    let events = "-e syscalls:sys_enter_mincore -e '{syscalls:sys_exit_mincore,syscalls:sys_enter_mincore}:S' -e signal:signal_generate --filter 'uid == 0' --filter 'sig == 10'";
    for starts_online in [false, true] {
        let job = format!("{} work 100; down; up; work 200", if starts_online { "" } else { "up;" });
        around_hotplug(&lab, &format!("record -N -a {events}"), starts_online, &job);
        for tool in ["oxperf", "perf"] {
            let printed = lab.out(&format!("{tool} script -F comm,cpu,period,event"));
            let on_cpu_1 = |event: &str| {
                let is_sample = |row: &&str| row.contains("workload [001]") && row.contains(event);
                printed.lines().filter(is_sample).map(|row| numbers(row)[0]).sum::<f64>()
            };
            // A call is entered once for the lone event, and once for the member of the group.
            assert_eq!(
                ["enter_mincore", "exit_mincore", "signal_generate"].map(on_cpu_1),
                [600.0, 300.0, 300.0],
                "{tool}"
            );
        }
    }
}

#[test]
fn a_command_is_sampled_on_a_cpu_that_comes_after_it_has_started() {
    let lab = lab();
    let job = "echo 1 >/sys/devices/system/cpu/cpu1/online; work 200";
    around_hotplug(&lab, "record -N -e syscalls:sys_enter_mincore", false, job);
    let printed = lab.out("oxperf script -F comm,cpu | uniq -c");
    assert_eq!(numbers(line(&printed, "workload [001]")), [200.0]);
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn a_program_that_starts_on_a_new_cpu_before_its_events_has_its_names() {
    let lab = lab();
    // The recorder is held up, as it would be on a busy machine.
    let job = "kill -STOP $PPID; echo 1 >/sys/devices/system/cpu/cpu1/online; taskset 2 workload spin 100000 &
               until grep -q workload /proc/$!/comm; do :; done; sleep 0.1; kill -CONT $PPID
               for _ in $(seq 100); do grep -q 'came online' said && break; sleep 0.1; done; sleep 1; kill $!";
    around_hotplug(&lab, "record -N -a -e cpu-clock -F 500", false, job);
    for tool in ["oxperf", "perf"] {
        let counts = lab.out(&format!("{tool} script -C 1 -F comm,ip,sym | awk '{{ print $1, $3 }}' | sort | uniq -c"));
        assert!(numbers(line(&counts, "workload hot_leaf"))[0] > 20.0, "{tool}: {counts}");
        // The name that it had when another CPU last told of it.
        assert!(!counts.contains("taskset"), "{tool}: {counts}");
    }
}
