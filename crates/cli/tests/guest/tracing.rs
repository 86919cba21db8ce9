//! Tracepoints, `sched`, `lock`, `probe` and `trace`, beside perf on the same recordings.

use crate::support::{assert_near, line, number, numbers, squeezed};
use crate::{is_real_time, lab, supports};

#[test]
fn tracepoints_print_as_perf_prints_them() {
    let lab = lab();
    let events = "sched:sched_switch,sched:sched_process_exec,signal:signal_generate,raw_syscalls:sys_enter,syscalls:sys_enter_kill,timer:hrtimer_start,kmem:kmalloc";
    lab.succeed(&format!("oxperf record -N -e {events} sh -c 'workload kill 3; workload sleep 3'"));
    let script = |tool| squeezed(&lab.out(&format!("{tool} script -F tid,cpu,event,trace")));
    let ours = script("oxperf");
    let theirs = script("perf");
    // For these perf has plug-ins with layouts of their own, or cannot read a newer kernel's format.
    let is_comparable = |(_, theirs): &(&String, &String)| {
        !["FAILED", "kmalloc", "hrtimer", "sched_switch"].iter().any(|word| theirs.contains(word))
    };
    assert_eq!(
        (ours.iter().zip(&theirs).filter(is_comparable).find(|(a, b)| a != b), ours.len()),
        (None, theirs.len())
    );
    for text in
        ["prev_comm=workload prev_pid=", " prev_state=S ==> ", "function=hrtimer_wakeup", "gfp_flags=GFP_KERNEL"]
    {
        assert!(ours.iter().any(|line| line.contains(text)), "{text}");
    }
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn scheduling_totals_are_perfs() {
    let lab = lab();
    // Emulated CPUs may take turns, and then a sleep can end before its task has left the CPU. So the sleeps outlast
    // the spinning.
    lab.succeed("oxperf sched record -N sh -c 'workload sleep 400 & workload spin 200; wait'");
    let table = |command: &str| ["oxperf", "perf"].map(|tool| lab.out(&format!("{tool} sched {command}")));
    // perf 6.1 misses these wake-ups and all preemptions, so counts are compared with the newest perf, outside the
    // guest.
    let [ours, theirs] = table("latency");
    assert_eq!(numbers(line(&ours, "workload:(2)"))[1], numbers(line(&theirs, "workload:(2)"))[1]);

    let [ours, theirs] = table("timehist -s");
    for total in ["context switches", "Total run time"] {
        assert_eq!(number(&ours, total), number(&theirs, total), "{ours}{theirs}");
    }
    // perf 6.1 shows no delay after a preemption, where the newest does.
    let [ours, theirs] = table("timehist | awk '/workload/ { print $1, $2, $4, $6 }'");
    // perf calls a task `:-1` if it was reaped before its last switch, so ours may go on for a row.
    assert!(ours.lines().count() > 50 && ours.contains(&theirs[theirs.len() - 1000..]), "{ours}{theirs}");
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn lock_totals_are_perfs() {
    let lab = lab();
    if !supports("lock record") {
        return;
    }
    lab.succeed("oxperf lock record -N workload contend 150");
    let rows = |tool| {
        let mut rows =
            squeezed(&lab.out(&format!("{tool} lock contention -t 2>&1 | awk '$1 + 0 {{ $NF = \"\"; print }}'")));
        rows.sort();
        rows
    };
    assert!(!rows("oxperf").is_empty());
    // With PREEMPT_RT a reader's wait has one for an rt-mutex inside it, which perf counts as well.
    if !is_real_time() {
        assert_eq!(rows("oxperf"), rows("perf"));
        let chosen = |tool| {
            squeezed(&lab.out(&format!("{tool} lock contention -t -E 1 -F contended,wait_min 2>&1 | cut -c1-36")))
        };
        assert_eq!(chosen("oxperf"), chosen("perf"));
    }
    let by_caller = lab.err("oxperf lock contention -q -Y rwsem -S munmap,mmap");
    assert!(
        by_caller.lines().all(|row| row.contains("rwsem:"))
            && !["rwsem_down", "rwbase", "rt_mutex"].iter().any(|inner| by_caller.contains(inner))
            && by_caller.contains("map"),
        "{by_caller}"
    );
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn waits_are_summed_in_the_kernel() {
    let lab = lab();
    assert!(
        line(&lab.err("oxperf lock contention -bl -L mmap_lock workload contend 150"), "mmap_lock")
            .ends_with("(rwsem)")
    );
    // Where the emulated CPUs take turns, only about one wait in eight finds an owner.
    assert!(lab.err("oxperf lock contention -bo -Y rwsem workload contend 800").contains("workload"));
    let grace = lab.err("oxperf lock contention -b -Y rcu workload grace 10");
    assert!(number(&grace, "rcu:W") == 10.0 && grace.contains("membarrier"), "{grace}");
}

#[test]
fn probes_count_each_call() {
    let lab = lab();
    let line_number =
        1 + include_str!("../programs/workload.c").lines().position(|line| line.ends_with("the probed line")).unwrap();
    let argument = if cfg!(target_arch = "aarch64") { "%x0" } else { "%di" };
    lab.succeed(&format!(
        "oxperf probe -x /usr/bin/workload -a 'probed value={argument}:s64' -a probed%return -a sdt_workload:tick -a line=workload.c:{line_number}
         oxperf probe kill=kill_pid_info"
    ));
    assert_eq!(lab.out("oxperf probe -l").lines().count(), 5);
    let counts = lab.err("oxperf stat -x, -e 'probe_workload:*,sdt_workload:tick' workload probed 1000");
    assert!(counts.lines().count() == 4 && counts.lines().all(|row| row.starts_with("1000,")), "{counts}");
    assert!(lab.out("oxperf record -N -e probe_workload:probed workload probed 8; oxperf script").contains("value=7"));
    lab.refuse("oxperf probe -x /usr/bin/workload probd", "did you mean `probed`");
    let direct = lab.err("oxperf probe -q -d '*'; oxperf stat -x, -e uprobe:/usr/bin/workload:probed,kprobe:check_kill_permission sh -c 'workload probed 1000; workload kill 50'");
    assert_eq!([number(&direct, "uprobe"), number(&direct, "kprobe")], [1000.0, 50.0]);
    assert_eq!(lab.out("cat /sys/kernel/tracing/dynamic_events"), "");
    lab.run("oxperf record -e kprobe:check_kill_permission sh -c 'workload kill 5; sleep 0.5; kill -KILL $PPID'");
    lab.succeed("await '! grep -q . /sys/kernel/tracing/dynamic_events'");
    assert!(lab.samples("perf.data") >= 5);
}

#[test]
fn probes_fetch_arguments_by_name() {
    let lab = lab();
    lab.succeed("oxperf probe -q -x /usr/bin/workload -a 'probed value' -a 'main name=words[1]:string'");
    let values = lab.out(
        "oxperf record -N -e 'probe_workload:*' workload probed 3; oxperf probe -q -d '*'; oxperf script -F trace",
    );
    let values: Vec<&str> = values.lines().filter_map(|line| line.split(' ').next_back()).collect();
    assert_eq!(values, [r#"name="probed""#, "value=0", "value=1", "value=2"]);

    assert!(lab.out("oxperf probe -V group_send_sig_info").contains("int\tsig"));
    lab.succeed("oxperf probe -q 'check_kill_permission sig t->comm:string'");
    let fetched =
        lab.out("oxperf record -N -e 'probe:*' workload kill 2; oxperf probe -q -d '*'; oxperf script -F trace");
    assert_eq!(fetched.matches(r#"sig=10 comm="workload""#).count(), 2, "{fetched}");
    lab.refuse("oxperf probe 'check_kill_permission signal'", "`signal`");
}

#[test]
fn system_calls_read_as_in_strace() {
    let lab = lab();
    let traced = lab.err("oxperf trace -e kill workload kill 50");
    assert!(
        traced.lines().count() == 50
            && traced.lines().all(|line| line.contains("sig: SIGUSR1)") && line.ends_with("= 0")),
        "{traced}"
    );
    let failures = lab.err("oxperf trace --failure workload missing 1");
    assert!(
        line(&failures, r#"AT_FDCWD, filename: "/no/such\tfile", flags: O_RDONLY|O_CLOEXEC"#)
            .ends_with("-1 ENOENT (No such file or directory)")
    );
    assert_near(numbers(line(&lab.err("oxperf trace --duration 250 -e '*sleep' sleep 0.3"), "sleep("))[1], 320.0, 0.3);
    assert_eq!(numbers(line(&lab.err("oxperf trace -s -e kill workload kill 40"), "kill"))[..2], [40.0, 0.0]);
    let of_user = lab.err("oxperf trace -a -u user -e kill sh -c 'workload kill 3; su user -c \"workload kill 2\"'");
    assert_eq!(of_user.matches("kill(").count(), 2, "{of_user}");
    lab.refuse("oxperf trace -e kil true", "did you mean `kill`");
}

#[test]
fn the_layout_of_system_calls_and_their_summary_stays() {
    // Figures differ from run to run, and with them the blanks that align them.
    let printed =
        lab().out("oxperf trace -S -e kill workload kill 2 2>&1 | sed -E 's/ *[0-9]+/ N/g; s/ +=/ =/; s/^ //'");
    expect_test::expect![[r#"
        N. N ( N. N ms): workload/ N kill(pid: N, sig: SIGUSR N) = N
        N. N ( N. N ms): workload/ N kill(pid: N, sig: SIGUSR N) = N

        Summary of events:

        workload ( N), N events, N. N%

          syscall            calls  errors  total       min       avg       max       stddev
                                            (msec)    (msec)    (msec)    (msec)        (%)
          --------------- --------  ------ -------- --------- --------- ---------     ------
          kill N N N. N N. N N. N N. N N. N%


    "#]]
    .assert_eq(&printed);
}

/// The emulated CPU has AMD's extensions for virtual machines.
#[cfg(target_arch = "x86_64")]
#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn virtual_machines_leave_their_guests() {
    let lab = lab();
    lab.refuse("oxperf kvm stat live", "kvm module");
    if is_real_time() {
        return crate::support::say_skipped("with PREEMPT_RT, KVM wants a constant TSC, which the emulator lacks");
    }
    lab.succeed("cd /modules/$(uname -r); for name in irqbypass ccp kvm kvm-amd; do for file in $name.ko*; do [ ! -e $file ] || insmod $file; done; done");
    let live = lab.out("oxperf kvm stat live -d 100 workload vm 50");
    let recorded = lab.out("oxperf kvm stat record -q workload vm 50; oxperf kvm stat report");
    // After the last exit the guest is not entered again.
    for table in [&live, &recorded] {
        assert_eq!([number(table, " cpuid "), number(table, " io ")], [50.0, 49.0], "{table}");
    }
    assert_eq!(number(&lab.err("perf kvm stat report 1>&2"), " io "), 49.0);
    // Modules have BTF since Linux 5.11.
    let request = if std::path::Path::new("/sys/kernel/btf/kvm").exists() { "ioctl" } else { "ioctl=%si" };
    lab.succeed(&format!("oxperf probe -q -m kvm 'kvm_vcpu_ioctl {request}:x32'; oxperf record -N -o ioctls.data -e 'probe:*' workload vm 5"));
    // That is `KVM_RUN`.
    assert_eq!(lab.out("oxperf probe -q -d '*'; oxperf script -i ioctls.data").matches("=0xae80").count(), 5);
    // A change to a machine's memory waits for the readers of the old.
    assert!(lab.err("oxperf lock contention -b -Y srcu workload vm 1 1>&2").contains("srcu:W"));
}
