//! The interpreter: its frames, and the parts of its code that run before a frame is there.

use super::layout::InterpreterLayout;
use super::machine::{self, IS_ARM};
use super::naming;
use super::sections::Code;
use super::tables::read_text;
use crate::{Memory, Registers, Snapshot};
use oxperf_base::{Address, LanguageFunction};
use std::ops::Range;
use std::sync::Arc;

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
pub enum Progress<'a> {
    /// The frame pointer is still the caller's.
    Entering,
    /// It will make none, since it has a routine of its own for the method.
    Intrinsic(&'a Arc<LanguageFunction>),
    /// The frame pointer is the method's, though not all slots need be filled.
    Linked,
}

/// Its code.
pub struct Interpreter {
    /// In each entry for a kind of method, what comes before the frame is linked.
    preambles: Vec<Range<Address>>,
    /// The entries that make no frame.
    intrinsics: Vec<(Range<Address>, Arc<LanguageFunction>)>,
}

impl Interpreter {
    /// `code` is all of its blob's.
    pub fn read(code: &Code, layout: &InterpreterLayout, memory: &dyn Memory) -> Option<Self> {
        let mut start = memory.pointer(layout.buffer.within(memory.pointer(layout.queue)?))?;
        let (mut preambles, mut intrinsics) = (Vec::new(), Vec::new());
        for _ in 0..MOST_CODELETS {
            let rest = code.from(start);
            let size = layout.codelet_size.of(rest).filter(|size| *size != 0);
            let Some(codelet) = size.and_then(|size| rest.get(..size as usize)) else { break };
            let description = layout.codelet_description.of(codelet).and_then(|text| read_text(memory, Address(text)));
            let end = start.plus(codelet.len() as u64);
            if let Some((_, kind)) = description.unwrap_or_default().split_once("method entry point (kind = ") {
                match machine::interpreter_preamble_length(codelet) {
                    Some(length) => preambles.push(start..start.plus(length as u64)),
                    None => intrinsics.push((start..end, Arc::new(naming::stub(kind.trim_end_matches(')'))))),
                }
            }
            start = end;
        }
        Some(Self { preambles, intrinsics })
    }

    /// How far it has got at an instruction.
    pub fn progress_at(&self, ip: Address) -> Progress<'_> {
        if let Some((_, name)) = self.intrinsics.iter().find(|(range, _)| range.contains(&ip)) {
            return Progress::Intrinsic(name);
        }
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
