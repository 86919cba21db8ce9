//! The library keeps to the same rules as the commands.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use oxperf::{Recording, RecordingSummary, Sampling};

const PAGES: u64 = 2000;

/// Says that it is ready, waits for its input to end, and takes a page fault on each of `PAGES` pages.
const PROGRAM: &str = r"
    #include <sys/mman.h>
    #include <unistd.h>
    int main(void) {
        char byte = '\n';
        volatile char *memory = mmap(0, PAGES * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise((void *)memory, PAGES * 4096, MADV_NOHUGEPAGE);
        if (write(1, &byte, 1) != 1 || read(0, &byte, 1) != 0) return 1;
        for (long page = 0; page < PAGES; page++) memory[page * 4096] = 1;
        return 0;
    }";

/// A test's environment is shared with the other tests, so its steps run in a copy of this process, which has this set.
const STEP: &str = "OXPERF_TEST_STEP";

/// A folder with `program`, stripped of all that names or unwinds it, and `program.debug`, which has it all.
fn folder_with_program() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("program.c"), PROGRAM).unwrap();
    let built = Command::new("gcc")
        .args(["-O2", "-g", "-fno-asynchronous-unwind-tables", "-Wl,--build-id", &format!("-DPAGES={PAGES}")])
        .args(["program.c", "-o", "program.debug"])
        .current_dir(folder.path())
        .status();
    assert!(built.unwrap().success());
    let stripped = Command::new("strip").args(["program.debug", "-o", "program"]).current_dir(folder.path()).status();
    assert!(stripped.unwrap().success());
    folder
}

fn record_program() -> RecordingSummary {
    let mut child = Command::new("./program").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let recorder = Sampling::new("page-faults:u").period(1).start(child.id(), "perf.data").unwrap();
    // Waiting closes its input.
    assert!(child.wait().unwrap().success());
    recorder.finish_with_summary().unwrap()
}

/// Does what [`STEP`] says, if this process is such a copy.
fn did_step() -> bool {
    match std::env::var(STEP).as_deref() {
        Ok("record") => {
            let summary = record_program();
            // Leaving takes a few faults too.
            assert!((PAGES..PAGES + 30).contains(&(summary.samples() + summary.lost())), "{summary:?}");
            assert_eq!(summary.warnings().iter().any(|warning| warning.contains("were lost")), summary.lost() > 0);
        }
        Ok("read") => {
            let is_main = |frame: &oxperf::Frame| frame.function() == Some("main");
            let samples = Recording::open("perf.data").unwrap().map(Result::unwrap);
            assert!(samples.filter(|sample| sample.stack().iter().any(is_main)).count() > 0);
        }
        _ => return false,
    }
    true
}

/// Runs a step of the current test in `folder`, which is also its home.
fn run_step(step: &str, folder: &Path, environment: &[(&str, &str)]) {
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .current_dir(folder)
        .env_clear()
        .env("HOME", folder)
        .env(STEP, step)
        .envs(environment.iter().copied())
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("1 passed"), "{printed}");
}

/// Starts a server that answers every request with this file. Gives its URL, and the number of requests so far.
fn debuginfod_with(file: &Path) -> (String, Arc<AtomicUsize>) {
    let contents = std::fs::read(file).unwrap();
    let header = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", contents.len());
    let response = [header.as_bytes(), &contents].concat();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&requests);
    std::thread::spawn(move || {
        for client in listener.incoming() {
            let mut client = client.unwrap();
            counted.fetch_add(1, Ordering::SeqCst);
            BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
            client.write_all(&response).unwrap();
        }
    });
    (url, requests)
}

#[test]
fn the_reader_asks_debuginfod_but_the_recorder_never_does() {
    if did_step() {
        return;
    }
    let folder = folder_with_program();
    let (url, requests) = debuginfod_with(&folder.path().join("program.debug"));
    run_step("record", folder.path(), &[("DEBUGINFOD_URLS", &url)]);
    assert_eq!(requests.load(Ordering::SeqCst), 0);
    run_step("read", folder.path(), &[("DEBUGINFOD_URLS", &url)]);
    assert!(requests.load(Ordering::SeqCst) > 0);
}

#[test]
fn what_is_fetched_stays_within_the_caches_limit() {
    if did_step() {
        return;
    }
    for (limit, is_kept) in [("1G", true), ("1K", false)] {
        let folder = folder_with_program();
        let (url, _) = debuginfod_with(&folder.path().join("program.debug"));
        let environment = [("DEBUGINFOD_URLS", url.as_str()), ("OXPERF_CACHE_LIMIT", limit)];
        run_step("record", folder.path(), &environment);
        run_step("read", folder.path(), &environment);
        let program = folder.path().canonicalize().unwrap().join("program");
        let copies = folder.path().join(".cache/oxperf").join(program.strip_prefix("/").unwrap());
        assert_eq!(copies.exists(), is_kept, "{limit}");
    }
}
