use super::*;
use crate::testing::Recording;
use oxperf_base::Address;
use oxperf_symbols::Finder;
use oxperf_symbols::jit::boot_time;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use tempfile::NamedTempFile;

/// Above the kernel's highest id.
const GONE: Pid = Pid(5_000_000);
const HOUR: Duration = Duration::from_secs(3600);
const MINUTE: Duration = Duration::from_secs(60);

/// A process of a recording of this boot, which started an hour into it and was recorded for an hour.
struct Case {
    pid: Pid,
    history: JitHistory,
    sources: NameSources,
    start: SystemTime,
}

impl Case {
    fn new() -> Self {
        let mut sources = NameSources::new(&mut Recording::empty().reader(), Arc::default(), false);
        let start = boot_time() + HOUR;
        sources.recorded_by = Some(start + HOUR);
        let history = JitHistory::default();
        history.note_start(HOUR.into());
        Self { pid: GONE, history, sources, start }
    }

    /// The name that its code gets with a map of that date, or else why it gets none.
    fn with_map_from(&self, time: SystemTime) -> String {
        let map = NamedTempFile::new().unwrap();
        std::fs::write(&map, "1000 10 from_disk\n").unwrap();
        map.as_file().set_modified(time).unwrap();
        match load(self.pid, &self.history, map.path(), &self.sources) {
            Ok(LoadedCode { code, .. }) => code.functions[0].name.to_string(),
            Err(missing) => missing.to_string(),
        }
    }

    fn store(&mut self, key: &str, value: &str) {
        self.sources.jit_files.insert(key.replace("PID", &self.pid.to_string()).into(), value.into());
    }
}

#[test]
fn the_map_of_a_process_that_is_gone_must_be_from_between_its_start_and_the_recordings_end() {
    let mut case = Case::new();
    assert!(case.with_map_from(case.start - MINUTE).contains("before the process started"));
    assert_eq!(case.with_map_from(case.start), "from_disk");
    assert_eq!(case.with_map_from(case.start + HOUR), "from_disk");
    assert!(case.with_map_from(case.start + HOUR + MINUTE).contains("after the process was last seen"));

    case.sources.finder = Arc::new(Finder { symfs: Some("/".into()), ..Finder::default() });
    assert_eq!([case.start - HOUR, case.start + 2 * HOUR].map(|time| case.with_map_from(time)), ["from_disk"; 2]);
}

#[test]
fn another_machines_boot_is_not_ours() {
    let mut case = Case::new();
    case.sources.is_this_host = false;
    assert_eq!(case.with_map_from(case.start - 24 * HOUR), "from_disk");
    assert!(case.with_map_from(case.start - 2 * 365 * 24 * HOUR).contains("before the process started"));
}

#[test]
fn a_later_map_must_name_code_that_the_process_had_when_it_was_attached_to() {
    for (start, mapped_at, is_used) in [(0x1000, 0, true), (0x2000, 0, false), (0x1000, 1, false)] {
        let case = Case::new();
        case.history.note_code(Address(start)..Address(start + 0x1000), Nanos(mapped_at));
        assert_eq!(case.with_map_from(case.start + 2 * HOUR) == "from_disk", is_used);
    }
}

#[test]
fn a_process_that_lives_may_write_its_map_later_unless_it_only_has_the_id() {
    let mut case = Case { pid: Pid::current(), ..Case::new() };
    let now = SystemTime::now();
    case.sources.recorded_by = Some(now);
    assert_eq!(case.with_map_from(now + HOUR), "from_disk");
    assert!(case.with_map_from(now - 24 * HOUR).contains("before the process started"));
    case.sources.recorded_by = Some(now - 24 * HOUR);
    assert!(case.with_map_from(now).contains("after the process was last seen"));
}

#[test]
fn what_the_recorder_has_stored_or_refused_for_that_process_comes_first() {
    let mut case = Case::new();
    case.store("PID.map", "1000 10 stored\n");
    assert_eq!(case.with_map_from(case.start), "stored");
    case.store("PID@5.refused", "");
    assert_eq!(case.with_map_from(case.start), "from_disk");
    case.store("PID@5.refused", "it is\x1b stale");
    assert_eq!(case.with_map_from(case.start), printable("it is\x1b stale"));
}
