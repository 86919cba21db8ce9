//! An agent that watches the whole machine.

use crate::lab;
use crate::support::{assert_near, number, weight};

const CONTAINER: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
const POD: &str = "2c48913c-b29f-11e7-9350-020968147796";

/// Runs a workload in a service that is there before the agent, and another in a container that comes and goes. Gives
/// what the kernel has charged them, and the folded stacks of each.
fn profile_two_cgroups(flags: &str, [in_service, in_container]: [&str; 2]) -> (String, [String; 2]) {
    let lab = lab();
    let (service, container) = ("system.slice/web.service", format!("kubepods/pod{POD}/{CONTAINER}"));
    lab.write(
        "job",
        format!(
            "cd /sys/fs/cgroup; mkdir -p {container}
             sh -c 'echo $$ >{service}/cgroup.procs; exec workload {in_service}'
             sh -c 'echo $$ >{container}/cgroup.procs; exec workload {in_container}'
             grep usage_usec {service}/cpu.stat {container}/cpu.stat; rmdir {container} {service}"
        ),
    );
    // They have a CPU to themselves: the agent runs between two samples, and under emulation takes much of that time.
    let charged = lab.out(&format!(
        "mkdir -p /sys/fs/cgroup/{service}
         taskset -c 0 oxperf agent -a {flags} -m 4M --interval 1s --no-lines --dir fleet -- taskset -c 1 sh job"
    ));
    assert!(!lab.out("oxperf export -i fleet").contains("swapper;"));
    let conditions = ["unit=web.service".to_owned(), format!("container={CONTAINER} --where pod={POD}")];
    (charged, conditions.map(|condition| lab.out(&format!("oxperf export -i fleet --strict --where {condition}"))))
}

#[test]
fn two_cgroups_have_exactly_their_own_page_faults() {
    let (_, stacks) = profile_two_cgroups("-e page-faults:u -c 1 -g", ["touch 300", "touch 100"]);
    assert_eq!(stacks.map(|stacks| weight(&stacks, ";touch ")), [300.0, 100.0]);
}

/// At a higher rate than the default, the emulator's stalls outlast a period, whose sample the kernel then skips.
#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn two_cgroups_have_their_own_cpu_time() {
    let (charged, stacks) = profile_two_cgroups("", ["spin 5000", "spin 2500"]);
    for (stacks, cgroup) in stacks.iter().zip(["web.service", "kubepods"]) {
        assert_near(weight(stacks, ""), 1000.0 * number(&charged, cgroup), 0.1);
        assert!(weight(stacks, ";main;spin") > 0.8 * weight(stacks, ""), "{stacks}");
    }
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
