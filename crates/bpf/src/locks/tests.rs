//! Kernels that no guest has: built from a few types, symbols and words of memory.

use super::family::Hold;
use super::plan::AnswerPlan;
use super::waits::Route;
use super::*;
use crate::kernel::Kernel;
use crate::simulation::{Structure, Words, btf};
use oxperf_base::Address;

fn plan(kernel: &Kernel, name: &str, mode: Mode) -> Result<AnswerPlan, String> {
    AnswerPlan::new(Question { name: name.to_owned(), mode, is_about_waiting: false }, kernel)
        .map_err(|error| error.to_string())
}

const ZONES: [Structure; 4] = [
    ("zone", &[("lock", 8, "")]),
    ("zoneref", &[("zone", 0, "")]),
    ("zonelist", &[("_zonerefs", 0, "")]),
    ("pglist_data", &[("node_zonelists", 32, "")]),
];

#[test]
fn zones_are_found_with_one_node_and_with_gaps_among_many() {
    let words = || Words(&[(0x1020, 0x5000), (0x1030, 0x6000), (0x2018, 0x1000)]);
    for symbols in ["1000 D contig_page_data", "2000 D node_data"] {
        let lock = Lock::named("zone_lock", &Kernel::described(btf(&ZONES, ""), symbols, words())).unwrap();
        assert_eq!(lock.place, Place::Among(vec![Address(0x5008), Address(0x6008)]));
    }
    let error = Lock::named("zone_lock", &Kernel::described(btf(&ZONES, ""), "", words())).unwrap_err();
    assert!(error.to_string().contains("CONFIG_KALLSYMS_ALL"));
}

#[test]
fn run_queues_are_found_with_and_without_symbols() {
    let queue: Structure = ("rq", &[("__lock", 4, "")]);
    // With RANDSTRUCT a task's members are inside an anonymous structure.
    let types = [
        queue,
        ("task_struct", &[("", 8, "inner")]),
        ("inner", &[("se", 8, "se")]),
        ("se", &[("cfs_rq", 0, "")]),
        ("cfs_rq", &[("rq", 8, "")]),
    ];
    let by_pointers = Kernel::described(
        btf(&types, ""),
        "",
        Words(&[(0x110, 0x700), (0x210, 0x800), (0x708, 0x9000), (0x808, 0xa000)]),
    );
    let by_symbols = Kernel::described(
        btf(&[queue], ""),
        "1000 A runqueues\n40 D __per_cpu_offset",
        Words(&[(0x40, 0x8000), (0x48, 0x9000)]),
    );
    for kernel in [by_pointers, by_symbols] {
        assert_eq!(
            Lock::named("rq_lock", &kernel).unwrap().place,
            Place::Among(vec![Address(0x9004), Address(0xa004)])
        );
    }
}

#[test]
fn symbols_are_classified_by_more_than_their_names() {
    let symbols = "10 d dup_mmap_sem\n18 d __percpu_rwsem_rc_dup_mmap_sem\n20 b uts_sem\n30 d lock\n40 d \
        big_mutex\t[module]\n50 T mutex_lock\n\
                   0 d hidden_mutex\n100 D _sdata\n110 t lto_mutex\n200 D _edata";
    let kernel = Kernel::described(btf(&[], ""), symbols, Words(&[]));
    let families = |name| Lock::named(name, &kernel).map(|lock| lock.families).map_err(|error| error.to_string());
    assert_eq!(families("dup_mmap_sem").unwrap(), [Family::PercpuRwsem]);
    assert_eq!(families("uts_sem").unwrap(), [Family::Rwsem, Family::Semaphore]);
    assert_eq!(families("big_mutex").unwrap(), [Family::Mutex]);
    assert_eq!(families("lto_mutex").unwrap(), [Family::Mutex]);
    assert!(families("lock").unwrap().len() > 2);
    for (name, cause) in [
        ("mutex_lock", "a function"),
        ("hidden_mutex", "hides"),
        ("big_mutx", "`big_mutex`"),
        ("&dentry", "6.13"),
        ("0", "address 0"),
    ] {
        assert!(families(name).unwrap_err().contains(cause), "{name}");
    }
}

#[test]
fn the_method_follows_the_kernel() {
    let mutex = Hold { family: Family::Mutex, is_shared: false };
    let real_time = [
        ("mutex", &[("rtmutex", 0, "base")][..]),
        ("base", &[("owner", 24, "")]),
        ("spinlock", &[("lock", 0, "base")]),
        ("task_struct", &[("sighand", 0, "")]),
        ("sighand_struct", &[("siglock", 0, "")]),
    ];
    let kernel =
        Kernel::described(btf(&real_time, "mutex_lock_nested mutex_unlock _raw_spin_lock"), "10 d a_mutex", Words(&[]));
    let by_owner = plan(&kernel, "a_mutex", Mode::Either).unwrap();
    assert_eq!((by_owner.by_owner, by_owner.by_hooks), (Some(mutex), Vec::new()));
    assert_eq!(plan(&kernel, "mutex", Mode::Either).unwrap().by_hooks, [mutex]);
    let sleeping = Hold::exclusive(Family::RtSpinlock);
    assert_eq!(plan(&kernel, "siglock", Mode::Either).unwrap().by_owner, Some(sleeping));
    for (name, mode, cause) in [
        ("a_mutex", Mode::Shared, "no shared mode"),
        ("percpu-rwsem", Mode::Shared, "cannot be seen"),
        ("spinlock", Mode::Either, "inlined `_raw_spin_unlock`"),
        ("rwlock", Mode::Either, "inlined `rt_write_unlock`"),
        ("rcu", Mode::Shared, "CONFIG_PREEMPT_RCU"),
        ("rcu_read_lock", Mode::Exclusive, "only ever held for reading"),
    ] {
        assert!(plan(&kernel, name, mode).unwrap_err().contains(cause), "{name}");
    }
}

#[test]
fn with_preempt_rt_a_spinlock_is_either_kind() {
    let types = [("base", &[("owner", 24, "")][..]), ("spinlock", &[("lock", 0, "base")])];
    let functions = "rt_spin_lock rt_spin_unlock _raw_spin_lock _raw_spin_unlock _raw_spin_unlock_irq \
        _raw_spin_unlock_irqrestore _raw_spin_unlock_bh";
    let kernel = Kernel::described(btf(&types, functions), "", Words(&[]));
    let both = [Family::Spinlock, Family::RtSpinlock].map(Hold::exclusive);
    assert_eq!(plan(&kernel, "spinlock", Mode::Either).unwrap().by_hooks, both);
}

#[test]
fn a_lock_of_unknown_type_is_never_silently_unheld() {
    let types = [("mutex", &[("wait_list", 16, "")][..]), ("rw_semaphore", &[("wait_list", 24, "")])];
    // The second lock has an empty list of waiters where a mutex has.
    let memory = Words(&[(0x2010, 0x2010), (0x2018, 0x2010)]);
    let functions = "mutex_lock mutex_unlock _raw_spin_lock _raw_write_lock";
    let kernel = Kernel::described(btf(&types, functions), "1000 d first_lock\n2000 d second_lock", memory);
    let refusal = plan(&kernel, "first_lock", Mode::Either).unwrap_err();
    assert!(
        refusal.contains("is not known, and an rwlock cannot be followed") && refusal.contains("`_raw_read_unlock`"),
        "{refusal}"
    );
    let doubted = plan(&kernel, "second_lock", Mode::Either).unwrap();
    assert_eq!(doubted.by_hooks, [Hold::exclusive(Family::Mutex)]);
    assert_eq!(doubted.by_takers, [Family::Spinlock, Family::Rwlock].map(Hold::exclusive));
    assert!(doubted.caveats[0].contains("cannot follow it as rwlock:R"), "{:?}", doubted.caveats);
}

#[test]
fn a_wait_is_seen_from_as_early_as_the_kernel_allows() {
    let routes = |types: &[Structure], functions| {
        let question = Question { name: "rwsem".to_owned(), mode: Mode::Either, is_about_waiting: true };
        let plan = AnswerPlan::new(question, &Kernel::described(btf(types, functions), "", Words(&[])));
        plan.map(|plan| (plan.waits.iter().map(|wait| wait.route).collect::<Vec<_>>(), plan.caveats.len()))
    };
    let tracepoints = [("trace_event_raw_contention_begin", &[][..])];
    let slow_paths = "rwsem_down_read_slowpath rwsem_down_write_slowpath";
    assert_eq!(routes(&tracepoints, slow_paths).unwrap(), (vec![Route::SlowPaths, Route::Tracepoints], 0));
    assert_eq!(routes(&tracepoints, "").unwrap(), (vec![Route::LateTracepoints, Route::Tracepoints], 1));
    assert_eq!(routes(&[], slow_paths).unwrap(), (vec![Route::SlowPaths; 2], 0));
    assert!(routes(&[], "").unwrap_err().to_string().contains("neither `lock:contention_begin` nor"));
}
