use super::*;
use oxperf_base::{Nanos, Tid};
use oxperf_symbols::kernel::Kallsyms;

const SPIN: u64 = 1;
const WRITE: u64 = 4;

/// Each is 0x100 bytes long.
const SYMBOLS: [&str; 15] = [
    "_stext",
    "perf_trace_contention_begin",
    "custom_lock",
    "vfs_read",
    "vfs_write",
    "do_syscall",
    "kthread",
    "__sched_text_start",
    "mutex_lock",
    "__sched_text_end",
    "__lock_text_start",
    "raw_spin_lock",
    "__lock_text_end",
    "_etext",
    "bpf_prog_ours",
];
const BASE: u64 = 0xffff_ffff_8100_0000;

fn names() -> KernelNames {
    let lines = (BASE..).step_by(0x100).zip(SYMBOLS).map(|(address, name)| format!("{address:x} T {name}\n"));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, lines.collect::<String>()).unwrap();
    KernelNames::Running(Kallsyms::open(file.path()).unwrap())
}

/// With a stack such as `mutex_lock vfs_read`, the innermost first.
fn wait(stack: &str) -> Wait {
    let address = |name| Address(BASE + 0x100 * SYMBOLS.iter().position(|known| *known == name).unwrap() as u64 + 0x10);
    Wait { stack: stack.split_whitespace().map(address).collect(), ..Wait::default() }
}

fn by(by: By) -> Query {
    Query {
        by,
        flags: Vec::new(),
        locks: Vec::new(),
        callers: Vec::new(),
        skipped_frames: 0,
        lock_functions: Vec::new(),
        distinct_frames: 0,
    }
}

/// The waits take 1, 2, 4 and so on, so that a row's total tells which of them it has.
fn rows(waits: &[Wait], query: &Query) -> Vec<LockRow> {
    let timed = |(index, wait): (usize, &Wait)| {
        let mut durations = Durations::default();
        durations.add(Nanos(1 << index));
        (wait.clone(), durations)
    };
    summarize(waits.iter().enumerate().map(timed).collect(), &names(), query)
}

fn totals(waits: &[Wait], query: &Query) -> Vec<String> {
    rows(waits, query).iter().map(|row| format!("{}: {}", row.name, row.durations.total.0)).collect()
}

fn caller(stack: &str, query: &Query) -> String {
    rows(&[wait(stack)], query).remove(0).name
}

#[test]
fn the_caller_is_the_first_function_outside_the_locks_own_code() {
    for inner in ["", "mutex_lock", "raw_spin_lock", "bpf_prog_ours perf_trace_contention_begin mutex_lock"] {
        assert_eq!(caller(&format!("{inner} vfs_read do_syscall"), &by(By::Caller)), "vfs_read+0x10", "{inner}");
    }
    assert_eq!(caller("raw_spin_lock mutex_lock", &by(By::Caller)), "Unknown");
}

#[test]
fn a_query_can_skip_more_frames_by_number_or_by_name() {
    let stack = "custom_lock vfs_read do_syscall";
    assert_eq!(caller(stack, &by(By::Caller)), "custom_lock+0x10");
    assert_eq!(caller(stack, &Query { lock_functions: vec!["custom_lock"], ..by(By::Caller) }), "vfs_read+0x10");
    assert_eq!(caller(stack, &Query { skipped_frames: 2, ..by(By::Caller) }), "do_syscall+0x10");
    assert_eq!(caller(stack, &Query { skipped_frames: 9, ..by(By::Caller) }), "Unknown");
}

#[test]
fn a_rows_stack_has_every_frame_from_the_caller_outwards() {
    let mut wait = wait("mutex_lock vfs_read raw_spin_lock");
    wait.stack.push(Address(8));
    let stack = rows(&[wait], &by(By::Caller)).remove(0).stack;
    let expected = [(BASE + 0x310, "vfs_read+0x10"), (BASE + 0xb10, "raw_spin_lock+0x10"), (8, "[unknown]")];
    assert_eq!(stack, expected.map(|(address, name)| (Address(address), name.to_owned())));
}

#[test]
fn a_caller_has_a_row_for_each_kind_of_lock_and_a_mutex_is_one_kind() {
    let waits = [READ, WRITE, MUTEX, MUTEX | SPIN].map(|flags| Wait { flags, ..wait("vfs_read") });
    assert_eq!(totals(&waits, &by(By::Caller)), ["vfs_read+0x10: 1", "vfs_read+0x10: 2", "vfs_read+0x10: 12"]);
}

#[test]
fn stacks_are_told_apart_only_as_deep_as_the_query_says() {
    let waits = ["mutex_lock vfs_read do_syscall", "vfs_read do_syscall kthread", "vfs_read kthread"].map(wait);
    let at_depth = |distinct_frames| totals(&waits, &Query { distinct_frames, ..by(By::Caller) });
    assert_eq!(at_depth(1), ["vfs_read+0x10: 7"]);
    assert_eq!(at_depth(2), ["vfs_read+0x10: 3", "vfs_read+0x10: 4"]);
}

#[test]
fn a_thread_is_one_row_whatever_it_is_called() {
    let threads = [Some((1, "sh")), Some((1, "make")), Some((2, "sh")), None];
    let waits = threads.map(|thread| Wait { thread: thread.map(|(tid, name)| (Tid(tid), name.into())), ..wait("") });
    assert_eq!(totals(&waits, &by(By::Thread)), ["Unknown: 8", "sh: 3", "sh: 4"]);
    assert_eq!(
        rows(&waits, &by(By::Thread)).iter().map(|row| row.number).collect::<Vec<_>>(),
        [None, Some(1), Some(2)]
    );
}

fn waits_for_three_locks() -> [Wait; 4] {
    let wait = |lock, name: Option<&str>, flags, stack| Wait {
        lock: Address(lock),
        lock_name: name.map(str::to_owned),
        flags,
        ..wait(stack)
    };
    [
        wait(0xa0, Some("mmap_lock"), READ, "vfs_read do_syscall"),
        wait(0xa0, Some("mmap_lock"), WRITE, "vfs_write do_syscall"),
        wait(0xb0, Some("rq_lock"), SPIN, "raw_spin_lock kthread"),
        wait(0xc0, None, READ, "vfs_read kthread"),
    ]
}

#[test]
fn a_lock_is_one_row_in_both_modes_and_keeps_a_name_that_only_some_waits_know() {
    let mut waits = waits_for_three_locks();
    waits[1].lock_name = None;
    assert_eq!(totals(&waits, &by(By::Lock)), ["mmap_lock: 3", "rq_lock: 4", ": 8"]);
}

#[test]
fn a_cgroups_row_has_the_buckets_of_all_its_waits() {
    let waits = [("/b", 3, "vfs_read"), ("/a", 3, "vfs_read"), ("/b", 5, "kthread"), ("/b", 3, "kthread")].map(
        |(path, bucket, stack)| {
            (
                Wait { cgroup: Some(path.to_owned()), bucket, ..wait(stack) },
                Durations { count: 2, ..Durations::default() },
            )
        },
    );
    let rows = summarize(waits.to_vec(), &names(), &by(By::Cgroup));
    let lines: Vec<_> = rows.iter().map(|row| format!("{} {:?}", row.name, row.histogram)).collect();
    assert_eq!(lines, ["/a {3: 2}", "/b {3: 4, 5: 2}"]);
}

#[test]
fn a_wait_must_match_some_entry_of_every_list() {
    let total = |query| rows(&waits_for_three_locks(), &query).iter().map(|row| row.durations.total.0).sum::<u64>();
    let lock = |name: &str, is_shared| ChosenLock { name: name.to_owned(), is_shared };
    assert_eq!(total(Query { flags: vec![WRITE, SPIN], ..by(By::Lock) }), 2 + 4);
    assert_eq!(total(Query { locks: vec![lock("mmap_lock", None), lock("0xc0", None)], ..by(By::Lock) }), 1 + 2 + 8);
    assert_eq!(total(Query { locks: vec![lock("mmap_lock", Some(true))], ..by(By::Lock) }), 1);
    assert_eq!(total(Query { locks: vec![lock("a0", Some(false))], ..by(By::Lock) }), 2);
    assert_eq!(total(Query { callers: vec!["spin".to_owned(), "write".to_owned()], ..by(By::Lock) }), 2 + 4);
    assert_eq!(total(Query { flags: vec![READ], callers: vec!["kthread".to_owned()], ..by(By::Lock) }), 8);
}

#[test]
fn a_rows_flags_and_stack_do_not_depend_on_the_order_of_the_waits() {
    let mut waits = waits_for_three_locks();
    for _ in 0..2 {
        let row = rows(&waits, &by(By::Lock)).remove(0);
        assert_eq!((row.flags, &*row.stack[0].1), (READ, "vfs_read+0x10"));
        waits.reverse();
    }
}
