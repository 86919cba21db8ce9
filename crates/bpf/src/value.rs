//! What programs compute with: values, the operations and conditions on them, and the kernel's helpers.

use crate::map::Map;
use oxperf_base::Address;
use std::os::fd::{AsFd, AsRawFd, RawFd};

/// A word in a program that is being written.
#[derive(Clone, Copy)]
pub enum Value {
    Number(u64),
    /// The contents of a slot, which is at this offset from the end of the stack.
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

impl From<Address> for Value {
    fn from(address: Address) -> Self {
        Self::Number(address.0)
    }
}

impl From<&Map> for Value {
    fn from(map: &Map) -> Self {
        Self::Map(map.as_fd().as_raw_fd())
    }
}

/// On unsigned words. Each has the number that it has in an opcode.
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

/// Between unsigned words. Each has the number that it has in an opcode.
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

/// What a jump depends on.
#[derive(Clone, Copy)]
pub struct Condition {
    pub left: Value,
    pub relation: Relation,
    pub right: Value,
}

impl Value {
    /// The condition that this stands in a relation to `other`.
    pub fn compared(self, relation: Relation, other: impl Into<Self>) -> Condition {
        Condition { left: self, relation, right: other.into() }
    }

    /// `==`
    pub fn is(self, other: impl Into<Self>) -> Condition {
        self.compared(Relation::Equal, other)
    }

    /// `!=`
    pub fn is_not(self, other: impl Into<Self>) -> Condition {
        self.compared(Relation::Unequal, other)
    }

    /// `>`
    pub fn exceeds(self, other: impl Into<Self>) -> Condition {
        self.compared(Relation::Greater, other)
    }

    /// Any of the bits is set.
    pub fn has(self, bits: impl Into<Self>) -> Condition {
        self.compared(Relation::SharesBits, bits)
    }
}

/// The functions that the kernel offers to programs, with the numbers of `enum bpf_func_id`.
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
