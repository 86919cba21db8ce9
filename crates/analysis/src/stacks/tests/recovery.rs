//! Walks from nothing but the stack pointer and the instruction pointer.

use super::assembler::Piece::{Bytes, Call, Jump, Pointer, Words};
use super::assembler::{Function, Piece, Program};
use super::*;

const fn function(name: &'static str, row: &'static [u8], pieces: &'static [Piece]) -> Function {
    Function { name, row, pieces }
}

/// The frame address is rbp + 16, and rbp is saved 16 below that.
const LINKED: &[u8] = &[0x0c, 6, 16, 0x86, 2];
/// push %rbp; mov %rsp, %rbp
const LINK: Piece = Bytes(&[0x55, 0x48, 0x89, 0xe5]);
const SUB_32: Piece = Bytes(&[0x48, 0x83, 0xec, 32]);
const SUB_RAX: Piece = Bytes(&[0x48, 0x29, 0xc4]);
const CALL_RAX: Piece = Bytes(&[0xff, 0xd0]);

const X86: Program = Program {
    is_arm64: false,
    functions: &[
        function("start", &[0x07, 16], &[Call("main")]),
        function(
            "main",
            LINKED,
            &[LINK, Call("fixed"), Call("variable"), Call("other"), CALL_RAX, Call("hands_over"), Call("realigned")],
        ),
        function("other", LINKED, &[LINK, Call("variable"), Call("fixed"), Call("shared")]),
        function("fixed", LINKED, &[LINK, SUB_32, Call("wait")]),
        function("variable", LINKED, &[LINK, SUB_RAX, Call("wait"), Call("variable")]),
        function("shared", LINKED, &[LINK, SUB_RAX, Call("wait")]),
        function("hands_over", &[], &[Jump("shared")]),
        // The frame address is what rbp - 8 points to, and rbp is saved where it points.
        function("realigned", &[0x0f, 3, 0x76, 0x78, 0x06, 0x10, 6, 2, 0x76, 0], &[LINK, SUB_RAX, Call("wait")]),
        function("wait", &[], &[Bytes(&[0x0f, 0x05])]),
        function("table", &[], &[Pointer("shared"), Pointer("other")]),
    ],
};

/// stp x29, x30, [sp, #-16]!; mov x29, sp
const RECORD: Piece = Words(&[0xa9bf_7bfd, 0x9100_03fd]);
/// The frame address is sp + 16, and x29 and x30 are just below it.
const BY_SP: &[u8] = &[0x0e, 16, 0x9d, 2, 0x9e, 1];
const BY_X29: &[u8] = &[0x0c, 29, 16, 0x9d, 2, 0x9e, 1];

const ARM64: Program = Program {
    is_arm64: true,
    functions: &[
        function("start", &[0x07, 30], &[Call("main")]),
        // `blr x0` is last.
        function(
            "main",
            BY_X29,
            &[RECORD, Call("once"), Call("twice"), Call("above"), Call("idle"), Words(&[0xd63f_0000])],
        ),
        function("once", BY_SP, &[RECORD, Call("wait")]),
        function("twice", BY_SP, &[RECORD, Call("wait"), Call("wait")]),
        // sub sp, sp, #32
        function("above", BY_X29, &[RECORD, Words(&[0xd100_83ff]), Call("wait")]),
        function("idle", BY_SP, &[RECORD, Call("once")]),
        function("relay", BY_SP, &[RECORD, Call("idle")]),
        function("outer", BY_SP, &[RECORD, Call("grows")]),
        // sub sp, sp, x0
        function("grows", BY_X29, &[RECORD, Words(&[0xcb20_63ff]), Call("wait"), Call("once")]),
        function("wait", &[], &[Words(&[0xd400_0001])]),
    ],
};

fn frames(program: &Program, ip: u64, stack: &[u64]) -> (Vec<u64>, End) {
    let mut recording = Recording::of_program("built");
    std::fs::write(recording.options(1).finder.rooted("/built".as_ref()), program.bytes()).unwrap();
    recording.note(0, Sideband::Mmap(mapping(APP, JIT, SIZE, "//anon")));
    recording.attr().sample_type |= SampleType::REGS_USER | SampleType::STACK_USER;
    recording.attr().sample_regs_user = if program.is_arm64 { 0b11 << 31 } else { 0b11 << 7 };
    let size = [8 * stack.len() as u64];
    recording.add(SampleSpec { ip, tail: [&[2, TOP, ip], &size[..], stack, &size].concat(), ..sample("parse", 1) });
    let batch = recording.analysis(1).next_batch().unwrap().unwrap();
    let observation = batch.observations().next().unwrap();
    let mut unwinder = Unwinder::new(if program.is_arm64 { "aarch64" } else { "x86_64" });
    let end = unwinder.unwind(&observation.sample, &observation.task.user).unwrap();
    (unwinder.frames.iter().map(|frame| frame.address.0).collect(), end)
}

/// The functions of a thread that is in `wait`, and how their walk ends.
fn walk(program: &Program, stack: &[u64]) -> String {
    let (addresses, end) = frames(program, program.after("wait", 1), stack);
    format!("{} {end:?}", Vec::from_iter(addresses.into_iter().map(|address| program.name_at(address))).join(" "))
}

/// The stack of a function that `main` has called with its piece number `call`.
fn below_main(function: &str, locals: &[u64], call: usize) -> Vec<u64> {
    let links = [word(locals.len() as u64 + 3), X86.after("main", call), 0, X86.after("start", 1)];
    [&[X86.after(function, 3)], locals, &links].concat()
}

#[test]
fn a_frame_of_one_size_is_left_whatever_it_holds() {
    let remains = [word(7), X86.after("other", 3), word(7), X86.after("main", 2)];
    assert_eq!(walk(&X86, &below_main("fixed", &remains, 2)), "wait fixed main start Root");
    assert_eq!(walk(&X86, &below_main("fixed", &remains, 2)[..3]), "wait fixed Cut");
    assert_eq!(walk(&X86, &below_main("fixed", &remains, 3)), "wait fixed Broken", "that call is of another function");
}

#[test]
fn a_frame_of_varying_size_ends_at_the_link_that_the_rest_of_the_stack_bears_out() {
    let whole = "wait variable main start Root";
    assert_eq!(walk(&X86, &below_main("variable", &[0; 6], 3)), whole);
    // It was called by `other` before, but `main` is not calling that now.
    assert_eq!(walk(&X86, &below_main("variable", &[word(5), X86.after("other", 2), 0, 0], 3)), whole);
    // `main` has called it before, but its link is not where this says.
    assert_eq!(walk(&X86, &below_main("variable", &[word(7), X86.after("main", 3), 0, 0], 3)), whole);
    assert_eq!(walk(&X86, &below_main("shared", &[0; 2], 6)), "wait shared main start Root");
}

#[test]
fn a_call_through_a_pointer_counts_if_nothing_else_can_have_made_the_frame() {
    assert_eq!(walk(&X86, &below_main("shared", &[0; 2], 5)), "wait shared main start Root");
    // Either `main` has called `other` and that `shared`, or it has called `shared` and the rest are remains.
    assert_eq!(walk(&X86, &below_main("shared", &[word(3), X86.after("other", 4)], 5)), "wait shared Broken");
    // No pointer leads to this one.
    let stack = below_main("variable", &[word(3), X86.after("other", 2)], 5);
    assert_eq!(walk(&X86, &stack), "wait variable other main start Root");
}

#[test]
fn a_link_that_may_be_left_from_an_earlier_call_is_not_taken() {
    let recursive = below_main("variable", &[word(3), X86.after("variable", 4)], 3);
    assert_eq!(walk(&X86, &recursive), "wait variable Broken");
    // The true one may be beyond the snapshot.
    assert_eq!(walk(&X86, &below_main("variable", &[0; 2], 3)[..5]), "wait variable Broken");
}

#[test]
fn a_realigned_frame_is_found_by_its_copy_of_the_return_address() {
    let [inside, back, first] = [X86.after("realigned", 3), X86.after("main", 7), X86.after("start", 1)];
    // Word 1 has the frame address by chance, and word 4 by design.
    let stack = [inside, word(9), word(9), 0, word(9), word(9), back, 0, back, 0, first];
    assert_eq!(walk(&X86, &stack), "wait realigned main start Root");
    assert_eq!(walk(&X86, &[inside, back, 0, 0, back]), "wait realigned Broken");
}

#[test]
fn jit_code_is_left_only_by_a_frame_pointer_that_a_callee_has_saved() {
    let [inside, first] = [X86.after("fixed", 3), X86.after("start", 1)];
    let (addresses, end) = frames(&X86, X86.after("wait", 1), &[inside, 0, 0, 0, 0, word(8), JIT + 9, 0, 0, first]);
    assert_eq!((&addresses[2..], end), (&[JIT + 8, first - 1][..], End::Root));
    assert_eq!(frames(&X86, JIT, &[first]), (vec![JIT], End::Broken));
    assert_eq!(frames(&X86, X86.after("wait", 1), &[JIT + 9, 0, first]).0.len(), 2);
}

fn arm64_below_main(locals: &[u64], call: usize) -> Vec<u64> {
    [locals, &[word(locals.len() as u64 + 2), ARM64.after("main", call), 0, ARM64.after("start", 1)]].concat()
}

#[test]
fn the_caller_of_an_arm64_leaf_is_named_by_the_call_above_it() {
    assert_eq!(walk(&ARM64, &arm64_below_main(&[], 2)), "wait once main start Root");
    let remains = [word(9), ARM64.after("main", 2), 0, 0];
    assert_eq!(walk(&ARM64, &arm64_below_main(&remains, 4)), "wait above main start Root");
    let caller = |call| frames(&ARM64, ARM64.after("wait", 1), &arm64_below_main(&[], call)).0[1];
    assert_eq!(caller(2), ARM64.after("once", 2) - 1);
    assert_eq!(caller(3), ARM64.start_of("twice"), "nothing tells which of its calls it is in");
}

#[test]
fn an_arm64_leaf_ends_the_stack_rather_than_have_its_caller_skipped() {
    assert_eq!(walk(&ARM64, &arm64_below_main(&[], 6)), "wait Broken", "the caller was called through a pointer");
    assert_eq!(walk(&ARM64, &arm64_below_main(&[], 5)), "wait Broken", "`idle` does not call it");
}

#[test]
fn a_caller_of_an_arm64_leaf_that_may_be_remains_in_another_callers_frame_is_not_taken() {
    // `grows` has called `once`, which may have returned before `grows` called the leaf itself.
    let stack = [word(2), ARM64.after("grows", 4), word(4), ARM64.after("outer", 2), word(6)];
    let by_pointer = [ARM64.after("main", 6), 0, ARM64.after("start", 1)];
    assert_eq!(walk(&ARM64, &[&stack[..], &by_pointer].concat()), "wait Broken");
    // Through a pointer `main` has called `relay`, or else `above`, whose frame is as large as those three.
    let stack = [word(2), ARM64.after("idle", 2), word(4), ARM64.after("relay", 2), word(6)];
    assert_eq!(walk(&ARM64, &[&stack[..], &by_pointer].concat()), "wait Broken");
}

#[test]
fn an_arm64_frame_pointer_is_recovered_where_the_return_address_is_saved() {
    let (addresses, end) = frames(&ARM64, ARM64.after("above", 2), &arm64_below_main(&[0; 4], 4));
    assert_eq!((addresses[1], end), (ARM64.after("main", 4) - 1, End::Root));
}
