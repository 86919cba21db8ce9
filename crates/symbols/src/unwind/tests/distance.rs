//! How far above the stack pointer a function's frame pointer is.

use super::*;
use crate::Binary;
use crate::elf::InstructionSet;
use crate::testing::{ElfBuilder, function, seeded};
use crate::unwind::Distance;
use object::elf::SHT_SYMTAB;
use proptest::prelude::*;

const TEXT: u64 = 0x1000;
/// push %rbp; mov %rsp, %rbp
const LINK: &[u8] = &[0x55, 0x48, 0x89, 0xe5];
const SUB_32: &[u8] = &[0x48, 0x83, 0xec, 32];
const SUB_RAX: &[u8] = &[0x48, 0x29, 0xc4];
const JUMP_RAX: &[u8] = &[0xff, 0xe0];
/// leave; ret
const RETURN: &[u8] = &[0xc9, 0xc3];

fn binary(instruction_set: InstructionSet, code: &[u8]) -> Binary {
    let symbols = [function("f", TEXT, code.len() as u64)];
    let file = ElfBuilder::new(instruction_set).code(".text", TEXT, code).symbols(SHT_SYMTAB, &symbols);
    Binary::new(file.parse(), Default::default())
}

/// At a `call *%rax` between two pieces of code.
fn between(before: &[&[u8]], after: &[&[u8]]) -> Option<Distance> {
    let code = [before.concat(), vec![0xff, 0xd0], after.concat()].concat();
    binary(InstructionSet::X86_64, &code).distance_to_base(Address(TEXT + before.concat().len() as u64 + 1), RBP.0)
}

fn after(before: &[&[u8]]) -> Option<Distance> {
    between(before, &[RETURN])
}

fn exactly(bytes: u64) -> Option<Distance> {
    Some(Distance { least: bytes, most: Some(bytes) })
}

fn at_least(least: u64) -> Option<Distance> {
    Some(Distance { least, most: None })
}

#[test]
fn all_that_is_put_on_the_stack_after_the_link_counts() {
    assert_eq!(after(&[LINK]), exactly(0));
    // push %rbx, and an argument.
    assert_eq!(after(&[LINK, &[0x53], SUB_32, &[0x6a, 1]]), exactly(48));
    // add $-128, %rsp
    assert_eq!(after(&[LINK, &[0x48, 0x83, 0xc4, 0x80]]), exactly(128));
    assert_eq!(after(&[SUB_32]), None);
}

#[test]
fn an_allocation_on_any_way_leaves_no_upper_bound() {
    assert_eq!(after(&[LINK, SUB_32, SUB_RAX]), at_least(32));
    // A `je` over one of a fixed size.
    assert_eq!(after(&[LINK, SUB_32, &[0x74, 4], SUB_32]), at_least(32));
    // It comes after the call, and a `jne` leads back.
    assert_eq!(between(&[LINK], &[SUB_32, &[0x75, 0xf8], RETURN]), at_least(0));
    assert_eq!(between(&[LINK], &[SUB_RAX, RETURN]), exactly(0));
    // lea -16(%rbp), %rsp
    assert_eq!(after(&[LINK, SUB_RAX, &[0x48, 0x8d, 0x65, 0xf0]]), exactly(16));
}

#[test]
fn aligning_adds_less_than_the_alignment() {
    assert_eq!(after(&[LINK, &[0x48, 0x83, 0xe4, 0xc0], SUB_32]), Some(Distance { least: 32, most: Some(95) }));
}

#[test]
fn a_loop_that_touches_each_page_makes_a_frame_of_one_size() {
    // lea -0x4000(%rsp), %r11; sub $0x1000, %rsp; orq $0, (%rsp); cmp %r11, %rsp; jne
    let limit = [0x4c, 0x8d, 0x9c, 0x24, 0, 0xc0, 0xff, 0xff];
    let turn = [0x48, 0x81, 0xec, 0, 0x10, 0, 0, 0x48, 0x83, 0x0c, 0x24, 0, 0x4c, 0x39, 0xdc, 0x75, 0xef];
    assert_eq!(after(&[LINK, &limit, &turn, SUB_32]), exactly(0x4020));
}

#[test]
fn the_cases_of_a_switch_go_on_from_its_jump() {
    assert_eq!(after(&[LINK, SUB_32, JUMP_RAX, RETURN]), exactly(32));
    // Another case allocates, and goes round again.
    assert_eq!(after(&[LINK, SUB_32, JUMP_RAX, SUB_RAX, JUMP_RAX]), at_least(0));
    assert_eq!(after(&[LINK, SUB_32, RETURN]), None, "nothing leads there");
}

#[test]
fn the_seldom_used_part_of_a_function_has_that_functions_frame() {
    // A `je` to the part, which calls and jumps back.
    let code = [LINK, SUB_32, &[0x74, 2], RETURN, &[0xff, 0xd0, 0xeb, 0xfa]].concat();
    let symbols = [function("f", TEXT, 12), function("f.cold", TEXT + 12, 4)];
    let file = ElfBuilder::x86_64().code(".text", TEXT, &code).symbols(SHT_SYMTAB, &symbols);
    assert_eq!(Binary::new(file.parse(), Default::default()).distance_to_base(Address(TEXT + 13), RBP.0), exactly(32));
}

#[test]
fn narrow_code_pushes_narrow_words_and_may_call_to_learn_its_address() {
    // push %ebp; mov %esp, %ebp; push %ebx; call 1f; 1: pop %ebx; nop
    let code = [0x55, 0x89, 0xe5, 0x53, 0xe8, 0, 0, 0, 0, 0x5b, 0x90];
    assert_eq!(binary(InstructionSet::X86, &code).distance_to_base(Address(TEXT + 10), 5), exactly(4));
}

#[test]
fn arm64_links_at_either_end_of_its_frame() {
    let after = |words: &[u32]| {
        let code = Vec::from_iter(words.iter().chain(&[0xd63f_0000]).flat_map(|word| word.to_le_bytes()));
        binary(InstructionSet::Arm64, &code).distance_to_base(Address(TEXT + code.len() as u64 - 1), X29.0)
    };
    // stp x29, x30, [sp, #-32]!; mov x29, sp
    let [push, link] = [0xa9be_7bfd, 0x9100_03fd];
    assert_eq!(after(&[push, link]), exactly(0));
    // sub sp, sp, #64; stp x29, x30, [sp, #48]; add x29, sp, #48
    assert_eq!(after(&[0xd101_03ff, 0xa903_7bfd, 0x9100_c3fd]), exactly(48));
    // sub sp, sp, #1, lsl #12; str x19, [sp, #-16]!; stp q0, q1, [sp, #-32]!
    assert_eq!(after(&[push, link, 0xd140_07ff, 0xf81f_0ff3, 0xadbf_07e0]), exactly(4096 + 48));
    // sub sp, sp, x0; mov sp, x0; and sp, x9, #-64
    for allocate in [0xcb20_63ff, 0x9100_001f, 0x927a_e53f] {
        assert_eq!(after(&[push, link, allocate]), at_least(0));
    }
    // A `cbz` over `sub sp, sp, #64`.
    assert_eq!(after(&[push, link, 0xb400_0040, 0xd101_03ff]), at_least(0));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_code_gives_an_answer(code in prop::collection::vec(any::<u8>(), 1..200), offset in 0..200u64) {
        for instruction_set in [InstructionSet::X86_64, InstructionSet::X86, InstructionSet::Arm64] {
            let (binary, address) = (binary(instruction_set, &[LINK, &code].concat()), Address(TEXT + offset));
            let distance = binary.distance_to_base(address, RBP.0).unwrap_or(Distance::ANY);
            prop_assert!(distance.allows(distance.least));
            prop_assert!(binary.callees_before(address).functions.iter().all(|start| *start == Address(TEXT)));
            prop_assert!(binary.calls_around(address).is_sorted());
        }
    }
}
