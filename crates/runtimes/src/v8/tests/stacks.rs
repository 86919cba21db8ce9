//! Whole stacks, through the reader as the unwinder uses it.

use super::built::*;
use crate::testing::BuiltMemory;
use crate::v8::heap::Tagged;
use crate::{Fields, Memory};
use oxperf_base::Address;

const CODE: u64 = 0x500_0040;
const STUB: u64 = 0x22;
const EPILOGUE: u64 = 0x2000;

/// With `outer` at line 1, `middle` at line 6 and `inner` at line 11.
fn three_functions() -> (Process, [BuiltFunction; 3]) {
    let mut process = Process::new();
    let functions = [("outer", 0), ("middle", 50), ("inner", 100)].map(|(name, at)| process.function(name, "", at));
    process.collect_positions(functions[0], &[(0, 15, None), (2, 25, None), (6, 35, None)]);
    (process, functions)
}

/// Three pages of them, with a call that returns to offset 0x25.
fn instructions() -> Vec<u8> {
    let mut code = vec![0x90; 0x2100];
    code[2..6].copy_from_slice(b"\x55\x48\x89\xe5");
    code[0x20] = 0xe8;
    code[EPILOGUE as usize..][..12].copy_from_slice(b"\x48\x8b\xe5\x5d\x41\x5a\x90\x90\x90\x41\x52\xc3");
    code
}

/// `middle` has `inner` inlined at line 8, from offset 0x10 to 0x25.
fn optimize_middle(process: &mut Process, [_, middle, inner]: [BuiltFunction; 3]) {
    let positions = [(6, 65, None), (0x10, 125, Some(0)), (0x25, 85, None)];
    process.optimize(CODE, middle, &[(inner, 75, None)], &positions, &instructions());
}

/// A frame of `callee`, called by `outer` in the interpreter.
fn under_outer(process: &Process, outer: BuiltFunction, callee: Vec<u64>) -> [(Vec<u64>, u64); 2] {
    [(callee, INTERPRETER), (process.interpreted(outer, 2), ENTRY)]
}

fn walk(process: &Process, sample: &Sample) -> String {
    sample.walk(&mut *process.open().unwrap(), &process.memory)
}

#[test]
fn a_handler_counts_for_its_function_with_a_frame_or_without() {
    let (process, [outer, middle, _]) = three_functions();
    let frames = under_outer(&process, outer, process.interpreted(middle, 6));
    let expected = "middle:6 interpreted, outer:3 interpreted, C++";
    assert_eq!(walk(&process, &Sample::new(HANDLER, &[INTERPRETER], &frames)), expected);
    let with_frame = [&[(vec![STUB], INTERPRETER)], &frames[..]].concat();
    assert_eq!(walk(&process, &Sample::new(HANDLER, &[], &with_frame)), expected);
    let in_runtime = [&[(vec![6], HANDLER)], &with_frame[..]].concat();
    assert_eq!(walk(&process, &Sample::new(C_ENTRY, &[], &in_runtime)), expected);
}

#[test]
fn the_interpreters_registers_give_the_line_only_while_they_are_about_the_frame() {
    let (process, [outer, middle, _]) = three_functions();
    let mut sample = Sample::new(HANDLER, &[INTERPRETER], &[(process.interpreted(outer, 0), ENTRY)]);
    for (function, offset, line) in [(outer, 6, 4), (outer, 10, 2), (middle, 6, 2)] {
        sample.interpreter = Some((Tagged(function.bytecode), offset + BYTECODE_HEADER - 1));
        assert_eq!(walk(&process, &sample), format!("outer:{line} interpreted, C++"));
    }
}

#[test]
fn optimised_code_has_its_inlined_calls_and_a_caller_is_at_its_call() {
    let (mut process, functions @ [outer, middle, _]) = three_functions();
    optimize_middle(&mut process, functions);
    let frames = under_outer(&process, outer, vec![middle.closure, process.context]);
    for offset in [0x25, EPILOGUE] {
        let sample = Sample::new(CODE + offset, &[], &frames);
        assert_eq!(walk(&process, &sample), "middle:9 optimized, outer:3 interpreted, C++");
    }
    let expected =
        "Builtins_ArrayPrototypeSort:0 compiled, inner:13 inlined, middle:8 optimized, outer:3 interpreted, C++";
    assert_eq!(walk(&process, &Sample::new(SORT, &[CODE + 0x25], &frames)), expected);
    // In a frame of its own, a return address is only what an earlier call has left behind.
    let own = (vec![CODE + 0x25, process.builtin_closure(), process.context], CODE + 0x25);
    assert_eq!(walk(&process, &Sample::new(SORT, &[], &[&[own], &frames[..]].concat())), expected);
}

#[test]
fn no_caller_is_lost_while_a_frame_is_made_or_taken_down() {
    let (mut process, functions @ [outer, ..]) = three_functions();
    optimize_middle(&mut process, functions);
    let caller = [(process.interpreted(outer, 2), ENTRY)];
    let pushed: [(u64, &[u64]); 4] =
        [(2, &[INTERPRETER]), (3, &[STACK, INTERPRETER]), (EPILOGUE + 4, &[INTERPRETER]), (EPILOGUE + 6, &[])];
    for (offset, pushed) in pushed {
        let sample = Sample::new(CODE + offset, pushed, &caller);
        assert_eq!(walk(&process, &sample), "middle:6 optimized, outer:3 interpreted, C++", "at {offset}");
    }
    let empty = Sample::new(CODE + 6, &[], &under_outer(&process, outer, vec![]));
    assert_eq!(walk(&process, &empty), "middle:7 optimized, outer:3 interpreted, C++");
    assert_eq!(walk(&process, &Sample::new(INTERPRETER, &[INTERPRETER], &caller)), "outer:3 interpreted, C++");
}

#[test]
fn baseline_code_has_the_lines_of_its_bytecodes() {
    let (mut process, [outer, middle, _]) = three_functions();
    process.code(CODE, BASELINE, outer.bytecode, &[0x25, 0x10, 0x10, 0x10, 0x10], &instructions());
    let frame = [(vec![process.context, outer.bytecode, 0, outer.closure, process.context], ENTRY)];
    for (offset, line) in [(0x25, 2), (0x34, 2), (0x35, 3), (0x45, 4)] {
        assert_eq!(walk(&process, &Sample::new(CODE + offset, &[], &frame)), format!("outer:{line} baseline, C++"));
    }
    let called = Sample::new(CODE, &[INTERPRETER], &[(process.interpreted(middle, 0), ENTRY)]);
    assert_eq!(walk(&process, &called), "middle:6 interpreted, C++");
    // The builtin that makes its frame has not begun to.
    let sample = Sample::new(C_ENTRY, &[CODE + 0x25, INTERPRETER], &[(process.interpreted(middle, 0), ENTRY)]);
    assert_eq!(walk(&process, &sample), "middle:6 interpreted, C++");
}

#[test]
fn a_copy_of_the_builtins_is_recognised_for_as_long_as_it_is_there() {
    let (mut process, [outer, ..]) = three_functions();
    let builtins = process.memory.bytes(Address(BUILTINS), 0x500).unwrap();
    process.memory.put(0x600_0000, &builtins);
    let [sort, interpreter] = [SORT, INTERPRETER].map(|address| address - BUILTINS + 0x600_0000);
    let sample = Sample::new(sort, &[interpreter], &[(process.interpreted(outer, 2), ENTRY)]);
    let (mut reader, expected) =
        (process.open().unwrap(), "Builtins_ArrayPrototypeSort:0 compiled, outer:3 interpreted, C++");
    assert_eq!(sample.walk(&mut *reader, &process.memory), expected);

    process.optimize(0x600_0040, outer, &[], &[], &instructions());
    let mut later = Sample::new(sort, &[], &[(vec![outer.closure, process.context], ENTRY)]);
    later.millisecond = 2000;
    assert_eq!(later.walk(&mut *reader, &process.memory), "outer:1 optimized, C++");
}

#[test]
fn webassembly_keeps_its_native_frame_and_a_short_snapshot_is_cut() {
    let (process, [outer, ..]) = three_functions();
    let frames = [&[(vec![0, 8], C_ENTRY)], &under_outer(&process, outer, vec![STUB])[..]].concat();
    let mut sample = Sample::new(0x900_0000, &[], &frames);
    assert_eq!(walk(&process, &sample), "native, outer:3 interpreted, C++");
    sample.words.truncate(13);
    assert_eq!(walk(&process, &sample), "native, outer:3 interpreted, cut");
}

#[test]
fn a_closure_that_another_has_replaced_never_gives_its_name() {
    let (mut process, [outer, middle, _]) = three_functions();
    let mut sample = Sample::new(INTERPRETER, &[], &[(process.interpreted(outer, 2), ENTRY)]);
    let mut reader = process.open().unwrap();
    assert_eq!(sample.walk(&mut *reader, &process.memory), "outer:3 interpreted, C++");
    process.set(outer.closure, 24, middle.shared);
    sample.millisecond = 500;
    assert_eq!(sample.walk(&mut *reader, &process.memory), "outer:3 interpreted, C++");
    assert_eq!(walk(&process, &sample), "doubt, C++");
}

#[test]
fn without_its_closure_a_function_is_found_among_those_of_all_scripts() {
    let (mut process, [outer, middle, inner]) = three_functions();
    let cleared = 3;
    let functions = process.array(&[inner.shared | 2, cleared, middle.shared | 2, outer.shared | 2]);
    process.set(process.script, 88, functions);
    let lists =
        [inner.shared, process.script].map(|first| process.object(WEAK_LIST, &[0, integer(2), cleared, first | 2]));
    process.memory.put(ROOT, &[0; 0x3000]).put_words(ROOT + 0x1000, &lists);
    let baseline = process.code(CODE, BASELINE, outer.bytecode, &[], &[]);
    process.set(outer.shared, 8, baseline);
    let sample = Sample::new(INTERPRETER, &[], &under_outer(&process, outer, process.interpreted(middle, 0)));
    for function in [outer, middle] {
        process.set(function.closure, 24, inner.shared);
    }
    assert_eq!(walk(&process, &sample), "middle:6 interpreted, outer:3 interpreted, C++");
}

#[test]
fn bytecode_and_code_at_an_address_that_is_used_again_are_read_again() {
    let (mut process, functions @ [outer, middle, inner]) = three_functions();
    optimize_middle(&mut process, functions);
    let mut reader = process.open().unwrap();
    let mut before = Sample::new(CODE + 6, &[], &under_outer(&process, outer, vec![middle.closure, process.context]));
    assert_eq!(before.walk(&mut *reader, &process.memory), "middle:7 optimized, outer:3 interpreted, C++");

    process.optimize(CODE, inner, &[], &[], &instructions());
    before.millisecond = 20;
    assert_eq!(before.walk(&mut *reader, &process.memory), "doubt, outer:3 interpreted, C++");

    process.set(outer.shared, 8, middle.bytecode);
    process.set(middle.shared, 8, outer.bytecode);
    let caller = BuiltFunction { bytecode: outer.bytecode, ..middle };
    process.collect_positions(caller, &[(0, 95, None)]);
    let mut after = Sample::new(CODE + 6, &[], &under_outer(&process, caller, vec![inner.closure, process.context]));
    after.millisecond = 40;
    assert_eq!(after.walk(&mut *reader, &process.memory), "inner:11 optimized, middle:10 interpreted, C++");
}

#[test]
fn what_is_known_outlives_the_process() {
    let (mut process, functions @ [outer, middle, _]) = three_functions();
    optimize_middle(&mut process, functions);
    let mut reader = process.open().unwrap();
    let mut sample =
        Sample::new(SORT, &[CODE + 0x25], &under_outer(&process, outer, vec![middle.closure, process.context]));
    let alive = sample.walk(&mut *reader, &process.memory);
    sample.millisecond = 50;
    assert_eq!(sample.walk(&mut *reader, &BuiltMemory::default()), alive);
}

#[test]
fn a_walk_ends_whatever_word_of_the_heap_or_the_stack_is_damaged() {
    let (mut process, functions @ [outer, middle, _]) = three_functions();
    optimize_middle(&mut process, functions);
    let mut sample =
        Sample::new(SORT, &[CODE + 0x25], &under_outer(&process, outer, vec![middle.closure, process.context]));
    let damages = [0, u64::MAX, u64::MAX - 6, integer(i32::MAX), integer(-1), process.script, outer.scope, STACK];
    for address in (process.context - 1..process.next_object).step_by(8) {
        let whole = process.memory.bytes(Address(address), 8).unwrap().word_at(0).unwrap();
        for damage in damages {
            process.memory.put_words(address, &[damage]);
            assert!(walk(&process, &sample).ends_with("C++"));
        }
        process.memory.put_words(address, &[whole]);
    }
    for (index, whole) in sample.words.clone().into_iter().enumerate() {
        for damage in damages {
            sample.words[index] = damage;
            assert!(walk(&process, &sample).starts_with("Builtins_ArrayPrototypeSort"));
        }
        sample.words[index] = whole;
    }
}
