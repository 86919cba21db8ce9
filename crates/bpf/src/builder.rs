//! Writes programs with named values, conditions and bounded loops. Raw instructions exist only here.
//!
//! Every value lives in a slot of the stack, which is free again when the block that made it ends. Registers hold
//! nothing from one operation to the next, so there is nothing to allocate or to save around calls.

use crate::btf::Member;
use crate::object::Map;
use oxperf_base::{Error, Result};
use std::os::fd::{AsRawFd, RawFd};

const STACK_SIZE: i16 = 512;
const FRAME: u8 = 10;

#[derive(Clone, Copy)]
pub enum Value {
    Number(u64),
    Slot(i16),
    /// The address of a slot.
    Buffer(i16),
    Map(RawFd),
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

impl From<&Map> for Value {
    fn from(map: &Map) -> Self {
        Self::Map(map.0.descriptor.as_raw_fd())
    }
}

#[derive(Clone, Copy)]
pub enum Operation {
    Add = 0x00,
    Subtract = 0x10,
    Multiply = 0x20,
    Divide = 0x30,
    Or = 0x40,
    And = 0x50,
    ShiftLeft = 0x60,
    ShiftRight = 0x70,
}

/// Between unsigned words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Equal = 0x10,
    Greater = 0x20,
    AtLeast = 0x30,
    SharesBits = 0x40,
    Unequal = 0x50,
    Less = 0xa0,
    AtMost = 0xb0,
}

#[derive(Clone, Copy)]
pub struct Condition(pub Value, pub Relation, pub Value);

impl Value {
    pub fn is(self, other: impl Into<Self>) -> Condition {
        Condition(self, Relation::Equal, other.into())
    }

    pub fn is_not(self, other: impl Into<Self>) -> Condition {
        Condition(self, Relation::Unequal, other.into())
    }

    pub fn exceeds(self, other: impl Into<Self>) -> Condition {
        Condition(self, Relation::Greater, other.into())
    }

    pub fn has(self, bits: impl Into<Self>) -> Condition {
        Condition(self, Relation::SharesBits, bits.into())
    }
}

#[derive(Clone, Copy)]
pub enum Helper {
    Lookup = 1,
    Update = 2,
    Delete = 3,
    MonotonicTime = 5,
    Cpu = 8,
    ProcessAndThread = 14,
    GroupAndUser = 15,
    ReadBareCount = 22,
    Output = 25,
    StackId = 27,
    Task = 35,
    ReadCounter = 55,
    Stack = 67,
    ReadUser = 112,
    ReadKernel = 113,
    ReadUserText = 114,
    CopyFromUser = 148,
}

#[derive(Clone, Copy)]
pub struct Label(usize);

pub struct Builder {
    code: Vec<u64>,
    /// Each label's position, and the jumps to it.
    labels: Vec<(usize, Vec<usize>)>,
    top: i16,
    is_too_large: bool,
    /// The verifier refuses code that nothing leads to, so none is written.
    is_reachable: bool,
    pub context: Value,
}

fn size_code(size: u32) -> u8 {
    match size {
        1 => 0x10,
        2 => 0x08,
        4 => 0x00,
        _ => 0x18,
    }
}

impl Builder {
    pub(crate) fn new() -> Self {
        let mut builder = Self {
            code: Vec::new(),
            labels: Vec::new(),
            top: 0,
            is_too_large: false,
            is_reachable: true,
            context: 0.into(),
        };
        builder.context = builder.keep(1);
        builder
    }

    pub(crate) fn finish(mut self) -> Result<Vec<u64>> {
        self.exit(0);
        for (position, jumps) in &self.labels {
            for jump in jumps {
                let distance = i16::try_from(*position as isize - *jump as isize - 1);
                self.is_too_large |= distance.is_err();
                self.code[*jump] |= u64::from(distance.unwrap_or(0) as u16) << 16;
            }
        }
        if self.is_too_large {
            Err(Error::new("the BPF program would be too large").help("ask for less at once"))
        } else {
            Ok(self.code)
        }
    }

    fn emit(&mut self, opcode: u8, to: u8, from: u8, offset: i16, immediate: u32) {
        let registers = u64::from(to | from << 4);
        let instruction =
            u64::from(opcode) | registers << 8 | u64::from(offset as u16) << 16 | u64::from(immediate) << 32;
        self.code.extend(self.is_reachable.then_some(instruction));
    }

    fn fetch(&mut self, register: u8, value: Value) {
        let (source, wide) = match value {
            Value::Number(number @ ..=0x7fff_ffff) => return self.emit(0xb7, register, 0, 0, number as u32),
            Value::Slot(slot) => return self.emit(0x79, register, FRAME, slot, 0),
            Value::Buffer(slot) => {
                self.emit(0xbf, register, FRAME, 0, 0);
                return self.emit(0x07, register, 0, 0, slot as u32);
            }
            Value::Number(number) => (0, number),
            Value::Map(descriptor) => (1, descriptor as u64),
        };
        self.emit(0x18, register, source, 0, wide as u32);
        self.emit(0, 0, 0, 0, (wide >> 32) as u32);
    }

    /// An instruction on register 1 and a value.
    fn combine(&mut self, opcode: u8, value: Value) {
        if let Value::Number(number @ ..=0x7fff_ffff) = value {
            return self.emit(opcode, 1, 0, 0, number as u32);
        }
        self.fetch(2, value);
        self.emit(opcode | 0x08, 1, 2, 0, 0);
    }

    fn reserve(&mut self, words: usize) -> i16 {
        self.top = self.top.saturating_sub(8 * words as i16);
        self.is_too_large |= self.top < -STACK_SIZE;
        self.top
    }

    fn keep(&mut self, register: u8) -> Value {
        let slot = self.reserve(1);
        self.emit(0x7b, FRAME, register, slot, 0);
        Value::Slot(slot)
    }

    pub fn variable(&mut self, value: impl Into<Value>) -> Value {
        self.fetch(1, value.into());
        self.keep(1)
    }

    pub fn set(&mut self, variable: Value, value: impl Into<Value>) {
        let Value::Slot(slot) = variable else { unreachable!("only a variable is set") };
        self.fetch(1, value.into());
        self.emit(0x7b, FRAME, 1, slot, 0);
    }

    pub fn change(&mut self, variable: Value, operation: Operation, operand: impl Into<Value>) {
        self.scope(|code| {
            let changed = code.compute(variable, operation, operand);
            code.set(variable, changed);
        });
    }

    /// The address of a copy of some words.
    pub fn buffer(&mut self, words: &[Value]) -> Value {
        let buffer = Value::Buffer(self.reserve(words.len()));
        (0..).zip(words).for_each(|(index, word)| self.store(buffer, index, *word));
        buffer
    }

    pub fn compute(&mut self, left: Value, operation: Operation, right: impl Into<Value>) -> Value {
        self.fetch(1, left);
        self.combine(0x07 | operation as u8, right.into());
        self.keep(1)
    }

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
        self.fetch(1, address);
        self.emit(0x79, 1, 1, 8 * word as i16, 0);
        self.keep(1)
    }

    fn write(&mut self, opcode: u8, address: Value, word: usize, value: Value) {
        self.fetch(1, address);
        self.fetch(2, value);
        self.emit(opcode, 1, 2, 8 * word as i16, 0);
    }

    pub fn store(&mut self, address: Value, word: usize, value: impl Into<Value>) {
        self.write(0x7b, address, word, value.into());
    }

    /// Stores the low half of a value, at an offset in bytes.
    pub fn store_half(&mut self, address: Value, offset: usize, value: Value) {
        self.fetch(1, address);
        self.fetch(2, value);
        self.emit(0x63, 1, 2, offset as i16, 0);
    }

    pub fn add_atomically(&mut self, address: Value, word: usize, value: impl Into<Value>) {
        self.write(0xdb, address, word, value.into());
    }

    /// Up to a word from anywhere in the kernel, or 0 if nothing is there.
    pub fn read(&mut self, address: Value, offset: u32, size: u32) -> Value {
        let (slot, size) = (self.reserve(1), size.min(8));
        self.scope(|code| {
            let source = code.offset(address, offset);
            code.call(Helper::ReadKernel, &[Value::Buffer(slot), u64::from(size).into(), source]);
        });
        if size < 8 {
            self.emit(0x61 | size_code(size), 1, FRAME, slot, 0);
            self.emit(0x7b, FRAME, 1, slot, 0);
        }
        Value::Slot(slot)
    }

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

    fn invoke(&mut self, source: u8, id: u32, arguments: &[Value]) -> Value {
        (1..).zip(arguments).for_each(|(register, argument)| self.fetch(register, *argument));
        self.emit(0x85, 0, source, 0, id);
        self.keep(0)
    }

    pub fn call(&mut self, helper: Helper, arguments: &[Value]) -> Value {
        self.invoke(0, helper as u32, arguments)
    }

    /// `id` is the function's in the kernel's BTF.
    pub fn call_kernel(&mut self, id: u32, arguments: &[Value]) -> Value {
        self.invoke(2, id, arguments)
    }

    /// Gives the address of the value, or 0.
    pub fn lookup(&mut self, map: &Map, key: &[Value]) -> Value {
        let key = self.buffer(key);
        self.call(Helper::Lookup, &[map.into(), key])
    }

    /// Like [`Self::lookup`], but a missing entry is first made from the first value of `zeros`.
    pub fn lookup_or_add(&mut self, map: &Map, key: &[Value], zeros: &Map) -> Value {
        const ONLY_IF_MISSING: u64 = 1;
        let key = self.buffer(key);
        let entry = self.call(Helper::Lookup, &[map.into(), key]);
        self.when(entry.is(0), |code| {
            code.with_entry(zeros, 0.into(), |code, zeros| {
                _ = code.call(Helper::Update, &[map.into(), key, zeros, ONLY_IF_MISSING.into()])
            });
            let added = code.call(Helper::Lookup, &[map.into(), key]);
            code.set(entry, added);
        });
        entry
    }

    pub fn with_entry(&mut self, map: &Map, key: Value, body: impl FnOnce(&mut Self, Value)) {
        self.scope(|code| {
            let entry = code.lookup(map, &[key]);
            code.when(entry.is_not(0), |code| body(code, entry));
        });
    }

    pub fn delete(&mut self, map: &Map, key: &[Value]) {
        self.scope(|code| {
            let key = code.buffer(key);
            code.call(Helper::Delete, &[map.into(), key]);
        });
    }

    /// Adds an entry or replaces it. Gives 0 on success.
    pub fn update(&mut self, map: &Map, key: &[Value], value: &[Value]) -> Value {
        let (key, value) = (self.buffer(key), self.buffer(value));
        self.call(Helper::Update, &[map.into(), key, value, 0.into()])
    }

    /// Adds one to an entry of an array.
    pub fn count(&mut self, map: &Map, index: u64) {
        self.with_entry(map, index.into(), |code, counter| code.add_atomically(counter, 0, 1));
    }

    pub fn label(&mut self) -> Label {
        self.labels.push((0, Vec::new()));
        Label(self.labels.len() - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.labels[label.0].0 = self.code.len();
        self.is_reachable |= !self.labels[label.0].1.is_empty();
    }

    fn aim_last_at(&mut self, label: Label) {
        self.labels[label.0].1.extend(self.is_reachable.then_some(self.code.len() - 1));
    }

    pub fn jump(&mut self, label: Label) {
        self.emit(0x05, 0, 0, 0, 0);
        self.aim_last_at(label);
        self.is_reachable = false;
    }

    pub fn jump_if(&mut self, Condition(left, relation, right): Condition, label: Label) {
        self.fetch(1, left);
        self.combine(0x05 | relation as u8, right);
        self.aim_last_at(label);
    }

    pub fn jump_unless(&mut self, Condition(left, relation, right): Condition, label: Label) {
        let opposite = match relation {
            Relation::Equal => Relation::Unequal,
            Relation::Unequal => Relation::Equal,
            Relation::Greater => Relation::AtMost,
            Relation::AtMost => Relation::Greater,
            Relation::AtLeast => Relation::Less,
            Relation::Less => Relation::AtLeast,
            Relation::SharesBits => {
                return self.scope(|code| {
                    let shared = code.compute(left, Operation::And, right);
                    code.jump_if(shared.is(0), label);
                });
            }
        };
        self.jump_if(Condition(left, opposite, right), label);
    }

    /// The values that `body` makes end with it.
    pub fn scope(&mut self, body: impl FnOnce(&mut Self)) {
        let top = self.top;
        body(self);
        self.top = top;
    }

    /// `body` is given the label of its end, to leave early by.
    pub fn block(&mut self, body: impl FnOnce(&mut Self, Label)) {
        let end = self.label();
        self.scope(|code| body(code, end));
        self.place(end);
    }

    pub fn when(&mut self, condition: Condition, body: impl FnOnce(&mut Self)) {
        self.block(|code, end| {
            code.jump_unless(condition, end);
            body(code);
        });
    }

    /// `body` is given the number of the turn.
    pub fn repeat(&mut self, times: usize, body: impl FnOnce(&mut Self, Value)) {
        self.scope(|code| {
            let (turn, start) = (code.variable(0), code.label());
            code.place(start);
            code.scope(|code| body(code, turn));
            code.change(turn, Operation::Add, 1);
            code.jump_if(Condition(turn, Relation::Less, (times as u64).into()), start);
        });
    }

    pub fn exit(&mut self, result: u64) {
        self.fetch(0, result.into());
        self.emit(0x95, 0, 0, 0, 0);
        self.is_reachable = false;
    }

    pub fn exit_if(&mut self, condition: Condition, result: u64) {
        self.when(condition, |code| code.exit(result));
    }
}
