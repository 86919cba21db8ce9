use super::*;
use crate::testing::heap::{Heap, block};
use crate::testing::{APP, SampleSpec};
use oxperf_base::{Nanos, Tid};
use oxperf_format::heap::HeapEvent::{AllocatedBytes, PeakBytes};
use oxperf_format::heap::{Ending, HeapNote, Release};
use std::ops::Range;

/// The time of each recording's first sample.
const START: u64 = 1000;

fn explore(heap: &Heap) -> Explorer {
    Explorer::new(Recording::read(&heap.recording.analysis(2)).unwrap(), None, 2).unwrap()
}

fn held_in(range: Option<Range<u64>>) -> Query {
    let range = range.map(|range| Nanos(range.start)..Nanos(range.end));
    Query { event: Some(HELD_BYTES.to_owned()), range, ..Query::default() }
}

/// Such as `leaf 10`, for each function that has any of its own.
fn held(heap: &Heap, range: Option<Range<u64>>) -> Vec<String> {
    let (mut explorer, query) = (explore(heap), held_in(range));
    let slice = explorer.slice(&query).unwrap();
    let describe = |row: &Row| {
        let (name, bytes) = (&slice.labels.get(row.key.label()?).name, row.amounts[0].own.period);
        (bytes > 0).then(|| format!("{name} {bytes}"))
    };
    let mut rows: Vec<String> = slice.table(Group::Function).iter().filter_map(describe).collect();
    rows.sort();
    rows
}

fn live(heap: &Heap, query: &Query, columns: usize) -> LiveBytes {
    explore(heap).slice(query).unwrap().live_bytes(&(Nanos(0)..Nanos(1000)), columns).unwrap()
}

/// For 1000 ns: `main` keeps 100 bytes, `leaf` leaks 10 twice, and `parse` has buffers that come and go.
fn server(ending: Ending) -> Heap {
    let mut heap = Heap::sampled_every(1);
    heap.allocate("main", START, 100).end_slice(START + 10, &[]);
    heap.allocate("leaf", START + 300, 10).allocate("parse", START + 301, 9000);
    heap.end_slice(START + 310, &[(START + 301, 8500)]).end_slice(START + 320, &[(START + 301, 500)]);
    heap.allocate("leaf", START + 600, 10).allocate("parse", START + 601, 40).end_slice(START + 610, &[]);
    heap.end_slice(START + 800, &[(START + 601, 40)]);
    heap.add(PeakBytes, block("parse", START + 999, 500, 500)).note(APP, START + 999, &HeapNote::Closed(ending));
    heap
}

#[test]
fn what_is_held_was_allocated_in_the_range_and_not_freed_by_its_end() {
    let heap = server(Ending::Exited);
    assert_eq!(held(&heap, Some(200..900)), ["leaf 20"]);
    assert_eq!(held(&heap, Some(200..700)), ["leaf 20", "parse 40"]);
    assert_eq!(held(&heap, Some(200..315)), ["leaf 10", "parse 500"]);
    // The slice has not ended, so what is left of its 9000 bytes is not known.
    assert_eq!(held(&heap, Some(0..305)), ["main 100"]);
}

#[test]
fn the_end_of_a_recording_frees_nothing_but_an_exec_or_an_earlier_exit_does() {
    for ending in [Ending::Exited, Ending::Outlived] {
        assert_eq!(held(&server(ending), None), ["leaf 20", "main 100"]);
        assert_eq!(held(&server(ending), Some(500..1000)), ["leaf 10"]);
    }
    assert_eq!(held(&server(Ending::Replaced), None), [""; 0]);
    let mut heap = server(Ending::Exited);
    heap.allocate("work", START + 2000, 7).end_slice(START + 2001, &[]);
    assert_eq!(held(&heap, None), ["work 7"]);
}

#[test]
fn a_column_has_the_most_that_was_held_between_slices() {
    let heap = server(Ending::Exited);
    let LiveBytes { all, of_range } = live(&heap, &held_in(Some(500..700)), 10);
    assert_eq!(all, [100, 100, 100, 610, 110, 110, 160, 160, 120, 120]);
    assert_eq!(of_range, [0, 0, 0, 0, 0, 0, 50, 50, 10, 10]);
    assert_eq!(live(&heap, &Query::default(), 1), LiveBytes { all: vec![610], of_range: Vec::new() });
}

#[test]
fn a_slice_of_several_notes_counts_at_once_and_only_for_its_process() {
    let mut heap = Heap::sampled_every(1);
    let other = SampleSpec { pid: APP + 1, tid: APP + 1, ..block("leaf", START + 1, 7, 7) };
    heap.allocate("main", START, 100).add(AllocatedBytes, other).allocate("work", START + 2, 50);
    let releases = vec![Release { lot: Nanos(START), bytes: u64::MAX }];
    heap.note(APP, START + 100, &HeapNote::Released { releases, ends_slice: false });
    heap.end_slice(START + 300, &[(START + 2, 20), (START + 77, 5)]);
    heap.note(APP + 1, START + 500, &HeapNote::Released { releases: Vec::new(), ends_slice: true });
    heap.note(APP, START + 750, &HeapNote::Closed(Ending::Exited));
    assert_eq!(live(&heap, &Query::default(), 4).all, [0, 30, 37, 7]);
    let threads = ThreadChoice { tids: vec![Tid(APP + 1)], ..ThreadChoice::default() };
    assert_eq!(live(&heap, &Query { threads, ..Query::default() }, 4).all, [0, 0, 7, 7]);
}

#[test]
fn a_track_has_the_measures_bytes_beside_the_times_of_allocations() {
    let (mut explorer, query) = (explore(&server(Ending::Exited)), held_in(Some(200..900)));
    let slice = explorer.slice(&query).unwrap();
    let track = slice.track(&slice.track_owners(false)[0], &(Nanos(0)..Nanos(1000)), 4);
    assert_eq!(track, Track { periods: [20, 0, 0], columns: vec![[1, 0, 0], [100, 0, 0], [1, 0, 0], [0, 0, 0]] });
}
