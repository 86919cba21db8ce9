use super::*;
use crate::code::ModuleKind;
use crate::testing::{Recording, mapping};
use oxperf_base::FileOffset;
use oxperf_format::features::{BuildIdEntry, feature};
use oxperf_format::sideband::{FileIdentity, PROT_READ};

mod modules;
mod moved_text;
mod space;

/// A timeline that is told of records one by one.
struct Fixture {
    timeline: Timeline,
    metadata: Metadata,
}

fn lineage(pid: u32, tid: u32, parent: u32) -> Lineage {
    Lineage { pid: Pid(pid), tid: Tid(tid), parent_pid: Pid(parent), parent_tid: Tid(parent) }
}

impl Fixture {
    fn new() -> Self {
        Self::of(&Recording::empty())
    }

    fn of(recording: &Recording) -> Self {
        let sources = NameSources::new(&mut recording.reader(), recording.options(1).finder, false);
        Self { timeline: Timeline::new(Arc::new(sources)), metadata: recording.metadata.clone() }
    }

    fn apply_as(&mut self, misc: u16, sideband: Sideband) -> bool {
        self.timeline.apply(sideband, Record { kind: 0, misc, bytes: &[] }, Nanos::ZERO, &self.metadata)
    }

    fn apply(&mut self, sideband: Sideband) -> bool {
        self.apply_as(misc::USER, sideband)
    }

    fn name(&mut self, pid: u32, tid: u32, name: &str, is_exec: bool) {
        self.apply(Sideband::Comm { pid: Pid(pid), tid: Tid(tid), name: name.as_bytes(), is_exec });
    }

    fn task(&mut self, pid: u32, tid: u32) -> Task {
        self.timeline.task(Pid(pid), Tid(tid))
    }

    fn map(&mut self, mmap: Mmap) -> Mapping {
        self.apply(Sideband::Mmap(mmap));
        self.timeline.task(mmap.pid, mmap.tid).user.find(mmap.start).unwrap().clone()
    }

    fn map_kernel(&mut self, mmap: Mmap) -> Mapping {
        self.apply_as(misc::KERNEL, Sideband::Mmap(mmap));
        self.task(1, 1).kernel.find(mmap.start).unwrap().clone()
    }

    /// Lets so many other threads start and end.
    fn outlive(&mut self, count: usize) {
        for tid in (10_000..).take(count) {
            self.name(tid, tid, "brief", false);
            self.apply(Sideband::Exit(lineage(tid, tid, 1)));
        }
    }
}

fn name_at(space: &Space, address: u64) -> Option<&str> {
    space.find(Address(address)).map(|mapping| &*mapping.module.name)
}

#[test]
fn a_thread_without_a_name_goes_by_its_id() {
    let mut fixture = Fixture::new();
    let names = [0, 7, u32::MAX].map(|id| fixture.task(id, id).comm.to_string());
    assert_eq!(names, ["swapper", ":7", ":-1"]);
}

#[test]
fn a_task_stays_as_it_was_when_it_was_asked_for() {
    let mut fixture = Fixture::new();
    fixture.name(1, 1, "first", false);
    fixture.map(mapping(1, 0x1000, 0x1000, "/old"));
    let before = fixture.task(1, 1);
    fixture.name(1, 1, "sec\x1bond", false);
    fixture.map(mapping(1, 0x1000, 0x1000, "/new"));
    let after = fixture.task(1, 1);
    assert_eq!((&*before.comm, name_at(&before.user, 0x1000)), ("first", Some("old")));
    assert_eq!(name_at(&after.user, 0x1000), Some("new"));
    assert!(after.comm.starts_with("sec") && !after.comm.contains('\x1b'));
    assert!(after.comm_serial > before.comm_serial);
    assert_ne!(after.user.version, before.user.version);
}

#[test]
fn a_new_thread_shares_its_maps_and_a_new_process_has_a_copy() {
    let mut fixture = Fixture::new();
    fixture.name(1, 1, "parent", false);
    fixture.map(mapping(1, 0x1000, 0x1000, "/early"));
    fixture.apply(Sideband::Fork(lineage(1, 2, 1)));
    fixture.apply(Sideband::Fork(lineage(3, 3, 1)));
    fixture.map(mapping(1, 0x2000, 0x1000, "/late"));
    let (thread, child) = (fixture.task(1, 2), fixture.task(3, 3));
    assert_eq!([&*thread.comm, &*child.comm], ["parent"; 2]);
    assert_eq!([name_at(&thread.user, 0x1000), name_at(&thread.user, 0x2000)], [Some("early"), Some("late")]);
    assert_eq!([name_at(&child.user, 0x1000), name_at(&child.user, 0x2000)], [Some("early"), None]);
}

#[test]
fn the_forks_that_a_recorder_makes_up_pass_on_no_maps_and_take_none_away() {
    let mut fixture = Fixture::new();
    fixture.map(mapping(1, 0x1000, 0x1000, "/parent"));
    fixture.apply_as(misc::FORK_EXEC, Sideband::Fork(lineage(2, 2, 1)));
    assert_eq!(name_at(&fixture.task(2, 2).user, 0x1000), None);
    fixture.map(mapping(2, 0x1000, 0x1000, "/child"));
    for parent in [1, 2] {
        fixture.apply_as(misc::FORK_EXEC, Sideband::Fork(lineage(2, 3, parent)));
        assert_eq!(name_at(&fixture.task(2, 3).user, 0x1000), Some("child"));
    }
}

#[test]
fn an_id_that_is_used_again_keeps_nothing_of_its_last_thread() {
    let mut fixture = Fixture::new();
    fixture.name(1, 5, "old", false);
    fixture.map(mapping(1, 0x1000, 0x1000, "/old"));
    fixture.map(mapping(2, 0x1000, 0x1000, "/new"));
    fixture.apply(Sideband::Fork(lineage(2, 5, 2)));
    let task = fixture.task(2, 5);
    assert_eq!((&*task.comm, name_at(&task.user, 0x1000)), (":5", Some("new")));
    assert_eq!(name_at(&fixture.task(1, 1).user, 0x1000), Some("old"));
}

#[test]
fn a_thread_is_remembered_for_a_while_after_its_exit() {
    let mut fixture = Fixture::new();
    fixture.name(1, 1, "gone", false);
    fixture.map(mapping(1, 0x1000, 0x1000, "/app"));
    fixture.apply(Sideband::Exit(lineage(1, 1, 0)));
    fixture.outlive(EXITED_THREADS_KEPT - 1);
    assert_eq!(&*fixture.task(1, 1).comm, "gone");
    fixture.outlive(1);
    let task = fixture.task(1, 1);
    assert_eq!((&*task.comm, name_at(&task.user, 0x1000)), (":1", None));
}

#[test]
fn a_process_keeps_its_maps_while_any_thread_lives() {
    let mut fixture = Fixture::new();
    fixture.map(mapping(1, 0x1000, 0x1000, "/app"));
    fixture.apply(Sideband::Fork(lineage(1, 2, 1)));
    fixture.apply(Sideband::Exit(lineage(1, 1, 0)));
    fixture.outlive(EXITED_THREADS_KEPT);
    assert_eq!(name_at(&fixture.task(1, 2).user, 0x1000), Some("app"));
}

#[test]
fn the_exit_of_an_earlier_thread_does_not_end_one_with_its_id() {
    let mut fixture = Fixture::new();
    fixture.name(1, 1, "first", false);
    fixture.apply(Sideband::Exit(lineage(1, 1, 0)));
    fixture.name(1, 1, "second", false);
    fixture.outlive(EXITED_THREADS_KEPT);
    assert_eq!(&*fixture.task(1, 1).comm, "second");
}

#[test]
fn a_thread_that_was_seen_without_its_process_joins_it_later() {
    let mut fixture = Fixture::new();
    fixture.map(mapping(1, 0x1000, 0x1000, "/app"));
    fixture.name(u32::MAX, 2, "unattached", false);
    assert_eq!(&*fixture.task(u32::MAX, 2).comm, "unattached");
    assert_eq!(name_at(&fixture.task(1, 2).user, 0x1000), Some("app"));
    assert_eq!(name_at(&fixture.task(u32::MAX, 2).user, 0x1000), Some("app"));
}

#[test]
fn each_program_of_a_process_has_jit_code_of_its_own() {
    let mut fixture = Fixture::new();
    let first = fixture.map(mapping(1, 0x1000, 0x1000, "//anon")).module;
    assert_eq!((&first.kind, &*first.path), (&ModuleKind::Jit { pid: Pid(1) }, "/tmp/perf-1.map"));
    assert_eq!(first.wanted.path.to_str(), Some("/tmp/perf-1.map"));
    fixture.name(1, 1, "renamed", false);
    assert_eq!(fixture.map(mapping(1, 0x2000, 0x1000, "[heap]")).module.id, first.id);
    fixture.name(1, 1, "next", true);
    assert_ne!(fixture.map(mapping(1, 0x3000, 0x1000, "//anon")).module.id, first.id);
    assert!(fixture.task(1, 1).user.find(Address(0x1000)).is_some(), "the call of execve is still on the stack");
}

#[test]
fn only_a_jitdump_file_that_is_mapped_as_code_announces_a_compiler() {
    let has_compiler = |protection, path| {
        let mut fixture = Fixture::new();
        fixture.map(Mmap { protection, ..mapping(1, 0x1000, 0x1000, path) });
        fixture.timeline.processes[&Pid(1)].jit.is_some()
    };
    assert!(has_compiler(PROT_EXEC, "/tmp/jit-1.dump"));
    assert!(!has_compiler(PROT_READ, "/tmp/jit-1.dump"));
    assert!(!has_compiler(PROT_EXEC, "/tmp/jit-1.so"));
    assert!(!has_compiler(PROT_EXEC, "/jit-files/core.dump"));
    assert!(!has_compiler(PROT_READ, "//anon"));
}

#[test]
fn offsets_count_from_what_the_kind_of_mapping_says() {
    let mut fixture = Fixture::new();
    let mut offset = |path| {
        let mapped = fixture.map(Mmap { offset: FileOffset(0x300), ..mapping(1, 1 << 40, 0x1000, path) });
        mapped.offset_of(Address((1 << 40) + 5)).number()
    };
    assert_eq!([offset("//anon"), offset("/app"), offset("[vdso]")], [(1 << 40) + 5, 0x305, 5]);
}

#[test]
fn the_kernels_image_does_not_cover_the_modules_that_came_before_it() {
    let mut fixture = Fixture::new();
    fixture.map_kernel(mapping(0, 0x5000, 0x1000, "/lib/nf-nat.ko.xz"));
    fixture.map_kernel(mapping(0, 0x1000, 0x8000, "[kernel.kallsyms]_text"));
    fixture.apply_as(misc::GUEST_KERNEL, Sideband::Mmap(mapping(1, 0x9000, 0x1000, "[guest.kernel]")));
    let task = fixture.task(1, 1);
    let names = [0x4fff, 0x5000, 0x6000, 0x9000].map(|address| name_at(&task.kernel, address));
    assert_eq!(names, [Some(KERNEL_NAME), Some("[nf_nat]"), Some(KERNEL_NAME), None]);
    assert_eq!(task.user.mappings().count(), 0);
}

#[test]
fn a_kernel_that_hides_its_addresses_covers_them_all() {
    let image = Fixture::new().map_kernel(mapping(0, 0, 0, "[kernel.kallsyms]_text"));
    assert_eq!(image.end, Address(u64::MAX));
}

#[test]
fn the_kernels_own_functions_come_and_go() {
    let mut fixture = Fixture::new();
    let symbol = |removed| Sideband::Ksymbol { address: Address(0x100), length: 0x10, removed, name: b"bpf_prog" };
    fixture.apply(symbol(false));
    let kernel = fixture.task(1, 1).kernel;
    assert_eq!([name_at(&kernel, 0x10f), name_at(&kernel, 0x110)], [Some("bpf_prog"), None]);
    fixture.apply(symbol(true));
    assert_eq!(name_at(&fixture.task(1, 1).kernel, 0x100), None);
}

#[test]
fn it_says_whether_a_record_may_have_changed_a_task() {
    let mut fixture = Fixture::new();
    assert!(!fixture.apply(Sideband::Lost { id: 1, count: 1 }));
    assert!(fixture.apply(Sideband::Cgroup { id: 4, path: b"/web" }));
    assert_eq!(&*fixture.timeline.cgroups[&4], "/web");
}

#[test]
fn shared_memory_is_known_by_its_device_and_inode_and_counts_from_its_own_start() {
    const MAP_SHARED: u32 = 1;
    let mut fixture = Fixture::new();
    let identity = FileIdentity::Inode { major: 3, minor: 5, inode: 77, generation: 0 };
    let private = Mmap { identity, offset: FileOffset(0x1000), ..mapping(7, 0x9000, 0x1000, "/SYSV00000000") };
    assert!(fixture.map(private).shared.is_none());
    let shared = fixture.map(Mmap { flags: MAP_SHARED, ..private }).shared.unwrap();
    assert_eq!((shared.object, 0x9040_u64.wrapping_add(shared.bias)), ([3 << 32 | 5, 77], 0x1040));
}
