use super::*;
use crate::testing::{APP, Recording, mapping, seeded};
use oxperf_base::Address;
use proptest::prelude::*;

#[test]
fn a_child_has_its_parents_maps_unless_the_recorder_has_made_up_the_fork() {
    let mut recording = Recording::of_program("app");
    for (pid, flags) in [(APP + 1, 0), (APP + 2, misc::FORK_EXEC)] {
        let lineage = Lineage { pid: Pid(pid), tid: Tid(pid), parent_pid: Pid(APP), parent_tid: Tid(APP) };
        recording.note_by(APP, flags, pid.into(), Sideband::Fork(lineage));
        recording.note(pid.into(), Sideband::Mmap(mapping(pid, 0x1000, 0x1000, "/own")));
    }
    let tasks = read_tasks(&recording.analysis(1)).unwrap();
    let paths = |task: &RecordedTask| Vec::from_iter(task.maps.iter().map(|(_, map)| &*map.path)).join(" ");
    assert_eq!(Vec::from_iter(tasks.iter().map(paths)), ["/app", "/own /app", "/own"]);
}

proptest! {
    #![proptest_config(seeded(50))]

    #[test]
    fn every_copy_of_the_maps_keeps_the_last_at_each_start(
        starts in prop::collection::vec(prop_oneof![0..16u64, any::<u64>()], 0..40),
    ) {
        let (mut maps, mut expected) = (RecordedMaps::default(), BTreeMap::new());
        let mut copies = Vec::new();
        for (length, start) in (0..).zip(starts) {
            let (identity, path) = Default::default();
            maps.insert(Address(start), RecordedMap { length, protection: 0, flags: 0, offset: 0, identity, path });
            expected.insert(Address(start), length);
            copies.push((maps.clone(), expected.clone()));
        }
        for (maps, expected) in copies {
            prop_assert!(maps.iter().map(|(start, map)| (start, map.length)).eq(expected));
        }
    }
}
