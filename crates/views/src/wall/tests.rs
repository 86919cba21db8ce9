use super::*;
use crate::testing::{assert_lines, printed};
use oxperf_analysis::sums::ProfileRequest;
use oxperf_analysis::{Analysis, Options};
use oxperf_base::{Address, FileOffset, Pid, Tid};
use oxperf_format::attr::{Attr, SampleType, pmu_type, software};
use oxperf_format::bytes::Put;
use oxperf_format::features::feature;
use oxperf_format::metadata::{Event, Metadata};
use oxperf_format::read::Reader;
use oxperf_format::record::{self, kind, misc};
use oxperf_format::sample::{Origin, context};
use oxperf_format::sideband::{FileIdentity, MAP_PRIVATE, Mmap, PROT_EXEC, Sideband};
use oxperf_format::waits::{BLOCKED_EVENT, PREEMPTED_EVENT};
use std::sync::Arc;

const PID: u32 = 1;
/// By id, from 1.
const THREADS: [&str; 6] = ["main", "napper", "busy", "pool", "pool", "gc"];
/// The program is JIT code, whose names a recording can hold itself.
#[rustfmt::skip]
const FUNCTIONS: [&str; 9] = [
    "main", "nap", "spin", "serve", "java.lang.Thread.run", "java.lang.Thread.sleep", "java.lang.Thread.join",
    "java.lang.Object.wait", "java.lang.String.hashCode",
];

const RUNNING: u64 = 1;
const BLOCKED: u64 = 2;
const PREEMPTED: u64 = 3;

/// A thread, an event, milliseconds, and a stack from its root, in which each name may lack its class.
type Sample = (u32, u64, u64, &'static str);

fn address(name: &str) -> u64 {
    0x1010 + 0x100 * FUNCTIONS.iter().position(|known| known.ends_with(name)).unwrap() as u64
}

fn metadata() -> Metadata {
    let mut metadata = Metadata::default();
    for (id, name) in [(RUNNING, "cpu-clock"), (BLOCKED, BLOCKED_EVENT), (PREEMPTED, PREEMPTED_EVENT)] {
        let config = if id == RUNNING { software::CPU_CLOCK } else { software::CONTEXT_SWITCHES };
        let mut attr = Attr::new(pmu_type::SOFTWARE, config);
        attr.sample_type = SampleType::IDENTIFIER | SampleType::IP | SampleType::TID | SampleType::PERIOD;
        attr.sample_type |= SampleType::CALLCHAIN;
        metadata.add_event(Event { name: name.to_owned(), attr, ids: vec![id] });
    }
    let map = FUNCTIONS.map(|name| format!("{:x} 100 {name}\n", address(name) - 0x10)).concat();
    metadata.features.set_pairs(feature::JIT_FILES, &vec![(format!("{PID}.map").into(), map.into())]).unwrap();
    metadata
}

fn profile(samples: &[Sample]) -> Profile {
    let metadata = metadata();
    let mut records = Vec::new();
    let mut note = |sideband: Sideband| {
        sideband.append(misc::USER, &metadata.events()[0].attr, Origin::default(), &mut records);
    };
    note(Sideband::Mmap(Mmap {
        pid: Pid(PID),
        tid: Tid(PID),
        start: Address(0x1000),
        length: 0x1000,
        offset: FileOffset(0),
        identity: FileIdentity::None,
        protection: PROT_EXEC,
        flags: MAP_PRIVATE,
        path: b"//anon",
    }));
    for (tid, name) in (1..).zip(THREADS) {
        note(Sideband::Comm { pid: Pid(PID), tid: Tid(tid), name: name.as_bytes(), is_exec: false });
    }
    for (tid, event, milliseconds, stack) in samples {
        let mut chain: Vec<u64> = stack.split_terminator(';').rev().map(address).collect();
        let ip = chain.first().copied().unwrap_or(0);
        if ip != 0 {
            chain.insert(0, context::USER);
        }
        record::append(&mut records, kind::SAMPLE, misc::USER, |out| {
            out.put_words(&[*event, ip]).put_u32(PID).put_u32(*tid);
            out.put_words(&[milliseconds * 1_000_000, chain.len() as u64]).put_words(&chain);
        });
    }
    let mut records = Some(records);
    let reader = Reader::live(metadata, Box::new(move |_| records.take()));
    let options = Options { threads: 1, finder: Arc::default(), ..Options::default() };
    let request = ProfileRequest { stacks: true, ..ProfileRequest::default() };
    Profile::collect(&Analysis::new(reader, options), &request).unwrap()
}

/// The functions in their order, and the ids of the idle threads.
fn outline(samples: &[Sample]) -> (String, Vec<u32>) {
    let profile = profile(samples);
    let summary = WallSummary::new(&profile, &profile.measures()[0].events);
    let names: Vec<_> = summary.functions.iter().map(|row| profile.function(row.frame).label()).collect();
    (names.join(" "), summary.idle_threads.iter().map(|thread| thread.tid.0).collect())
}

const JOINING: Sample = (1, BLOCKED, 1010, "main;join;wait");
const NAPPING: Sample = (2, BLOCKED, 1000, "run;nap;sleep");
const SPINNING: Sample = (3, RUNNING, 300, "run;spin;hashCode");
const POOLED: Sample = (4, BLOCKED, 1005, "run;serve;wait");
const COLLECTOR: Sample = (6, BLOCKED, 1020, "run;sleep");

#[test]
fn the_users_functions_lead_and_idle_threads_are_one_line() {
    let profile = profile(&[
        JOINING,
        NAPPING,
        SPINNING,
        (3, PREEMPTED, 40, "run;spin"),
        (3, BLOCKED, 5, "run;spin;nap;sleep"),
        (3, BLOCKED, 600, ""),
        (3, RUNNING, 55, "run"),
        POOLED,
        (5, BLOCKED, 1005, "run;serve;wait"),
        COLLECTOR,
    ]);
    let summary = WallSummary::new(&profile, &profile.measures()[0].events);
    assert_lines(
        &printed(|out| print(&summary, &profile, 20, out)),
        &[
            "",
            "# Seconds in your functions, with the libraries and the kernel below them",
            "#",
            "#    Total    Running    Blocked  Preempted  Function            Threads",
            "     1.005      0.000      1.005      0.000  nap ([JIT] tid 1)   napper, busy",
            "     0.340      0.300      0.000      0.040  spin ([JIT] tid 1)  busy",
            "# With none of your functions on the stack:",
            "     0.600      0.000      0.600      0.000  [no stack]          busy",
            "",
            "#  Elapsed    Running    Blocked  Preempted      Tid  Thread",
            "     1.000      0.000      1.000      0.000        2  napper",
            "     1.000      0.355      0.605      0.040        3  busy",
            "     4.040      0.000      4.040      0.000           4 idle, not counted above: main in main, pool in serve (2), gc",
            "",
            "# `oxperf waits` lists the longest waits, with what woke them.",
        ],
    );
}

#[test]
fn a_join_does_not_outrank_what_it_waits_for() {
    assert_eq!(outline(&[(1, RUNNING, 200, "main"), JOINING, NAPPING]), ("nap main".to_owned(), vec![]));
}

#[test]
fn a_timer_is_idle_beside_a_thread_that_works_but_not_beside_a_runtimes() {
    let tick = (2, BLOCKED, 150, "run;nap;sleep");
    assert_eq!(outline(&[tick, tick, SPINNING, COLLECTOR]), ("spin".to_owned(), vec![2, 6]));
    let compiling = (3, RUNNING, 300, "run");
    assert_eq!(outline(&[tick, tick, compiling, COLLECTOR]), ("nap java.lang.Thread.run".to_owned(), vec![6]));
}

#[test]
fn long_naps_are_a_stall_unless_a_pool_takes_them() {
    let nap = |tid| (tid, BLOCKED, 500, "run;nap;sleep");
    assert_eq!(outline(&[nap(2), nap(2), nap(4), SPINNING]), ("nap spin".to_owned(), vec![]));
    assert_eq!(outline(&[nap(2), nap(4), nap(5), SPINNING]), ("spin".to_owned(), vec![2, 4, 5]));
    let tick = (2, BLOCKED, 100, "run;nap;sleep");
    let pooled = |tid| (tid, BLOCKED, 200, "run;serve;wait");
    assert_eq!(outline(&[tick, tick, pooled(4), pooled(5), pooled(6)]), ("nap".to_owned(), vec![4, 5, 6]));
}

#[test]
fn a_thread_that_waits_in_two_places_or_for_a_cpu_is_not_idle() {
    assert_eq!(outline(&[POOLED, (4, BLOCKED, 200, "run;nap;sleep"), SPINNING]).1, [0; 0]);
    assert_eq!(outline(&[POOLED, (4, PREEMPTED, 200, "run;serve"), SPINNING]).1, [0; 0]);
}

#[test]
fn a_hung_process_shows_its_idle_threads() {
    assert_eq!(outline(&[JOINING, POOLED, COLLECTOR]), ("serve main".to_owned(), vec![6]));
    assert_eq!(outline(&[(1, BLOCKED, 900, ""), COLLECTOR]), ("java.lang.Thread.sleep [no stack]".to_owned(), vec![]));
}
