//! What x86 instructions do to the registers and the stack, along one way through a function.

use super::value::{Origin, Value};
use crate::unwind::arch::{Arch, Register, X86, X86_64};
use crate::unwind::rule::{FrameAddress, Row, Saved, SavedRegister};
use iced_x86::Register::{R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP};
use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register as Operand};
use oxperf_base::Address;
use std::collections::BTreeMap;

/// What the search needs to know about one of x86's two widths.
pub struct Width {
    pub arch: &'static Arch,
    /// The general registers by their widest names, in the order of DWARF's numbers.
    pub registers: &'static [Operand],
    /// Those that a function must leave as it found them.
    preserved: &'static [Operand],
}

pub const WIDE: Width = Width {
    arch: &X86_64,
    registers: &[RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15],
    preserved: &[RBX, RBP, R12, R13, R14, R15],
};
pub const NARROW: Width =
    Width { arch: &X86, registers: &[RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI], preserved: &[RBX, RBP, RSI, RDI] };

impl Width {
    /// That of the register which an operand is a part of.
    fn number_of(&self, operand: Operand) -> Option<Register> {
        self.registers.iter().position(|known| *known == operand.full_register()).map(|number| Register(number as u8))
    }

    fn is_whole(&self, operand: Operand) -> bool {
        operand.size() as u64 == self.arch.word_size
    }
}

/// One way through the code, as far as it has been followed.
#[derive(Clone)]
pub struct Path {
    width: &'static Width,
    /// Of the next instruction.
    pub address: Address,
    /// The registers that have changed.
    registers: BTreeMap<Register, Value>,
    /// What it has stored, by address.
    memory: BTreeMap<Value, Value>,
    pub has_called: bool,
}

impl Path {
    pub fn new(width: &'static Width, address: Address) -> Self {
        Self { width, address, registers: BTreeMap::new(), memory: BTreeMap::new(), has_called: false }
    }

    fn get(&self, register: Register) -> Value {
        self.registers.get(&register).copied().unwrap_or(Value::of(register))
    }

    fn value_of(&self, operand: Operand) -> Value {
        let register = self.width.number_of(operand).filter(|_| self.width.is_whole(operand));
        register.map_or(Value::Unknown, |register| self.get(register))
    }

    fn set(&mut self, operand: Operand, value: Value) {
        let Some(register) = self.width.number_of(operand) else { return };
        let mut value = if self.width.is_whole(operand) { value } else { Value::Unknown };
        if register == self.width.arch.stack_pointer && value == Value::Unknown {
            value = Value::Sum(Origin::Lost(self.address), 0);
        }
        self.registers.insert(register, value);
    }

    /// The address of an instruction's operand in memory.
    fn place_of(&self, instruction: &Instruction) -> Value {
        if instruction.memory_index() != Operand::None {
            return Value::Unknown;
        }
        self.value_of(instruction.memory_base()).plus(instruction.memory_displacement32().cast_signed().into())
    }

    fn top(&self) -> Value {
        self.get(self.width.arch.stack_pointer).plus(0)
    }

    fn load(&self, place: Value) -> Value {
        let Value::Sum(origin, offset) = place else { return Value::Unknown };
        self.memory.get(&place).copied().unwrap_or(Value::Loaded(origin, offset))
    }

    pub fn stored_words(&self) -> usize {
        self.memory.len()
    }

    fn word_size(&self) -> i64 {
        self.width.arch.word_size.cast_signed()
    }

    pub fn push(&mut self, value: Value) {
        let top = self.top().plus(-self.word_size());
        self.registers.insert(self.width.arch.stack_pointer, top);
        self.memory.insert(top, value);
    }

    pub fn pop(&mut self) -> Value {
        let top = self.top();
        self.registers.insert(self.width.arch.stack_pointer, top.plus(self.word_size()));
        self.load(top)
    }

    /// Goes on after a call, which may have changed all registers that it need not preserve.
    pub fn pass_call(&mut self) {
        self.has_called = true;
        for operand in self.width.registers {
            if *operand != RSP && !self.width.preserved.contains(operand) {
                self.set(*operand, Value::Unknown);
            }
        }
    }

    /// Carries out an instruction that goes on to the next.
    pub fn apply(&mut self, instruction: &Instruction, effects: &mut InstructionInfoFactory) {
        let Arch { stack_pointer, frame_pointer, .. } = *self.width.arch;
        let target = instruction.op0_register();
        // Those of 32 bits are extended with zeros.
        let number = instruction.try_immediate(1).ok().map(|bits| i64::from(bits as i32));
        let source = || match instruction.op1_kind() {
            OpKind::Memory => self.load(self.place_of(instruction)),
            _ => self.value_of(instruction.op1_register()),
        };
        let result = match (instruction.mnemonic(), number) {
            (Mnemonic::Push | Mnemonic::Pushfd | Mnemonic::Pushfq, _) => return self.push(self.value_of(target)),
            (Mnemonic::Pop | Mnemonic::Popfd | Mnemonic::Popfq, _) => self.pop(),
            (Mnemonic::Leave, _) => {
                self.registers.insert(stack_pointer, self.get(frame_pointer));
                let saved = self.pop();
                self.registers.insert(frame_pointer, saved);
                return;
            }
            (Mnemonic::Mov, _) if instruction.op0_kind() == OpKind::Memory => {
                self.memory.insert(self.place_of(instruction), source());
                return;
            }
            (Mnemonic::Mov, _) => source(),
            (Mnemonic::Lea, _) => self.place_of(instruction),
            (Mnemonic::Add, Some(number)) => self.value_of(target).plus(number),
            (Mnemonic::Sub, Some(number)) => self.value_of(target).plus(-number),
            _ => {
                for used in effects.info(instruction).used_registers() {
                    if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead | OpAccess::None) {
                        self.set(used.register(), Value::Unknown);
                    }
                }
                return;
            }
        };
        self.set(target, result);
    }

    /// Whether a `ret` here would be a jump to an address that the code has put there, as in a retpoline.
    pub fn has_replaced_return(&self) -> bool {
        self.memory.get(&self.top()).is_some_and(|stored| !matches!(stored, Value::Loaded(..)))
    }

    /// For a path that has come to a return. `None` if that takes its address from no known place.
    pub fn row_at_return(&self) -> Option<Row> {
        let arch = self.width.arch;
        let Value::Loaded(origin, return_at @ 0..) = self.load(self.top()) else { return None };
        let offset = return_at.checked_add(self.word_size())?;
        let mut saved = vec![SavedRegister { register: arch.return_address, place: Saved::At(-self.word_size()) }];
        for register in self.width.preserved.iter().filter_map(|operand| self.width.number_of(*operand)) {
            let place = match self.get(register) {
                value if value == Value::of(register) => continue,
                Value::Loaded(from, at) if from == origin => Saved::At(at.wrapping_sub(offset)),
                _ => Saved::Undefined,
            };
            saved.push(SavedRegister { register, place });
        }
        Some(Row { frame_address: origin.frame_address(offset)?, saved, return_register: arch.return_address })
    }

    /// For a path that began at the function's first instruction: the row that holds where it is now.
    pub fn row_by_entry(&self) -> Option<Row> {
        let arch = self.width.arch;
        // From the frame address, which is a word above the stack pointer at the entry.
        let offset_of = |value| match value {
            Value::Sum(Origin::Register(base), offset) if base == arch.stack_pointer => {
                offset.checked_sub(self.word_size())
            }
            _ => None,
        };
        let based_on = |base| Some(FrameAddress::Register { base, offset: offset_of(self.get(base))?.checked_neg()? });
        let frame_address = based_on(arch.stack_pointer).or_else(|| based_on(arch.frame_pointer))?;
        let mut saved = vec![SavedRegister { register: arch.return_address, place: Saved::At(-self.word_size()) }];
        for register in self.width.preserved.iter().filter_map(|operand| self.width.number_of(*operand)) {
            if self.get(register) != Value::of(register) {
                let mut copies = self.memory.iter().filter(|(_, stored)| **stored == Value::of(register));
                let place = copies.find_map(|(place, _)| offset_of(*place)).map_or(Saved::Undefined, Saved::At);
                saved.push(SavedRegister { register, place });
            }
        }
        Some(Row { frame_address, saved, return_register: arch.return_address })
    }
}
