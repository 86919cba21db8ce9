//! The interpreter: its frames, and the parts of its code that run before a frame is there.

use super::blob::Code;
use super::layout::InterpreterLayout;
use super::machine::{self, IS_ARM};
use super::tables::read_text;
use crate::{Memory, Registers, Snapshot};
use oxperf_base::Address;
use std::ops::Range;

/// There is one for each bytecode, and some dozens more.
const MOST_CODELETS: usize = 1000;

/// The slots of a frame, in bytes below its frame pointer. Not every version's tables have them.
const CALLERS_STACK_POINTER: u64 = 8;
const METHOD: u64 = 3 * 8;
const BYTECODE_POINTER: u64 = if IS_ARM { 9 * 8 } else { 8 * 8 };
/// A method has at most 65535 local variables, which lie between its frame and its caller's.
const MOST_LOCALS: u64 = 8 << 16;

/// How far the interpreter has got with the frame of a method.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// The frame pointer is still the caller's.
    Entering,
    /// The frame pointer is the method's, though not all slots need be filled.
    Linked,
}

/// Its code.
pub struct Interpreter {
    /// In each entry for a kind of method, what comes before the frame is linked. Some intrinsics never make one.
    preambles: Vec<Range<Address>>,
}

impl Interpreter {
    /// `code` is all of its blob's.
    pub fn read(code: &Code, layout: &InterpreterLayout, memory: &dyn Memory) -> Option<Self> {
        let mut start = memory.pointer(layout.buffer.within(memory.pointer(layout.queue)?))?;
        let mut preambles = Vec::new();
        for _ in 0..MOST_CODELETS {
            let rest = code.from(start);
            let size = layout.codelet_size.of(rest).filter(|size| *size != 0);
            let Some(codelet) = size.and_then(|size| rest.get(..size as usize)) else { break };
            let description = layout.codelet_description.of(codelet).and_then(|text| read_text(memory, Address(text)));
            if description.is_some_and(|description| description.contains("method entry point")) {
                let length = machine::interpreter_preamble_length(codelet).unwrap_or(codelet.len());
                preambles.push(start..start.plus(length as u64));
            }
            start = start.plus(codelet.len() as u64);
        }
        Some(Self { preambles })
    }

    /// How far it has got at an instruction.
    pub fn progress_at(&self, ip: Address) -> Progress {
        if self.preambles.iter().any(|range| range.contains(&ip)) { Progress::Entering } else { Progress::Linked }
    }
}

/// The frame of an interpreted method. What is `None` is not in the snapshot.
#[derive(Clone, Copy)]
pub struct InterpretedFrame<'a> {
    pub frame_pointer: Address,
    pub stack: Snapshot<'a>,
}

impl InterpretedFrame<'_> {
    fn slot(&self, below: u64) -> Option<Address> {
        self.stack.word(self.frame_pointer.minus(below)).map(Address)
    }

    /// Its `Method*`.
    pub fn method(&self) -> Option<Address> {
        self.slot(METHOD)
    }

    /// Where it stood when it last called something.
    pub fn bytecode_pointer(&self) -> Option<Address> {
        self.slot(BYTECODE_POINTER)
    }

    /// The caller's stack pointer is stored, since arguments and local variables have been put below it.
    pub fn caller(&self) -> Option<Registers> {
        Some(Registers {
            ip: Address(self.stack.word(self.frame_pointer.plus(8))?),
            stack_pointer: self.slot(CALLERS_STACK_POINTER)?,
            frame_pointer: self.slot(0),
        })
    }

    /// Whether `caller` is where the caller of such a frame can be.
    pub fn can_be_called_by(&self, caller: &Registers) -> bool {
        caller.stack_pointer.bytes_from(self.frame_pointer) <= MOST_LOCALS
    }
}
