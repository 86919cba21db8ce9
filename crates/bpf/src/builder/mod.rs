//! Writes programs with named values, conditions and bounded loops. Nothing else chooses instructions.
//!
//! Every value lives in a slot of the stack, which is free again when the block that made it ends. Registers hold
//! nothing from one operation to the next, so there is nothing to allocate or to save around calls.

mod flow;
mod maps;

use crate::btf::Member;
use crate::instruction::opcode::{
    ADD_ATOMICALLY, ARITHMETIC, CALL, EIGHT_BYTES, FOUR_BYTES, LOAD, LOAD_WIDE, MOVE, ONE_BYTE, STORE, TWO_BYTES,
    WITH_REGISTER,
};
use crate::instruction::{FRAME, Instruction, R0, R1, R2, Register, meaning};
use crate::value::{Helper, Operation, Value};
use oxperf_base::{Error, Result};

const STACK_SIZE: i16 = 512;
/// An immediate is extended by its sign, so a larger number has to be loaded into a register.
const LARGEST_IMMEDIATE: u64 = i32::MAX as u64;

/// A place in the code that can be jumped to before it is known.
#[derive(Clone, Copy)]
pub struct Label(usize);

/// Where a label is, and the positions of the jumps to it.
#[derive(Default)]
struct JumpTarget {
    position: usize,
    jumps: Vec<usize>,
}

/// A program that is being written.
pub struct Builder {
    code: Vec<Instruction>,
    /// By label.
    targets: Vec<JumpTarget>,
    /// The lowest slot that is in use.
    top: i16,
    is_too_large: bool,
    /// The verifier refuses code that nothing leads to, so none is written.
    is_reachable: bool,
    /// The pointer that the kernel calls the program with.
    pub context: Value,
}

fn size_code(size: u32) -> u8 {
    match size {
        1 => ONE_BYTE,
        2 => TWO_BYTES,
        4 => FOUR_BYTES,
        _ => EIGHT_BYTES,
    }
}

impl Builder {
    /// An empty program.
    pub fn new() -> Self {
        let mut builder = Self {
            code: Vec::new(),
            targets: Vec::new(),
            top: 0,
            is_too_large: false,
            is_reachable: true,
            context: 0.into(),
        };
        builder.context = builder.keep(R1);
        builder
    }

    /// Ends the program with the result 0, and fills in the distances of its jumps.
    pub fn finish(mut self) -> Result<Vec<Instruction>> {
        self.exit(0);
        for target in &self.targets {
            for &jump in &target.jumps {
                // Counted from the instruction after the jump.
                match i16::try_from(target.position as isize - (jump as isize + 1)) {
                    Ok(distance) => self.code[jump].offset = distance,
                    Err(_) => self.is_too_large = true,
                }
            }
        }
        if self.is_too_large {
            return Err(Error::new("the BPF program would be too large").help("ask for less at once"));
        }
        Ok(self.code)
    }

    fn emit(&mut self, instruction: Instruction) {
        if self.is_reachable {
            self.code.push(instruction);
        }
    }

    fn fetch(&mut self, register: Register, value: Value) {
        let instruction = |opcode| Instruction::new(opcode).to(register);
        match value {
            Value::Number(number @ ..=LARGEST_IMMEDIATE) => {
                self.emit(instruction(ARITHMETIC | MOVE).with(number as u32))
            }
            Value::Number(number) => self.emit_wide(instruction(LOAD_WIDE), number),
            Value::Slot(slot) => self.emit(instruction(LOAD | EIGHT_BYTES).from(FRAME).at(slot)),
            Value::Buffer(slot) => {
                self.emit(instruction(ARITHMETIC | MOVE | WITH_REGISTER).from(FRAME));
                self.emit(instruction(ARITHMETIC | Operation::Add as u8).with(i32::from(slot).cast_unsigned()));
            }
            Value::Map(descriptor) => {
                self.emit_wide(instruction(LOAD_WIDE).from(meaning::MAP_DESCRIPTOR), descriptor as u64)
            }
        }
    }

    fn emit_wide(&mut self, load: Instruction, number: u64) {
        self.emit(load.with(number as u32));
        self.emit(Instruction::new(0).with((number >> 32) as u32));
    }

    /// An instruction on register 1 and a value.
    fn combine(&mut self, opcode: u8, value: Value) {
        if let Value::Number(number @ ..=LARGEST_IMMEDIATE) = value {
            return self.emit(Instruction::new(opcode).to(R1).with(number as u32));
        }
        self.fetch(R2, value);
        self.emit(Instruction::new(opcode | WITH_REGISTER).to(R1).from(R2));
    }

    fn reserve(&mut self, words: usize) -> i16 {
        self.top = self.top.saturating_sub(8 * words as i16);
        self.is_too_large |= self.top < -STACK_SIZE;
        self.top
    }

    fn save(&mut self, register: Register, slot: i16) {
        self.emit(Instruction::new(STORE | EIGHT_BYTES).to(FRAME).from(register).at(slot));
    }

    /// Saves a register in a new slot.
    fn keep(&mut self, register: Register) -> Value {
        let slot = self.reserve(1);
        self.save(register, slot);
        Value::Slot(slot)
    }

    /// A copy of a value, which can be changed.
    pub fn variable(&mut self, value: impl Into<Value>) -> Value {
        self.fetch(R1, value.into());
        self.keep(R1)
    }

    /// Gives a variable a new value.
    pub fn set(&mut self, variable: Value, value: impl Into<Value>) {
        let Value::Slot(slot) = variable else { unreachable!("only a variable is set") };
        self.fetch(R1, value.into());
        self.save(R1, slot);
    }

    /// `variable = variable OPERATION operand`
    pub fn change(&mut self, variable: Value, operation: Operation, operand: impl Into<Value>) {
        self.scope(|code| {
            let changed = code.compute(variable, operation, operand);
            code.set(variable, changed);
        });
    }

    /// The address of a copy of some words.
    pub fn buffer(&mut self, words: &[Value]) -> Value {
        let buffer = Value::Buffer(self.reserve(words.len()));
        for (index, word) in words.iter().enumerate() {
            self.store(buffer, index, *word);
        }
        buffer
    }

    /// `left OPERATION right`, as a new variable.
    pub fn compute(&mut self, left: Value, operation: Operation, right: impl Into<Value>) -> Value {
        self.fetch(R1, left);
        self.combine(ARITHMETIC | operation as u8, right.into());
        self.keep(R1)
    }

    /// The address that is some bytes further on.
    pub fn offset(&mut self, address: Value, bytes: u32) -> Value {
        if bytes == 0 { address } else { self.compute(address, Operation::Add, u64::from(bytes)) }
    }

    /// The address of an element of an array whose elements are some words long.
    pub fn element(&mut self, array: Value, index: Value, words: usize) -> Value {
        let bytes = self.compute(index, Operation::Multiply, 8 * words as u64);
        self.compute(array, Operation::Add, bytes)
    }

    /// A word of memory that the verifier knows: the context, a buffer or a map's value.
    pub fn load(&mut self, address: Value, word: usize) -> Value {
        self.fetch(R1, address);
        self.emit(Instruction::new(LOAD | EIGHT_BYTES).to(R1).from(R1).at(8 * word as i16));
        self.keep(R1)
    }

    fn write(&mut self, opcode: u8, address: Value, offset: usize, value: Value) {
        self.fetch(R1, address);
        self.fetch(R2, value);
        self.emit(Instruction::new(opcode).to(R1).from(R2).at(offset as i16));
    }

    /// Writes a word of memory that the verifier knows.
    pub fn store(&mut self, address: Value, word: usize, value: impl Into<Value>) {
        self.write(STORE | EIGHT_BYTES, address, 8 * word, value.into());
    }

    /// Stores the low half of a value, at an offset in bytes.
    pub fn store_half(&mut self, address: Value, offset: usize, value: Value) {
        self.write(STORE | FOUR_BYTES, address, offset, value);
    }

    /// Adds to a word that other CPUs may be changing.
    pub fn add_atomically(&mut self, address: Value, word: usize, value: impl Into<Value>) {
        self.write(ADD_ATOMICALLY | EIGHT_BYTES, address, 8 * word, value.into());
    }

    /// Up to a word from anywhere in the kernel, or 0 if nothing is there.
    pub fn read(&mut self, address: Value, offset: u32, size: u32) -> Value {
        let slot = self.reserve(1);
        let size = size.min(8);
        self.scope(|code| {
            let source = code.offset(address, offset);
            code.call(Helper::ReadKernel, &[Value::Buffer(slot), u64::from(size).into(), source]);
        });
        if size < 8 {
            self.emit(Instruction::new(LOAD | size_code(size)).to(R1).from(FRAME).at(slot));
            self.save(R1, slot);
        }
        Value::Slot(slot)
    }

    /// Reads a member of a structure of the kernel.
    pub fn member(&mut self, structure: Value, member: Member) -> Value {
        self.read(structure, member.offset, member.size)
    }

    /// Reads a pointer at each offset in turn.
    pub fn follow(&mut self, start: Value, offsets: &[u32]) -> Value {
        let pointer = self.variable(start);
        for offset in offsets {
            self.scope(|code| {
                let next = code.read(pointer, *offset, 8);
                code.set(pointer, next);
            });
        }
        pointer
    }

    /// A pointer as a plain number, on which the verifier allows all arithmetic.
    pub fn plain(&mut self, pointer: Value) -> Value {
        let copy = self.buffer(&[pointer]);
        self.read(copy, 0, 8)
    }

    fn invoke(&mut self, call: Instruction, arguments: &[Value]) -> Value {
        for (register, argument) in (R1.0..).zip(arguments) {
            self.fetch(Register(register), *argument);
        }
        self.emit(call);
        self.keep(R0)
    }

    /// Gives the helper's result.
    pub fn call(&mut self, helper: Helper, arguments: &[Value]) -> Value {
        self.invoke(Instruction::new(CALL).with(helper as u32), arguments)
    }

    /// `id` is the function's in the kernel's BTF.
    pub fn call_kernel(&mut self, id: u32, arguments: &[Value]) -> Value {
        self.invoke(Instruction::new(CALL).from(meaning::KERNEL_FUNCTION).with(id), arguments)
    }
}
