//! How long a person waits for the viewer, in headless Chromium.

use anyhow::Result;

use super::rig::{Rig, print_headings};
use super::workloads::{self, RECORDINGS, layered_program, samples};
use crate::process::root;
use crate::{apt, web};

/// Two thousand threads, two at a time, of which each runs the layers for a tenth of a second.
const THREADED_MAIN: &str = "#include <pthread.h>
void *run(void *seed) {
    for (struct timespec used = {0}; used.tv_nsec < 100000000; clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used))
        for (int n = 0; n < 999; n++) layer0[rand_r(seed) % 200]((long)rand_r(seed) << 33);
    return 0;
}
int main(void) {
    static pthread_t threads[2000];
    static unsigned seeds[2000][16];
    for (int n = 0; n < 2002; n++) {
        if (n >= 2) pthread_join(threads[n - 2], 0);
        if (n < 2000) *seeds[n] = n, pthread_create(&threads[n], 0, run, seeds[n]);
    }
}
";

const DEEP_SCRIPT: &str = "import sys
def descend(depth):
    sum(range(30000))
    if depth: descend(depth - 1)
sys.setrecursionlimit(9000)
descend(8000)
";

pub fn actions(rig: &Rig) -> Result<()> {
    apt::install("chromium")?;
    let modules = web::install()?.join("node_modules");
    workloads::prepare(rig)?;
    RECORDINGS[0].make(rig)?;
    std::fs::write(rig.folder.join("threads.c"), layered_program(THREADED_MAIN)?)?;
    std::fs::write(rig.folder.join("deep.py"), DEEP_SCRIPT)?;
    rig.shell(
        "make() { file=$1; shift; [ -e $file ] || oxperf record -q -o $file \"$@\" >/dev/null; }
         [ -e threads ] || gcc -O1 -g -fno-omit-frame-pointer -pthread threads.c -o threads
         make threads.data -m 64M -e cpu-clock -g -c 19000 ./threads
         make deep.data --call-graph auto -F 999 /usr/bin/python3 deep.py
         make waits.data -m 64M --wall --off-cpu-thresh 0 workload ping-pong 335000",
    )?;
    print_headings(&["Recording", "First picture", "Median action", "Slowest action", "Server's memory"]);
    let driver = root().join("crates/cli/tests/browser/bench.mjs");
    for (what, file) in [
        ("nearly all of distinct stacks", RECORDINGS[0].file),
        ("nearly all of waits", "waits.data"),
        ("nearly all of distinct stacks, in 2,000 threads", "threads.data"),
        ("Python up to 8,000 calls deep", "deep.data"),
    ] {
        let title = format!("{} samples, {what}", samples(rig, file)?);
        print!(
            "{}",
            rig.shell(&format!("NODE_PATH='{}' node '{}' '{title}' {file}", modules.display(), driver.display()))?
        );
    }
    Ok(())
}
