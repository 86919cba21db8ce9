//! Reduces an instruction of x86, in either width.

use super::{Effect, Flow, Instruction, Target};
use crate::unwind::arch::Register;
use crate::unwind::inference::{NARROW, WIDE};
use iced_x86::Register::{R11, RSP};
use iced_x86::{Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind};
use iced_x86::{Instruction as Decoded, Register as Operand};
use oxperf_base::Address;

pub fn decode(bits: u32, code: &[u8], address: Address, base: Option<Register>) -> Option<Instruction> {
    let mut decoder = Decoder::with_ip(bits, code, address.0, DecoderOptions::NONE);
    let decoded = decoder.decode();
    if decoded.is_invalid() {
        return None;
    }
    let next = Address(decoded.next_ip());
    let plain = Instruction { address, next, flow: flow_of(&decoded), effect: Effect::None };
    let Some(base) = base else { return Some(plain) };
    if let Some(size) = size_of_probed_frame(&decoded, &mut decoder) {
        return Some(Instruction { next: Address(decoder.ip()), effect: Effect::Grow(size), ..plain });
    }
    let width = if bits == 64 { &WIDE } else { &NARROW };
    Some(Instruction { effect: effect_of(&decoded, *width.registers.get(base.index())?), ..plain })
}

fn flow_of(decoded: &Decoded) -> Flow {
    let direct = Address(decoded.near_branch_target());
    let indirect = if decoded.is_ip_rel_memory_operand() {
        Target::Slot(Address(decoded.ip_rel_memory_address()))
    } else {
        Target::Computed
    };
    match (decoded.flow_control(), decoded.mnemonic()) {
        (_, Mnemonic::Nop) => Flow::Padding,
        (FlowControl::Call, Mnemonic::Call) if !reads_own_address(decoded) => Flow::Call(Target::Direct(direct)),
        (FlowControl::IndirectCall, _) => Flow::Call(indirect),
        (FlowControl::UnconditionalBranch, _) => Flow::Jump(Target::Direct(direct)),
        (FlowControl::IndirectBranch, _) => Flow::Jump(indirect),
        (FlowControl::ConditionalBranch, _) => Flow::Branch(direct),
        (FlowControl::Return | FlowControl::Exception, _) | (_, Mnemonic::Int3 | Mnemonic::Hlt) => Flow::Stop,
        _ => Flow::Next,
    }
}

/// 32-bit code calls its next instruction, which pops the address.
fn reads_own_address(call: &Decoded) -> bool {
    call.is_call_near() && call.near_branch_target() == call.next_ip() && call.stack_pointer_increment() == -4
}

/// The second operand, if it is a number. Those of 32 bits are extended with zeros.
fn number_in(decoded: &Decoded) -> Option<i64> {
    decoded.try_immediate(1).ok().map(|bits| i64::from(bits as i32))
}

/// The register and the offset from it that a `mov` or a `lea` copies.
fn copied_by(decoded: &Decoded) -> Option<(Operand, i64)> {
    match decoded.mnemonic() {
        Mnemonic::Mov if decoded.op1_kind() == OpKind::Register => Some((decoded.op1_register().full_register(), 0)),
        Mnemonic::Lea if decoded.memory_index() == Operand::None => {
            Some((decoded.memory_base().full_register(), decoded.memory_displacement32().cast_signed().into()))
        }
        _ => None,
    }
}

fn effect_of(decoded: &Decoded, base: Operand) -> Effect {
    let target = decoded.op0_register().full_register();
    match (decoded.mnemonic(), copied_by(decoded), number_in(decoded)) {
        (Mnemonic::Call, ..) if !reads_own_address(decoded) => Effect::None,
        (_, Some((RSP, offset)), _) if target == base => Effect::SetBase(offset),
        (_, Some((RSP, offset)), _) if target == RSP => Effect::Grow(-offset),
        (_, Some((source, offset)), _) if target == RSP && source == base => Effect::FromBase(offset),
        (Mnemonic::Sub, _, number) if target == RSP => number.map_or(Effect::Allocate, Effect::Grow),
        (Mnemonic::Add, _, Some(number)) if target == RSP => Effect::Grow(-number),
        (Mnemonic::And, _, Some(mask @ ..0)) if target == RSP => Effect::Align((!mask).cast_unsigned()),
        _ => side_effect_of(decoded, base),
    }
}

fn side_effect_of(decoded: &Decoded, base: Operand) -> Effect {
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(decoded).used_registers();
    let writes = |register| {
        used.iter().any(|used| {
            used.register().full_register() == register
                && !matches!(used.access(), OpAccess::Read | OpAccess::CondRead | OpAccess::None)
        })
    };
    match decoded.stack_pointer_increment() {
        _ if writes(base) => Effect::LoseBase,
        0 if writes(RSP) => Effect::Replace,
        0 => Effect::None,
        increment => Effect::Grow(-i64::from(increment)),
    }
}

/// To guard against clashes of stacks, GCC and LLVM make a large frame in a loop that touches each page, down to a
/// limit in r11. If that begins at `first`, gives the frame's size, and leaves `rest` after the loop.
fn size_of_probed_frame(first: &Decoded, rest: &mut Decoder) -> Option<i64> {
    let is = |decoded: &Decoded, mnemonic, target| decoded.mnemonic() == mnemonic && decoded.op0_register() == target;
    let size = match copied_by(first).filter(|_| first.op0_register() == R11)? {
        (RSP, 0) => number_in(&Some(rest.decode()).filter(|second| is(second, Mnemonic::Sub, R11))?)?,
        (RSP, offset) => -offset,
        _ => return None,
    };
    let [lower, _touch, compare, repeat] = std::array::from_fn(|_| rest.decode());
    let is_loop = is(&lower, Mnemonic::Sub, RSP)
        && is(&compare, Mnemonic::Cmp, RSP)
        && compare.op1_register() == R11
        && repeat.mnemonic() == Mnemonic::Jne
        && repeat.near_branch_target() == lower.ip();
    is_loop.then_some(size)
}
