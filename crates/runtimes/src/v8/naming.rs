//! What a frame of JavaScript is called, by its slots and its code.

use super::code::{Code, Optimized};
use super::functions::{Bytecode, Callee, Functions};
use super::heap::{Heap, Tagged};
use crate::Snapshot;
use oxperf_base::{Address, LanguageFrame, Tier};
use std::sync::Arc;

/// How far below the frame pointer each slot is.
const CONTEXT_OR_MARKER: u64 = 8;
const CLOSURE: u64 = 16;
const BYTECODE: u64 = 32;
const BYTECODE_OFFSET: u64 = 40;

/// The fixed part of a frame. What is not yet pushed is `None`.
#[derive(Clone, Copy)]
pub struct Slots {
    context_or_marker: Option<Tagged>,
    closure: Option<Tagged>,
    bytecode: Option<Tagged>,
    /// Only an interpreted function has an integer here.
    bytecode_offset: Option<Tagged>,
}

impl Slots {
    pub fn read(stack: &Snapshot, stack_pointer: Address, frame_pointer: Address) -> Self {
        let slot = |below| {
            let address = Some(frame_pointer.minus(below)).filter(|address| *address >= stack_pointer);
            stack.word(address?).map(Tagged)
        };
        Self {
            context_or_marker: slot(CONTEXT_OR_MARKER),
            closure: slot(CLOSURE),
            bytecode: slot(BYTECODE),
            bytecode_offset: slot(BYTECODE_OFFSET),
        }
    }

    /// Whether a closure runs in this frame, be it a builtin's.
    pub fn has_closure(&self) -> bool {
        [self.context_or_marker, self.closure].iter().all(|slot| slot.and_then(Tagged::address).is_some())
    }

    /// Whether C++ has called into V8 here, to call a function or a constructor.
    pub fn is_entry(&self) -> bool {
        matches!(self.context_or_marker, Some(Tagged(2 | 4)))
    }
}

/// The interpreter's registers, which are ahead of the frame in a handler that was interrupted.
#[derive(Clone, Copy)]
pub struct InterpreterRegisters {
    pub bytecode: Tagged,
    pub offset: u64,
}

/// Names one frame. `None` means that what was read does not agree with the sample.
pub struct Naming<'a> {
    pub heap: Heap<'a>,
    pub functions: &'a mut Functions,
    pub slots: Slots,
}

impl Naming<'_> {
    pub fn callee(&mut self) -> Option<Callee> {
        self.functions.of_closure(&self.heap, self.slots.closure?, self.slots.context_or_marker?)
    }

    /// Whether the frame is known to be another function's than the one that was compiled.
    pub fn contradicts(&mut self, optimized: &Optimized) -> bool {
        match self.callee() {
            Some(Callee::Scripted(function)) => function.source != optimized.function.source,
            Some(Callee::Native) => true,
            None => false,
        }
    }

    pub fn optimized(&mut self, code: &Code, optimized: &Optimized, offset: u32) -> Option<Vec<LanguageFrame>> {
        if code.is_new(self.heap.time) && self.contradicts(optimized) {
            return None;
        }
        optimized.frames_at(offset)
    }

    pub fn baseline(&mut self, bytecode_offset: Option<u32>) -> Option<LanguageFrame> {
        let Some(bytecode) = self.bytecode() else { return self.by_closure(Tier::Baseline) };
        Some(bytecode.function.frame(bytecode_offset.and_then(|offset| bytecode.positions.at(offset)), Tier::Baseline))
    }

    /// For an interpreted function, and for any whose instruction is not known.
    pub fn by_slots(&mut self, registers: Option<InterpreterRegisters>) -> Option<LanguageFrame> {
        let saved = self.slots.bytecode_offset.and_then(Tagged::count);
        let Some(bytecode) = self.bytecode() else { return self.by_closure(Tier::Compiled) };
        let Some(saved) = saved else { return Some(bytecode.function.frame(None, Tier::Baseline)) };
        // The interpreter counts from the pointer to the array. A handler may be using its register for something else.
        let header = self.heap.layout.bytecode_header as u64;
        let within = |offset: u64| offset.checked_add(1)?.checked_sub(header).filter(|at| *at < bytecode.length as u64);
        let live = registers.filter(|registers| Some(registers.bytecode) == self.slots.bytecode);
        let offset = live.and_then(|registers| within(registers.offset)).or(within(saved as u64));
        Some(bytecode.function.frame(offset.and_then(|offset| bytecode.positions.at(offset as u32)), Tier::Interpreted))
    }

    pub fn is_interpreted(&mut self) -> bool {
        self.slots.has_closure()
            && self.slots.bytecode_offset.and_then(Tagged::count).is_some()
            && self.bytecode().is_some()
    }

    fn bytecode(&mut self) -> Option<Arc<Bytecode>> {
        self.functions.of_bytecode(&self.heap, self.slots.bytecode?, self.slots.closure?)
    }

    fn by_closure(&mut self, tier: Tier) -> Option<LanguageFrame> {
        // The frame's bytecode is still there, and the closure does not lead to it: it is some other function's by now.
        if self.slots.bytecode.and_then(|slot| self.heap.type_of(slot)) == Some(self.heap.layout.types.bytecode) {
            return None;
        }
        match self.callee()? {
            Callee::Scripted(function) => Some(function.frame(None, tier)),
            Callee::Native => None,
        }
    }
}
