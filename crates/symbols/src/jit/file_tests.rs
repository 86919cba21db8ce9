use super::{AnonymousCode, Author, JitFile, JitFormat, LiveProcess, ProcessKey, Refusal, Stored};
use oxperf_base::{Address, Nanos, Pid};
use std::fs::File;
use std::os::unix::fs::{FileExt, symlink};
use std::path::Path;
use std::time::{Duration, SystemTime};

const HOUR: Duration = Duration::from_secs(3600);

fn open(path: &Path, format: JitFormat) -> JitFile {
    JitFile::open(path, format).unwrap().unwrap()
}

#[test]
fn only_a_regular_file_with_one_name_is_used() {
    let folder = tempfile::tempdir().unwrap();
    let [file, link, fifo, second] = ["file", "link", "fifo", "second"].map(|name| folder.path().join(name));
    std::fs::write(&file, "").unwrap();
    symlink(&file, &link).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, rustix::fs::Mode::RWXU).unwrap();
    let outcome = |path: &Path| JitFile::open(path, JitFormat::Map).map(|file| file.is_some());
    assert_eq!(
        [&file, &second, &link, &fifo].map(|path| outcome(path)),
        [Ok(true), Ok(false), Err(Refusal::Link), Err(Refusal::Irregular)]
    );

    let author = Author::unseen(SystemTime::UNIX_EPOCH, None);
    assert_eq!(open(&file, JitFormat::Map).judge(&author), Ok(()));
    std::fs::hard_link(&file, &second).unwrap();
    assert_eq!(open(&file, JitFormat::Map).judge(&author), Err(Refusal::Link));
}

#[test]
fn a_file_must_be_the_processs_or_ours_or_roots() {
    let born = SystemTime::now();
    let judged = |unwatched_since, owner| {
        Author { users: vec![32, 33], unwatched_since, started: born, ended: None }.judge_owner(owner, born, 1000)
    };
    assert_eq!([33, 1000, 0].map(|owner| judged(None, owner)), [Ok(()), Ok(()), Ok(())]);
    assert_eq!(judged(None, 34), Err(Refusal::OtherUser(34)));
    assert_eq!(judged(Some(born + HOUR), 34), Err(Refusal::OtherUser(34)), "it was seen after the file was made");
    assert_eq!(judged(Some(born - HOUR), 34), Err(Refusal::UnknownUser(34)));
    assert_eq!(Author::unseen(born, None).judge_owner(34, born, 1000), Err(Refusal::UnknownUser(34)));
}

#[test]
fn a_map_names_anonymous_code_only_if_a_function_starts_in_it() {
    let mut code = AnonymousCode::default();
    for (start, end) in [(0x2000, 0x3000), (0x1000, 0x5000), (0x3000, 0x4000), (0x8000, 0x9000)] {
        code.add(Address(start)..Address(end));
    }
    let is_named = |start: u64| code.is_named_by_map(&format!("0 ffffffff all\n{start:x} 1 one\n"));
    assert_eq!([0x1000, 0x3800, 0x4fff, 0x8000].map(is_named), [true; 4]);
    assert_eq!([0xfff, 0x5000, 0x9000].map(is_named), [false; 3]);
}

#[test]
fn a_file_must_be_from_the_life_of_its_process() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let started = SystemTime::UNIX_EPOCH + Duration::new(1_700_000_000, 500_000_000);
    let author = Author::unseen(started, Some(started + HOUR));
    let written = |time| {
        file.as_file().set_modified(time).unwrap();
        open(file.path(), JitFormat::Map).judge(&author)
    };
    let milliseconds = Duration::from_millis;
    assert_eq!(written(started - milliseconds(10)), Ok(()), "times are rounded to ticks");
    assert_eq!(written(started - milliseconds(500)), Ok(()), "or to whole seconds");
    assert_eq!(written(started - milliseconds(200)), Err(Refusal::Earlier(milliseconds(200))));
    assert_eq!(written(started + HOUR), Ok(()));
    assert_eq!(written(started + 2 * HOUR), Err(Refusal::Later(HOUR)));
    assert!(Refusal::Earlier(72 * HOUR).to_string().contains("written 3 days before the process started"));
}

#[test]
fn holes_take_no_room_and_only_a_map_goes_on_after_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sparse");
    let file = File::create(&path).unwrap();
    file.write_all_at(b"1 1 a\n", 0).unwrap();
    file.write_all_at(b"2 1 b\n", 1 << 30).unwrap();
    file.set_len(2 << 30).unwrap();
    // Some file systems take a huge page for each byte that is written.
    let room = 8 << 20;
    assert_eq!(open(&path, JitFormat::Map).read_within(room).unwrap().unwrap(), b"1 1 a\n2 1 b\n");
    let dump = open(&path, JitFormat::Dump).read_within(room).unwrap().unwrap();
    assert!(dump.strip_prefix(b"1 1 a\n").unwrap().iter().all(|byte| *byte == 0));
    assert_eq!(open(&path, JitFormat::Map).read_within(11), Ok(None));
}

#[test]
fn a_live_process_has_its_users_and_its_start_and_a_thread_is_no_process() {
    let before = SystemTime::now();
    let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
    let process = LiveProcess::observe(Path::new("/proc"), Pid(child.id())).unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(process.users, [rustix::process::geteuid().as_raw(); 4]);
    assert_eq!(process.map_name, format!("perf-{}.map", child.id()));
    assert!((before - Duration::from_secs(1)..SystemTime::now()).contains(&process.started()));

    let observe_thread = || LiveProcess::observe(Path::new("/proc"), Pid(rustix::thread::gettid().as_raw_pid() as u32));
    assert!(std::thread::spawn(observe_thread).join().unwrap().is_none());
}

#[test]
fn each_process_with_one_id_has_a_key_of_its_own() {
    let key = |pid, after| ProcessKey { pid: Pid(pid), after: Nanos(after) };
    let map = Stored::Copy(JitFormat::Map);
    let keys =
        [key(7, 0).encode(map), key(7, 10).encode(Stored::Refusal), key(7, 20).encode(map), key(77, 5).encode(map)];
    assert_eq!(keys[..3], [&b"7.map"[..], b"7@10.refused", b"7@20.map"]);
    let found =
        |started| ProcessKey::find(Pid(7), Nanos(started), &keys.iter().map(|key| (key.clone(), Vec::new())).collect());
    assert_eq!([0, 9, 15, 25].map(found), [key(7, 0), key(7, 0), key(7, 10), key(7, 20)]);
}
