//! Why allocations are missing from a recording of a heap, and what shows them instead.

use super::MOST_LISTED;
use crate::heap::HeapFacts;
use oxperf_base::{ByteSize, Diagnostic};
use oxperf_format::heap::{Blindness, SamplingInterval};
use std::collections::BTreeSet;

const BY_FAULTS: &str = "`oxperf profile -e page-faults` shows what touches new memory, in any program";
const BY_PROBES: &str = "with privilege, `oxperf profile -e uprobe:PROGRAM:malloc` shows who calls an allocator's function, if it has its symbols";
const BY_GO_PROBES: &str = "with privilege, `oxperf profile -e uprobe:PROGRAM:runtime.mallocgc` shows who allocates; Go's `runtime/pprof` has sizes too";

/// What is said of one program, and the cures.
fn explain(blindness: Blindness) -> (&'static str, &'static [&'static str]) {
    match blindness {
        Blindness::Static => (
            "it is linked statically, so no library can be loaded into it",
            &["link it dynamically", BY_PROBES, BY_FAULTS],
        ),
        Blindness::Go => ("it is written in Go, whose runtime has a heap of its own", &[BY_GO_PROBES, BY_FAULTS]),
        Blindness::OwnAllocator => (
            "it has an allocator built in or loaded before oxperf's library, of which only the calls of `mmap` are seen",
            &["build it with the system's allocator, or with one that is a shared library", BY_PROBES, BY_FAULTS],
        ),
        Blindness::Privileged => (
            "it is setuid or setgid or has capabilities, so the loader ignores `LD_PRELOAD` and the kernel ends all events",
            &["record a copy of it without those, as a user who does not need them"],
        ),
        Blindness::OtherArchitecture => (
            "it is for another architecture than oxperf, as a 32-bit program is",
            &["build it for oxperf's", BY_PROBES, BY_FAULTS],
        ),
        Blindness::NotLoaded => (
            "it did not load oxperf's library",
            &[
                "whatever starts it must pass on LD_PRELOAD and OXPERF_HEAP, and let it read that file; or record it directly",
            ],
        ),
        Blindness::NotConnected => (
            "it loaded oxperf's library, which did not reach the recorder",
            &[
                "it needs OXPERF_HEAP, and the recorder's namespaces of pids, network and time; for a sandbox, run oxperf inside",
            ],
        ),
        Blindness::Stalled => (
            "the recorder took no allocations for 10 seconds, so the programs went on without it",
            &["record again, to a file or a reader that keeps up, and do not stop the recorder"],
        ),
        Blindness::Overwritten => (
            "the memory that the programs share with the recorder was overwritten",
            &["a program may write through a wild pointer, which AddressSanitizer or Valgrind would find"],
        ),
    }
}

/// The warning about the `programs` that are not seen for one reason.
pub fn heap_warning(blindness: Blindness, programs: &BTreeSet<String>) -> Diagnostic {
    let (why, cures) = explain(blindness);
    let listed = programs.iter().take(MOST_LISTED).map(String::as_str).collect::<Vec<_>>().join(", ");
    let cause = match programs.len() {
        _ if listed.is_empty() => format!("the recording of the heap ends early: {why}"),
        1 => format!("allocations of {listed} cannot be seen: {why}"),
        ..=MOST_LISTED => format!("allocations of {listed} cannot be seen. Of each: {why}"),
        count => format!("allocations of {listed} and {} more cannot be seen. Of each: {why}", count - MOST_LISTED),
    };
    Diagnostic { cause, cures: cures.iter().map(|cure| (*cure).to_owned()).collect() }
}

/// One for each reason.
pub fn heap_warnings(facts: &HeapFacts) -> Vec<Diagnostic> {
    facts.unseen.iter().map(|(blindness, programs)| heap_warning(*blindness, programs)).collect()
}

/// For a recording without a sample, which must not pass for that of a program without a leak.
pub fn why_no_allocations(recording: &str, facts: &HeapFacts, interval: SamplingInterval) -> Diagnostic {
    let mut why = if !facts.unseen.is_empty() {
        Diagnostic::without_help("the heap of a program could not be seen")
    } else if interval.is_exact() && facts.outliving > 0 {
        Diagnostic::without_help("it ended before any of its processes had allocated, while some still ran")
    } else if interval.is_exact() {
        Diagnostic::new("nothing called `malloc`, a relative of it or `mmap`", BY_FAULTS)
    } else {
        Diagnostic::new(
            format!("with one for every {} on average, none fell on an allocation", ByteSize(interval.0)),
            "for a program that allocates so little, `--heap=1` records all of it",
        )
    };
    why.cause = format!("{recording} has no samples, which says nothing about leaks: {}", why.cause);
    why
}
