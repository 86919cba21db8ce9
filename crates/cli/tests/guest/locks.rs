//! Which samples survive `lock_held()`. Attaching hooks is slow under emulation, so each run asks many questions: every
//! event is opened several times, with a filter for each.

use crate::support::{Lab, line};
use crate::{is_real_time, lab, supports};

fn address(lab: &Lab, symbol: &str) -> String {
    format!(
        "0x{}",
        &lab.out(&format!("[ -e /tmp/kallsyms ] || cp /proc/kallsyms /tmp; grep -m1 ' {symbol}$' /tmp/kallsyms"))[..16]
    )
}

fn breakpoint(lab: &Lab, function: &str) -> String {
    format!("mem:{}:x", address(lab, function))
}

/// Records each event with its filter. Gives the number of samples of each, and what was said.
fn survivors(lab: &Lab, events: &[(&str, String)], workload: &str) -> (Vec<u64>, String) {
    let option = |(event, filter): &(&str, String)| {
        format!("-e {event}{}", if filter.is_empty() { String::new() } else { format!(" --filter '{filter}'") })
    };
    let options: Vec<String> = events.iter().map(option).collect();
    let said = lab.err(&format!("oxperf record -N -v -c 1 -m 16M {} -- sh -c '{workload}'", options.join(" ")));
    let recording = oxperf_analysis::Analysis::new(
        oxperf_format::read::Reader::open(&lab.path("perf.data")).unwrap(),
        Default::default(),
    );
    recording.run_sequentially(|_, _| Ok(())).unwrap();
    (recording.tally().samples[..events.len()].to_vec(), said)
}

/// Each case is an event and a lock that is held whenever it fires. At the control, none is.
fn assert_held(lab: &Lab, cases: &[(&str, &str)], workload: &str) -> String {
    let mut events = Vec::new();
    for (event, predicate) in cases {
        events.extend([
            (*event, (*predicate).to_owned()),
            (*event, format!("!{predicate}")),
            ("syscalls:sys_enter_kill", (*predicate).to_owned()),
        ]);
    }
    events.push(("syscalls:sys_enter_kill", String::new()));
    let (counts, said) = survivors(lab, &events, &format!("workload kill 200; {workload}"));
    assert_eq!(counts.last(), Some(&200));
    let wrong: Vec<_> =
        cases.iter().zip(counts.chunks(3)).filter(|(_, counts)| counts[0] < 10 || counts[1..] != [0, 0]).collect();
    assert!(
        wrong.is_empty(),
        "kept, kept when negated, kept at the control: {wrong:?}\n{}",
        &said[said.find("hooked:").unwrap()..]
    );
    said
}

#[test]
fn owner_fields_need_no_hooks() {
    let lab = lab();
    let cases = [
        (&*breakpoint(&lab, "mmap_region"), "lock_held(mmap_lock:W)"),
        ("cgroup:cgroup_mkdir", "lock_held(cgroup_mutex)"),
    ];
    let said = assert_held(&lab, &cases, "workload map 200; workload cgroups 20 /sys/fs/cgroup/brief");
    assert!(said.contains("answered from the owner field") && said.contains("hooked: nothing"));
}

#[test]
fn spinlocks_are_exact() {
    let lab = lab();
    let mut cases = vec![
        // For SIGCHLD the lock is the parent's.
        ("signal:signal_generate --filter sig==10", "lock_held(siglock)"),
        ("context-switches", "lock_held(rq_lock)"),
        ("sched:sched_switch", "lock_held_write(rq_lock)"),
        ("kmem:mm_page_pcpu_drain", "lock_held(zone_lock)"),
    ];
    if supports("lock_held(spinlock)") {
        cases.push(("signal:signal_generate", "lock_held(spinlock)"));
    }
    let said =
        assert_held(&lab, &cases, "workload sleep 200; taskset 1 workload touch 20000; taskset 2 workload touch 20000");
    assert!(!line(&said, "hooked:").contains("mutex"));
}

#[test]
fn a_timer_never_finds_the_run_queue_locked() {
    let said =
        lab().err("oxperf record -N -a -e cpu-clock --filter 'lock_held(rq_lock)' -F 999 -- workload yield 1500");
    assert!(
        said.contains("can never fire") && said.contains("(0 samples, ") && said.contains("dropped by filters"),
        "{said}"
    );
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn sleeping_locks_and_readers_are_followed() {
    let lab = lab();
    let cases = [
        (&*breakpoint(&lab, "mincore_pte_range"), "lock_held(mmap_sem:R)"),
        ("cgroup:cgroup_mkdir", "lock_held(mutex)"),
        ("cgroup:cgroup_mkdir", "lock_held_exclusive(rwsem)"),
        ("cgroup:cgroup_attach_task", "lock_held(percpu-rwsem)"),
    ];
    let moves = "for turn in 1 2 3 4 5 6 7 8 9 10; do echo $$ >/sys/fs/cgroup/cgroup.procs; done";
    assert_held(&lab, &cases, &format!("workload mincore 200; workload cgroups 20 /sys/fs/cgroup/brief; {moves}"));
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn a_lock_of_unknown_type_is_followed_or_refused() {
    let lab = lab();
    let reaper = breakpoint(&lab, "detach_pid");
    let waiter = breakpoint(&lab, "wait_consider_task");
    let by_address = format!("lock_held({}:R)", address(&lab, "tasklist_lock"));
    let mut cases = vec![(&*reaper, "lock_held(tasklist_lock:W)")];
    if supports("lock_held(rwlock)") {
        cases.push((&*waiter, &*by_address));
    } else {
        lab.refuse("oxperf record --filter 'lock_held(tasklist_lock)' true", "`tasklist_lock:W` can be followed");
    }
    assert_held(&lab, &cases, "workload forks 20 0");
}

#[test]
fn rcu_readers_and_grace_periods_are_seen() {
    let lab = lab();
    if !supports("lock_held(rcu:R)") {
        let (counts, _) = survivors(
            &lab,
            &[("context-switches", "lock_held(rcu:W)".to_owned())],
            "workload grace 10; workload sleep 100",
        );
        return assert!((10..60).contains(&counts[0]), "{counts:?}");
    }
    let cases = [("signal:signal_generate", "lock_held(rcu_read_lock)"), ("context-switches", "lock_held(rcu:W)")];
    let events: Vec<_> = cases
        .iter()
        .flat_map(|(event, filter)| [(*event, (*filter).to_owned()), ("syscalls:sys_enter_kill", (*filter).to_owned())])
        .collect();
    let more = ["cpu-clock/period=500000/u", "page-faults:u"]
        .map(|event| (event, "lock_held(rcu:R) || lock_held(rcu-trace)".to_owned()));
    let (counts, _) = survivors(
        &lab,
        &[&events[..], &more].concat(),
        "workload kill 200; workload grace 10; workload sleep 100; workload spin 50",
    );
    assert!(
        counts[0] >= 200 && (10..60).contains(&counts[2]) && [counts[1], counts[3], counts[4], counts[5]] == [0; 4],
        "{counts:?}"
    );
}

#[test]
fn srcu_sections_are_followed() {
    let lab = lab();
    let handler = breakpoint(&lab, "inotify_handle_inode_event");
    let events = [&*handler, "syscalls:sys_enter_kill"].map(|event| (event, "lock_held(srcu:R)".to_owned()));
    // Some kernels call it once more, outside any section, when the watch is removed.
    assert_eq!(survivors(&lab, &events, "workload kill 200; workload notify 20").0, [20, 0]);
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn a_waiter_is_told_from_a_sleeper() {
    let lab = lab();
    let events = [
        ("context-switches", "lock_waiting(mmap_lock)".to_owned()),
        ("syscalls:sys_enter_kill", "lock_waiting(rwsem) || lock_waiting(spinlock)".to_owned()),
    ];
    assert_eq!(survivors(&lab, &events, "workload sleep 100; workload kill 100").0, [0, 0]);
    lab.succeed("oxperf record -N -g -c 1 -e context-switches --filter 'lock_waiting(mmap_lock)' workload contend 150");
    assert!(lab.share(if is_real_time() { "rwbase_" } else { "rwsem_down_" }) > 0.99);
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn waiters_are_told_apart_by_the_type_of_their_lock() {
    let lab = lab();
    let switches =
        ["mutex", "rwsem", "pcpu-sem:W"].map(|family| ("context-switches", format!("lock_waiting({family})")));
    let readers = "workload console 500 & sleep 0.2; workload console 100; wait";
    let [mutex, _, percpu] = survivors(&lab, &switches, readers).0[..] else { unreachable!() };
    assert!(mutex >= 1 && percpu == 0, "{mutex} {percpu}");
    let [mutex, rwsem, percpu] = survivors(&lab, &switches, "workload contend 150").0[..] else { unreachable!() };
    assert!(mutex == 0 && rwsem >= 1 && percpu == 0, "{mutex} {rwsem} {percpu}");
    // This writer is alone, and waits only for a grace period, which the tracepoints do not tell of.
    let hotplug = "cd /sys/devices/system/cpu/cpu1; sleep 0.5; echo 0 >online; echo 1 >online";
    assert!(survivors(&lab, &switches[2..], hotplug).0[0] >= 1);
}

/// The samples of some events that a predicate keeps and drops, from as many runs as it takes to get twenty.
fn kept_and_dropped(lab: &Lab, events: &[&str], predicate: &str, workload: &str) -> [u64; 2] {
    let both = |event| [(event, predicate.to_owned()), (event, format!("!{predicate}"))];
    let events: Vec<(&str, String)> = events.iter().copied().flat_map(both).collect();
    let mut sums = [0; 2];
    for _ in 0..12 {
        for (index, count) in survivors(lab, &events, workload).0.into_iter().enumerate() {
            sums[index % 2] += count;
        }
        if sums[0] + sums[1] >= 20 {
            return sums;
        }
    }
    panic!("the lock was hardly ever found taken: {sums:?}");
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn a_waiter_waits_from_its_first_spin() {
    let lab = lab();
    if !is_real_time() {
        let spinning = breakpoint(&lab, "rwsem_spin_on_owner");
        assert_eq!(kept_and_dropped(&lab, &[&spinning], "lock_waiting(rwsem)", "workload contend 300")[1], 0);
    }
    // The slow path's own first instruction follows the call of its hooks, and perhaps an `endbr64` before that.
    let start = u64::from_str_radix(&address(&lab, "native_queued_spin_lock_slowpath")[2..], 16).unwrap();
    let inside = [5, 9].map(|offset| format!("mem:{:#x}:x", start + offset));
    let pipes = "oxperf bench sched messaging -p -g 1 -l 30";
    let [kept, dropped] = kept_and_dropped(&lab, &[&inside[0], &inside[1]], "lock_waiting(spinlock)", pipes);
    // The lock may have come free by now. The tracepoint, which comes later, would keep none.
    assert!(kept > dropped, "{kept} {dropped}");
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn the_command_of_the_kernel_patches_finds_samples() {
    let lab = lab();
    lab.succeed(
        "mkdir bin; ln -s /usr/bin/oxperf bin/perf; PATH=$PWD/bin:$PATH
         perf record -a -g -e cycles --filter 'lock_held(mmap_lock)' -- perf bench mem mmap -t 2 -l 100",
    );
    assert!(lab.samples("perf.data") > 50 && lab.share("__mm_populate") > 0.05);
}

#[test]
fn locks_in_a_slab_cache_are_found_where_the_kernel_can() {
    if supports("lock_held(&CACHE)") {
        assert_held(&lab(), &[("signal:signal_generate", "lock_held(&sighand_cache:W)")], "true");
    }
}

#[test]
#[ignore = "run by `cargo xtask test --all`"]
fn semaphores_and_rwlocks_are_followed_by_type() {
    let lab = lab();
    let lister = breakpoint(&lab, "uart_console_device");
    let waiter = breakpoint(&lab, "wait_consider_task");
    let mut cases = vec![(&*lister, "lock_held(semaphore)")];
    if supports("lock_held(rwlock)") {
        cases.push((&*waiter, "lock_held_read(rwlock)"));
    }
    assert_held(&lab, &cases, "workload forks 20 0; cat $(seq 20 | sed s,.*,/proc/consoles,) >/dev/null");
    // The hooks were loaded before the recording began.
    assert!(lab.out("oxperf script --show-bpf-events -F comm").contains("_oxperf"));
}

#[test]
fn nothing_stays_hooked_after_a_kill() {
    let lab = lab();
    lab.run("oxperf record -N --filter 'lock_held(semaphore)' -- sh -c 'cp /sys/kernel/tracing/enabled_functions during; kill -KILL $PPID'");
    assert!(lab.out("cat during").contains("down_trylock"));
    lab.succeed("await '! grep -q down_trylock /sys/kernel/tracing/enabled_functions'");
}
