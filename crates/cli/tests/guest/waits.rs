//! Waits with their reasons and wakers, on each kernel.

use crate::lab;
use crate::support::waits::{assert_is, assert_waited, assert_whole_lives, longest_of_victims, threads, waits};

#[test]
fn each_stall_has_its_reason_and_its_waker() {
    let lab = lab();
    let threads = threads(&lab.out(
        "ip link set lo up
         oxperf record -N --wall -F 200 sh -c 'for stall in mutex chain pipe socket cpu; do stalls $stall; done'",
    ));
    let [mutex, chain, pipe, socket, cpu] = &longest_of_victims(&lab, &threads)[..] else { panic!() };
    assert_waited(mutex, "lock", "want_the_gate", 200.0);
    assert_is(&mutex["waker"], "hog", "hog_the_gate");
    assert_waited(chain, "lock", "want_the_door", 200.0);
    assert_is(&chain["waker"]["waited"]["waker"], "hog", "hog_the_gate");
    // The writer's sleep begins at about the same time as the wait for it.
    assert_waited(pipe, "pipe", "read_the_answer", 100.0);
    assert_is(&pipe["waker"], "writer", "answer_late");
    assert_eq!(pipe["waker"]["waited"]["reason"], "timer");
    assert_waited(socket, "socket", "poll_for_the_answer", 100.0);
    assert_is(&socket["waker"], "writer", "answer_late");
    assert_waited(cpu, "cpu", "want_the_cpu", 200.0);
    assert_is(&cpu["waker"], "hog", "hog_the_cpu");
    assert_whole_lives(&lab, &threads);
}

/// Both CPUs are kept busy, so that every interrupt has a thread that it could be blamed on.
#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn all_wakers_are_other_processes_and_interrupts() {
    let lab = lab();
    // The real-time kernel has the disk's driver only as a module.
    let disk = if crate::is_real_time() { "" } else { "stalls disk /dev/nvme0n1" };
    lab.write("job", format!("stalls ask 3>asked <answer; stalls naps 300; {disk}"));
    let threads = threads(&lab.out(
        "mkfifo asked answer; trap 'kill $spinners' EXIT
         for cpu in 1 2; do taskset $cpu sh -c 'while :; do :; done' & spinners=\"$spinners $!\"; done
         stalls answer <asked >answer 2>&1 &
         oxperf record -N --wall --all-wakers -F 200 sh job",
    ));
    let victims = longest_of_victims(&lab, &threads);
    assert_waited(&victims[0], "pipe", "read_the_answer", 100.0);
    assert_is(&victims[0]["waker"], "stalls", "answer_late");
    assert_waited(&victims[1], "timer", "long_nap", 290.0);
    assert_is(&victims[1]["waker"], "[interrupt]", "hrtimer_wakeup");
    if let Some(disk) = victims.get(2) {
        assert_waited(disk, "file", "read_the_disk", 50.0);
        assert!(disk["waker"]["kind"] == "interrupt" && disk["waker"]["tid"] == 0, "{disk:#}");
    }
    assert!(!lab.out("oxperf export --format folded").contains("answer_late"));
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn a_quota_is_told_from_a_busy_cpu_and_wakers_are_found_in_a_pid_namespace() {
    let lab = lab();
    lab.write("job", "stalls mutex; echo $$ >/sys/fs/cgroup/scarce/cgroup.procs; exec stalls compute");
    let threads = threads(&lab.out(
        "cd /sys/fs/cgroup; echo +cpu >cgroup.subtree_control; mkdir -p scarce; echo 30000 150000 >scarce/cpu.max; cd - >/dev/null
         unshare -pf --mount-proc oxperf record -N --wall -F 200 sh job",
    ));
    assert_is(&longest_of_victims(&lab, &threads)[0]["waker"], "hog", "hog_the_gate");
    // It may be held up as long while it starts or exits.
    assert_waited(&waits(&lab, "--symbols use_the_cpu")[0], "quota", "use_the_cpu", 50.0);
}

#[test]
fn an_ordinary_user_gets_stacks_and_no_wakers() {
    let lab = lab();
    let record = "su user -c 'oxperf record -N --wall -F 200";
    let threads = threads(&lab.out(&format!("{record} sh -c \"stalls naps; stalls pipe\"'")));
    let [nap, pipe] = &longest_of_victims(&lab, &threads)[..] else { panic!() };
    assert_waited(nap, "timer", "long_nap", 300.0);
    assert_waited(pipe, "pipe", "read_the_answer", 100.0);
    assert!(pipe["waker"].is_null());
    lab.refuse(&format!("{record} --all-wakers true'"), "`--all-wakers` needs");
}
