//! Versions, strings, scripts and tables.

use super::built::*;
use crate::Unreadable;
use crate::testing::BuiltMemory;
use crate::v8::functions::Functions;
use crate::v8::heap::{Heap, Tagged};
use crate::v8::layout::Layout;
use crate::v8::positions::{Positions, SourcePosition};
use crate::v8::stripped::find_builtins;
use oxperf_base::{Address, LanguageFunction, Nanos};

fn with_heap<T>(process: &Process, read: impl FnOnce(&Heap) -> T) -> T {
    let layout = Layout::read(&process.image(), &process.memory).unwrap();
    read(&Heap { memory: &process.memory, layout: &layout, time: Nanos::ZERO, root: None })
}

fn source_of(process: &Process, function: BuiltFunction) -> LanguageFunction {
    let function = with_heap(process, |heap| Functions::default().scripted(heap, Tagged(function.shared)));
    (*function.unwrap().source).clone()
}

#[test]
fn a_layout_is_never_guessed() {
    for (name, value, version) in [("_ZN2v88internal7Version6minor_E", 8, "11.8"), ("v8dbg_TaggedSize", 4, "11.3")] {
        let mut process = Process::new();
        process.variable(name, &[value, 0, 0, 0]);
        assert_eq!(process.open().err(), Some(Unreadable::UnknownVersion(format!("V8 {version}"))));
    }
    let mut unmapped = Process::new();
    unmapped.memory = BuiltMemory::default();
    assert_eq!(unmapped.open().err(), Some(Unreadable::NotYet));
}

#[test]
fn a_function_has_its_own_name_or_else_the_inferred_one_and_the_path_of_its_url() {
    let mut process = Process::new();
    for (name, inferred, expected) in [("own", "a.b", "own"), ("", "a.b", "a.b"), ("", "", "(anonymous)")] {
        let function = process.function(name, inferred, 25);
        let source = source_of(&process, function);
        assert_eq!((&*source.name, &*source.file, source.first_line), (expected, "/a b.js", 3));
    }
}

#[test]
fn lines_end_as_javascript_says_and_count_from_the_scripts_offset() {
    let mut process = Process::new();
    let units = Vec::from_iter("a\r\nb\rc\u{2028}d\ne".encode_utf16().flat_map(u16::to_le_bytes));
    let source = process.with_bytes(0, 10, 16, &units);
    process.set(process.script, 8, source);
    process.set(process.script, 24, integer(100));
    let lines = [0, 2, 3, 5, 7, 9].map(|start| {
        let function = process.function("f", "", start);
        source_of(&process, function).first_line
    });
    assert_eq!(lines, [101, 101, 102, 103, 104, 105]);
}

#[test]
fn strings_are_put_together_from_their_parts_unless_those_go_round() {
    let mut process = Process::new();
    let first = process.string("one two ");
    process.memory.put(0x900_0000, b"three four");
    let external = process.object(STRING | 2, &[integer(10), 0, 0x900_0000]);
    let thin = process.object(STRING | 5, &[integer(10), external]);
    let both = process.object(STRING | 1, &[integer(18), first, thin]);
    let slice = process.object(STRING | 3, &[integer(9), both, integer(4)]);
    let text = |process: &Process, limit| with_heap(process, |heap| heap.text(Tagged(slice), limit));
    assert_eq!(text(&process, 99).unwrap(), "two three");
    assert_eq!(text(&process, 5).unwrap(), "two t");
    process.set(thin, 16, thin);
    assert_eq!(text(&process, 99), None);
}

#[test]
fn positions_are_decoded_in_both_formats() {
    // Steps of 3 and 70 in the code, the second of which is no statement, and of 200 and -100 in the source.
    let signed: &[u8] = &[6, 0x90, 3, 0x8d, 1, 0xc7, 1];
    let flagged: &[u8] = &[15, 0x90, 3, 0x9a, 2, 0xc7, 1];
    for positions in [Positions::decode(signed, false), Positions::decode(flagged, true)] {
        let found = [1, 2, 71, 72].map(|offset| positions.at(offset).and_then(SourcePosition::in_script));
        assert_eq!(found, [None, Some(99), Some(99), Some(49)]);
    }
}

#[test]
fn the_builtins_of_a_stripped_file_are_where_no_function_has_rules() {
    let mut process = Process::new();
    let (header, index) = (0x40_0000, 0x90_0000);
    process.memory.put(header, b"\x7fELF").put_words(header + 32, &[64, 0, 0, 1]);
    process.memory.put_words(header + 64, &[0x6474_e550, 0, index, 0, 0, 12 + 3 * 8]);
    let entries = [-0x40_0000, 0x100, -0x3f_0000, 0x200, -0x20_0000, 0x300].map(i32::to_le_bytes);
    process.memory.put(index, &[1, 0x1b, 3, 0x3b]).put(index + 12, entries.as_flattened()).put(index + 0x20c, &[0x30]);
    assert_eq!(find_builtins(&process.image(), &process.memory), Some(Address(0x51_0030)..Address(0x70_0000)));
    process.memory.put(index + 0x20c, &[0, 0, 0x1e]);
    assert_eq!(find_builtins(&process.image(), &process.memory), None);
}
