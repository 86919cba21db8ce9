//! Which functions a call can lead to, and what can lead to a function.

use crate::Binary;
use crate::elf::InstructionSet;
use crate::testing::{ElfBuilder, function};
use crate::unwind::Callees;
use object::elf::SHT_SYMTAB;
use oxperf_base::Address;

/// Where three functions start.
const A: u64 = 0x1_1000;
const B: u64 = A + 0x100;
const C: u64 = A + 0x200;
const DATA: u64 = 0x1_2000;
const RET: &[u8] = &[0xc3];
/// In the first instruction of a function, each leads to the next function.
const CALL_NEXT: &[u8] = &[0xe8, 0xfb, 0, 0, 0];
const JUMP_TO_NEXT: &[u8] = &[0xe9, 0xfb, 0, 0, 0];

fn file(instruction_set: InstructionSet, bodies: [&[u8]; 3]) -> ElfBuilder {
    let code = bodies.map(|body| [body, &vec![0; 0x100 - body.len()]].concat()).concat();
    let symbols = [0, 1, 2].map(|index| function("f", [A, B, C][index], bodies[index].len() as u64));
    ElfBuilder::new(instruction_set).code(".text", A, &code).symbols(SHT_SYMTAB, &symbols)
}

fn open(file: ElfBuilder) -> Binary {
    Binary::new(file.parse(), Default::default())
}

fn x86(bodies: [&[u8]; 3]) -> Binary {
    open(file(InstructionSet::X86_64, bodies))
}

fn arm64(bodies: [&[u32]; 3]) -> Binary {
    let [a, b, c] = bodies.map(|words| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes())));
    open(file(InstructionSet::Arm64, [&a, &b, &c]))
}

fn callees(functions: &[u64], is_open: bool) -> Callees {
    Callees { functions: functions.iter().copied().map(Address).collect(), imports: Vec::new(), is_open }
}

#[test]
fn a_call_leads_on_through_jumps_but_not_through_calls() {
    let below = |second| x86([CALL_NEXT, second, RET]).callees_before(Address(A + 5));
    assert_eq!(below(CALL_NEXT), callees(&[B], false));
    assert_eq!(below(JUMP_TO_NEXT), callees(&[B, C], false));
    // jmp *%rax
    assert_eq!(below(&[0xff, 0xe0]), callees(&[B], true));
    // bl, b and ret
    let binary = arm64([&[0x9400_0040], &[0x1400_0040], &[0xd65f_03c0]]);
    assert_eq!(binary.callees_before(Address(A + 4)), callees(&[B, C], false));
    assert_eq!(binary.calls_around(Address(A)), [Address(A + 4)]);
}

#[test]
fn only_a_pointer_in_the_table_of_imports_is_trusted() {
    // call *DATA(%rip)
    let code = file(InstructionSet::X86_64, [&[0xff, 0x15, 0xfa, 0x0f, 0, 0], RET, RET]);
    let below = |section| open(code.clone().data(section, DATA, &C.to_le_bytes())).callees_before(Address(A + 6));
    assert_eq!(below(".got"), callees(&[C], false));
    assert_eq!(below(".data"), callees(&[], true));
}

#[test]
fn a_jump_or_a_taken_address_is_another_way_into_a_function() {
    let has_one_way = |binary: Binary| binary.is_only_called_directly(Address(B));
    assert!(has_one_way(x86([CALL_NEXT, RET, RET])));
    assert!(!has_one_way(x86([JUMP_TO_NEXT, RET, RET])));
    // lea B(%rip), %rax
    assert!(!has_one_way(x86([&[0x48, 0x8d, 0x05, 0xf9, 0, 0, 0], RET, RET])));
    assert!(!has_one_way(open(file(InstructionSet::X86_64, [RET; 3]).data(".data", DATA, &B.to_le_bytes()))));

    let on_arm = |first| has_one_way(arm64([first, &[0xd65f_03c0], &[0xd65f_03c0]]));
    assert!(on_arm(&[0x9400_0040]));
    // b; adr x0; and adrp x0 with add x0, x0, #0x100
    for reference in [&[0x1400_0040][..], &[0x1000_0800], &[0x9000_0000, 0x9104_0000]] {
        assert!(!on_arm(reference));
    }
}
