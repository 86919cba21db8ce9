use super::*;
use crate::testing::{assert_lines, printed};
use oxperf_analysis::sums::ProfileRequest;
use oxperf_analysis::{Analysis, Options};
use oxperf_base::{Address, FileOffset, Pid, Tid};
use oxperf_format::attr::Attr;
use oxperf_format::features::feature;
use oxperf_format::heap::HeapEvent::{AllocatedBytes, Allocations, LeakedBytes, PeakBytes};
use oxperf_format::heap::{self, Blindness, HeapClosing, HeapEvents, HeapNote, HeapSample, SamplingInterval};
use oxperf_format::metadata::{Event, Metadata};
use oxperf_format::read::Reader;
use oxperf_format::record::misc;
use oxperf_format::sample::{Origin, context};
use oxperf_format::sideband::{FileIdentity, MAP_PRIVATE, Mmap, PROT_EXEC, Sideband};

const MIB: u64 = 1 << 20;
/// The program is JIT code, whose names a recording can hold itself.
const FUNCTIONS: [&str; 5] = ["main", "load", "parse", "xmalloc", "java.util.ArrayList.grow"];

/// A process, an event, a stack from its root, a period, and the size of its blocks.
type Sample = (u32, HeapEvent, &'static str, u64, u64);

fn address(name: &str) -> u64 {
    0x1010 + 0x100 * FUNCTIONS.iter().position(|known| known.ends_with(name)).unwrap() as u64
}

fn start_process(pid: u32, attr: &Attr, out: &mut Vec<u8>) {
    let (pid, tid) = (Pid(pid), Tid(pid));
    let (start, offset, identity) = (Address(0x1000), FileOffset(0), FileIdentity::None);
    let code = Mmap {
        pid,
        tid,
        start,
        length: 0x1000,
        offset,
        identity,
        protection: PROT_EXEC,
        flags: MAP_PRIVATE,
        path: b"//anon",
    };
    for sideband in [Sideband::Comm { pid, tid, name: b"app", is_exec: true }, Sideband::Mmap(code)] {
        sideband.append(misc::USER, attr, Origin::default(), out);
    }
}

fn summary(interval: u64, peak_resident: u64, facts: &HeapFacts, samples: &[Sample]) -> String {
    let mut metadata = Metadata::default();
    metadata.add_event(Event { name: "dummy".to_owned(), attr: Attr::default(), ids: vec![1] });
    heap::describe(&mut metadata, SamplingInterval(interval));
    let map = FUNCTIONS.map(|name| format!("{:x} 100 {name}\n", address(name) - 0x10)).concat();
    let maps = [1, 2].map(|pid| (format!("{pid}.map").into(), map.clone().into()));
    metadata.features.set_pairs(feature::JIT_FILES, &maps.into()).unwrap();
    metadata.features.set_heap_closing(HeapClosing { peak_resident }).unwrap();

    let events = HeapEvents::of(&metadata).unwrap();
    let mut records = Vec::new();
    for pid in [1, 2] {
        start_process(pid, &events.attr, &mut records);
    }
    for &(pid, event, stack, period, size) in samples {
        let callchain = Vec::from_iter([context::USER].into_iter().chain(stack.rsplit(';').map(address)));
        let origin = Origin { pid: Pid(pid), tid: Tid(pid), ..Origin::default() };
        events.append(event, HeapSample { origin, period, size, callchain: &callchain }, &mut records);
    }
    let request = ProfileRequest { stacks: true, ..ProfileRequest::default() }.with_margins(&metadata);
    let mut chunk = Some(records);
    let analysis = Analysis::new(Reader::live(metadata, Box::new(move |_| chunk.take())), Options::default());
    let profile = &Profile::collect(&analysis, &request).unwrap();
    let report = HeapReport { summary: &HeapSummary::new(profile).unwrap(), profile, facts, count: 2 };
    printed(|out| report.print(out)).replace("[JIT] tid ", "jit ")
}

#[test]
fn rows_are_the_users_functions_each_with_the_margin_of_its_own_blocks() {
    let samples = [
        (1, PeakBytes, "main;load;grow", 64 * MIB, 64 * MIB),
        (1, PeakBytes, "main;parse;xmalloc", 32 * MIB, 16),
        (1, PeakBytes, "main", 4 * MIB, 16),
        (1, AllocatedBytes, "main;parse;xmalloc", 400 * MIB, 16),
        (1, Allocations, "main;parse;xmalloc", 25 * MIB, 16),
    ];
    let expected = [
        "",
        "# Peak heap    100 MiB ±8.1%",
        "# Peak RSS     110 MiB",
        "# Leaked     no sample",
        "# Allocated    400 MiB ±6.7% in 26,214,400 ±6.7% allocations",
        "#",
        "# Sampled every 512 KiB on average. A figure is within its ± 95 times in 100; `--heap=1` is exact.",
        "",
        "# Held at the peak",
        "#",
        "#    Bytes         Share  Function",
        "  64.0 MiB ±1.5%   64.0%  load (jit 1)",
        "  32.0 MiB ±24%    32.0%  parse (jit 1), through xmalloc",
        "  4.00 MiB          4.0%  1 more",
        "",
        "# Leaked: still held at the end",
        "#",
        "# No sample, which up to 1.50 MiB can escape.",
        "",
        "# Allocated in all",
        "#",
        "#    Bytes         Share    Allocations  Function",
        "   400 MiB ±6.7%  100.0%     26,214,400  parse (jit 1), through xmalloc",
    ];
    assert_lines(&summary(512 << 10, 110 * MIB, &HeapFacts::default(), &samples), &expected);
}

#[test]
fn the_rss_is_compared_with_the_largest_process_and_not_with_the_sum_of_all() {
    let samples = [(1, PeakBytes, "main", 30 * MIB, 8), (2, PeakBytes, "main", 40 * MIB, 8)];
    let with_rss = |mebibytes| summary(1, mebibytes * MIB, &HeapFacts::default(), &samples);
    assert!(with_rss(80).contains("# Peak heap   40.0 MiB in app (2), the largest of 2 processes\n"));
    assert!(!with_rss(80).contains("Most of") && !with_rss(20).contains("Most of"));
    assert!(with_rss(81).contains("Most of the memory, 41.0 MiB, is elsewhere"));
    assert!(with_rss(19).contains("Most of the heap was not in memory"));
}

#[test]
fn a_heap_that_was_cut_short_or_partly_unseen_is_not_called_leaked_or_whole() {
    let mut facts = HeapFacts { outliving: 1, ..HeapFacts::default() };
    facts.follow(&HeapNote::Unseen { blindness: Blindness::Static, program: b"/x".to_vec() });
    let text = summary(1, 0, &facts, &[(1, LeakedBytes, "main", 100, 100)]);
    assert!(text.contains("# Still held     100 B\n") && !text.contains("Leaked") && !text.contains("RSS"), "{text}");
    assert!(text.contains("Some allocations could not be seen"), "{text}");
}
