use super::*;
use crate::unwind::expression::evaluate;
use crate::unwind::snapshot::{Registers, StackCopy};
use gimli::constants::*;

fn run_with(code: &[u8], initial: Option<Address>, word_size: u64, ip: u64) -> Result<u64, End> {
    let mut registers = Registers::default();
    registers.set(RSP, Some(STACK));
    registers.set(RIP, Some(ip));
    let stack = stack_of(&[0x1122_3344_5566_7788, 0xabcd]);
    evaluate(code, initial, &registers, &StackCopy { start: Address(STACK), bytes: &stack, word_size })
}

fn run(code: &[u8]) -> Result<u64, End> {
    run_with(code, None, 8, IP)
}

#[test]
fn memory_is_read_from_the_stack_at_the_size_asked_for() {
    assert_eq!(run(&[DW_OP_breg7.0, 8, DW_OP_deref.0]), Ok(0xabcd));
    assert_eq!(run(&[DW_OP_breg7.0, 0, DW_OP_deref.0]), Ok(0x1122_3344_5566_7788));
    assert_eq!(run(&[DW_OP_breg7.0, 0, DW_OP_deref_size.0, 3]), Ok(0x66_7788));
    assert_eq!(run_with(&[DW_OP_breg7.0, 4, DW_OP_deref.0], None, 4, IP), Ok(0x1122_3344));
}

#[test]
fn the_frame_address_is_the_first_operand() {
    assert_eq!(run_with(&[DW_OP_plus_uconst.0, 5], Some(Address(100)), 8, IP), Ok(105));
    assert_eq!(run(&[DW_OP_plus_uconst.0, 5]), Err(End::Broken));
}

#[test]
fn a_plt_stubs_frame_grows_after_its_push() {
    // rsp + 8 + ((rip & 15) >= 11) * 8
    let of_ip = [DW_OP_lit15, DW_OP_and, DW_OP_lit11, DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus].map(|op| op.0);
    let code = [&[DW_OP_breg7.0, 8, DW_OP_breg16.0, 0], &of_ip[..]].concat();
    assert_eq!(run_with(&code, None, 8, 0x102a), Ok(STACK + 8));
    assert_eq!(run_with(&code, None, 8, 0x102b), Ok(STACK + 16));
}

#[test]
fn a_read_beyond_the_snapshot_is_a_cut() {
    assert_eq!(run(&[DW_OP_breg7.0, 16, DW_OP_deref.0]), Err(End::Cut));
}

#[test]
fn what_cannot_be_evaluated_is_broken() {
    let unknown_register = [DW_OP_breg3.0, 0];
    let vector_register = [DW_OP_bregx.0, 32, 0];
    let endless_loop = [DW_OP_skip.0, 0xfd, 0xff];
    let needs_a_function = [DW_OP_fbreg.0, 0];
    let is_no_address = [DW_OP_reg7.0];
    for code in [&unknown_register[..], &vector_register, &endless_loop, &needs_a_function, &is_no_address, &[0xff]] {
        assert_eq!(run(code), Err(End::Broken), "{code:x?}");
    }
}
