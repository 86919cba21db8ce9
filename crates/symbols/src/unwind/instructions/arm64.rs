//! Reduces an instruction of arm64. Few encodings can write the stack pointer, so they are matched by their bits.

use super::{Effect, Flow, Instruction, Target};
use crate::unwind::arch::Register;
use oxperf_base::Address;

const SIZE: u64 = 4;
/// In the encodings that are matched here. In others the number stands for zero.
const SP: u32 = 31;

pub(in crate::unwind) fn decode(word: u32, address: Address, base: Option<Register>) -> Instruction {
    let effect = base.map_or(Effect::None, |base| effect_of(word, base.0.into()));
    Instruction { address, next: address.plus(SIZE), flow: flow_of(word, address), effect }
}

fn field(word: u32, lowest: u32, width: u32) -> u32 {
    (word >> lowest) & ((1 << width) - 1)
}

fn signed_field(word: u32, lowest: u32, width: u32) -> i64 {
    ((word << (32 - lowest - width)).cast_signed() >> (32 - width)).into()
}

fn flow_of(word: u32, address: Address) -> Flow {
    let target = |lowest, width| Address(address.0.wrapping_add_signed(4 * signed_field(word, lowest, width)));
    let is = |mask, bits| word & mask == bits;
    match word {
        0xd503_201f => Flow::Padding,
        // `bl` and `b`
        _ if is(0xfc00_0000, 0x9400_0000) => Flow::Call(Target::Direct(target(0, 26))),
        _ if is(0xfc00_0000, 0x1400_0000) => Flow::Jump(Target::Direct(target(0, 26))),
        // `b.cond`, and `cbz` or `cbnz`
        _ if is(0xff00_0000, 0x5400_0000) || is(0x7e00_0000, 0x3400_0000) => Flow::Branch(target(5, 19)),
        // `tbz` or `tbnz`
        _ if is(0x7e00_0000, 0x3600_0000) => Flow::Branch(target(5, 14)),
        // `blr` and `br`, with or without authentication
        _ if is(0xfeff_f000, 0xd63f_0000) => Flow::Call(Target::Computed),
        _ if is(0xfeff_f000, 0xd61f_0000) => Flow::Jump(Target::Computed),
        // `ret`, `brk` and `udf`
        _ if is(0xffff_f000, 0xd65f_0000) || is(0xffe0_001f, 0xd420_0000) || is(0xffff_0000, 0) => Flow::Stop,
        _ => Flow::Next,
    }
}

fn effect_of(word: u32, base: u32) -> Effect {
    let is = |mask, bits| word & mask == bits;
    let (target, source) = (field(word, 0, 5), field(word, 5, 5));
    let is_vector = field(word, 26, 1) == 1;
    let is_load = field(word, 22, 1) == 1 && !is_vector;
    // `add` or `sub` of a number, which is also how the stack pointer is copied
    if is(0xbf80_0000, 0x9100_0000) {
        let number = i64::from(field(word, 10, 12) << (12 * field(word, 22, 1)));
        let added = if field(word, 30, 1) == 1 { -number } else { number };
        return match (target, source) {
            (SP, SP) => Effect::Grow(-added),
            (SP, _) if source == base => Effect::FromBase(added),
            (SP, _) => Effect::Replace,
            (_, SP) if target == base => Effect::SetBase(added),
            _ if target == base => Effect::LoseBase,
            _ => Effect::None,
        };
    }
    // A load or a store of a pair
    if is(0x3a00_0000, 0x2800_0000) {
        let scale = if is_vector { 4 << field(word, 30, 2) } else { 4 << field(word, 31, 1) };
        let writes_back = field(word, 23, 1) == 1;
        if is_load && (target == base || field(word, 10, 5) == base) {
            return Effect::LoseBase;
        }
        return if writes_back && source == SP {
            Effect::Grow(-scale * signed_field(word, 15, 7))
        } else {
            Effect::None
        };
    }
    match word {
        // A load or a store of one register that writes its address back
        _ if is(0x3b20_0400, 0x3800_0400) && is_load && target == base => Effect::LoseBase,
        _ if is(0x3b20_0400, 0x3800_0400) && source == SP => Effect::Grow(-signed_field(word, 12, 9)),
        _ if target != SP => Effect::None,
        // `sub sp, sp, REGISTER`
        _ if is(0xffe0_0000, 0xcb20_0000) && source == SP => Effect::Allocate,
        // Other sums with a register, `and`, `orr` or `eor` with a number, and `addvl` or `addpl`
        _ if is(0xbfe0_0000, 0x8b20_0000) => Effect::Replace,
        _ if is(0x9f80_0000, 0x9200_0000) && field(word, 29, 2) != 3 => Effect::Replace,
        _ if is(0xffa0_f000, 0x0420_5000) => Effect::Replace,
        _ => Effect::None,
    }
}
