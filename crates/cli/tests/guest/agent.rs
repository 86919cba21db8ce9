//! An agent that watches the whole machine.

use crate::lab;
use crate::support::{assert_near, number, weight};

const CONTAINER: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
const POD: &str = "2c48913c-b29f-11e7-9350-020968147796";

#[test]
fn two_cgroups_have_their_own_loads() {
    let lab = lab();
    let (service, container) = ("system.slice/web.service", format!("kubepods/pod{POD}/{CONTAINER}"));
    // One is there before the agent, and the other comes and goes. Each tells what the kernel has charged it.
    lab.write(
        "job",
        format!(
            "cd /sys/fs/cgroup; mkdir -p {container}
             sh -c 'echo $$ >{service}/cgroup.procs; exec workload spin 2000'
             sh -c 'echo $$ >{container}/cgroup.procs; exec workload spin 1000'
             grep usage_usec {service}/cpu.stat {container}/cpu.stat; rmdir {container}"
        ),
    );
    // They have a CPU to themselves: the agent runs between two samples, and under emulation takes a tenth of the time.
    let charged = lab.out(&format!(
        "mkdir -p /sys/fs/cgroup/{service}
         taskset -c 0 oxperf agent -a -F 99 -m 4M --interval 1s --no-lines --dir fleet -- taskset -c 1 sh job"
    ));
    let folded = |condition: &str| lab.out(&format!("oxperf export -i fleet --strict --where {condition}"));
    let of_service = folded("unit=web.service");
    assert_near(weight(&of_service, ""), 1000.0 * number(&charged, "web.service"), 0.1);
    assert!(weight(&of_service, ";main;spin") > 0.8 * weight(&of_service, ""), "{of_service}");
    let of_container = folded(&format!("container={CONTAINER} --where pod={POD}"));
    assert_near(weight(&of_container, ""), 1000.0 * number(&charged, "kubepods"), 0.1);
    assert!(!lab.out("oxperf export -i fleet").contains("swapper;"));
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn a_full_disk_is_reported_and_survived() {
    let lab = lab();
    let said = lab.out(
        "mkdir small; mount -t tmpfs -o size=512k none small; dd if=/dev/zero of=small/ballast bs=4k 2>/dev/null || true
         workload spin 600000 & busy=$!; oxperf agent -a --no-lines --interval 500ms --dir small/fleet 2>said & agent=$!
         await grep -q No.space said; sleep 2; rm small/ballast; await grep -q arrive.again said
         kill $agent $busy; wait $agent; cp -r small/fleet .; umount small; tr -d , <said",
    );
    assert_eq!(said.matches("warning: a file").count(), 1, "{said}");
    let rows = lab.out("oxperf report -q --strict -i fleet -F sample,host -g none");
    assert_eq!(number(&rows, ""), number(&said, "samples in"), "{said}");
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn a_program_in_a_container_keeps_its_names_after_that_has_gone() {
    let lab = lab();
    lab.write(
        "job",
        "mount -t tmpfs none inner; cp /usr/bin/workload inner/app; echo >>inner/app; exec inner/app spin 1500",
    );
    lab.succeed("mkdir inner; oxperf agent -a -F 99 --no-lines --dir fleet -- unshare -m sh job");
    let folded = lab.out("oxperf export -i fleet --where process=app");
    assert!(weight(&folded, ";main;spin") > 0.8 * weight(&folded, ""), "{folded}");
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn processes_that_have_ended_at_once_still_have_their_unit() {
    let lab = lab();
    let unit = "/sys/fs/cgroup/system.slice/cron.service";
    lab.succeed(&format!(
        "mkdir -p {unit}; echo $$ >{unit}/cgroup.procs; oxperf agent -e page-faults:u -c 1 -g --no-lines --dir fleet -- workload touch 9"
    ));
    assert_eq!(weight(&lab.out("oxperf export -i fleet --where unit=cron.service"), ";touch "), 9.0);
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn a_user_profiles_a_process_of_its_own_with_its_unit() {
    let lab = lab();
    let unit = "/sys/fs/cgroup/user.slice/mail.service";
    lab.succeed(&format!(
        "mkdir -p {unit}; echo $$ >{unit}/cgroup.procs; su user -c 'workload spin 2000 & oxperf agent -p $! -F 99 --no-lines --dir fleet'"
    ));
    assert!(weight(&lab.out("oxperf export -i fleet --where unit=mail.service"), ";main;spin") > 0.0);
}
