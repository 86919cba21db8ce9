//! From one frame to its caller.
//!
//! Builtins often run without a frame, and so does the start and the end of a function. The frame pointer is then the
//! caller's. Where that is a frame of JavaScript, its closure shows that it is not the builtin's. Where it is a stub's,
//! nothing does, and the stub is left out.

use super::builtins::{Builtin, Builtins};
use super::code::{Code, Codes, Kind};
use super::cpu;
use super::functions::{Callee, Functions};
use super::heap::{Heap, Tagged};
use super::naming::{InterpreterRegisters, Naming, Slots};
use crate::{MachineFrame, Names, Registers, Step};
use oxperf_base::{Address, LanguageFrame, LanguageFunction, Tier};
use std::sync::Arc;

/// The most frames that one step passes over.
const MOST_HIDDEN: usize = 32;
/// The most words that code without a frame is taken to have pushed over its return address.
const MOST_PUSHED: u64 = 3;

/// What has been learnt of a process.
pub struct Known {
    pub builtins: Builtins,
    pub codes: Codes,
    pub functions: Functions,
    pub regexp: Arc<LanguageFunction>,
}

/// Names a frame that is not one of C++, and finds its caller.
pub fn step(heap: Heap, known: &mut Known, frame: &MachineFrame, names: &mut Names) -> Step {
    let Registers { ip, stack_pointer, frame_pointer: Some(frame_pointer) } = frame.registers else {
        return Step::Unwind;
    };
    let at = Position { ip: Some(ip), stack_pointer, frame_pointer, is_interrupted: frame.is_interrupted };
    Walk { heap, known, frame, names, interpreter: None }.step(at)
}

#[derive(Clone, Copy)]
struct Position {
    /// `None` where code without a frame had taken its return address off the stack.
    ip: Option<Address>,
    stack_pointer: Address,
    frame_pointer: Address,
    is_interrupted: bool,
}

impl Position {
    /// An address within the instruction that was running, which for a caller is the call.
    fn instruction(&self) -> Option<Address> {
        Some(self.ip?.minus(u64::from(!self.is_interrupted)))
    }
}

/// What an instruction is part of.
enum Place {
    Builtin(Builtin),
    Code(Arc<Code>, u32),
    /// V8's and Node's own C++.
    Native,
    /// WebAssembly, code that has moved, or none of V8's.
    Unknown,
}

struct Walk<'a> {
    heap: Heap<'a>,
    known: &'a mut Known,
    frame: &'a MachineFrame<'a>,
    names: &'a mut Names,
    interpreter: Option<InterpreterRegisters>,
}

impl Walk<'_> {
    /// Takes the plumbing on both sides along with the first frame that has a name, so that none of it is shown.
    fn step(&mut self, mut at: Position) -> Step {
        let mut place = self.place_of(&at);
        let is_hidden = matches!(place, Place::Builtin(_) | Place::Code(..));
        for _ in 0..MOST_HIDDEN {
            at = match self.leave(&at, place) {
                Ok(caller) => caller,
                Err(step) => return step,
            };
            let Some(ip) = at.ip else {
                place = Place::Unknown;
                continue;
            };
            let needs_name = is_hidden && self.names.frames.is_empty() && !self.names.is_in_doubt;
            let slots = self.slots(&at);
            place = match self.known.builtins.at(ip.minus(1)) {
                Some(builtin @ (Builtin::Handler | Builtin::Entry | Builtin::Plumbing)) if !slots.has_closure() => {
                    Place::Builtin(builtin)
                }
                _ if needs_name => self.place_of(&at),
                _ => break,
            };
            if matches!(place, Place::Native) || matches!(place, Place::Unknown) && !slots.has_closure() {
                break;
            }
        }
        let Position { ip: Some(ip), stack_pointer, frame_pointer, .. } = at else { return Step::Unwind };
        Step::Caller(Registers { ip, stack_pointer, frame_pointer: Some(frame_pointer) })
    }

    fn place_of(&mut self, at: &Position) -> Place {
        let Some(address) = at.instruction() else { return Place::Unknown };
        let Known { builtins, codes, functions, .. } = &mut *self.known;
        if let Some(builtin) = builtins.at(address) {
            Place::Builtin(builtin)
        } else if builtins.is_in_file(address) {
            Place::Native
        } else if let Some(code) = codes.at(&self.heap, functions, address) {
            let offset = code.offset_of(address);
            Place::Code(code, offset)
        } else {
            builtins.find_copy(self.heap.memory, address).map_or(Place::Unknown, Place::Builtin)
        }
    }

    fn slots(&self, at: &Position) -> Slots {
        Slots::read(&self.frame.stack, at.stack_pointer, at.frame_pointer)
    }

    fn naming(&mut self, at: &Position) -> Naming<'_> {
        Naming { heap: self.heap, slots: self.slots(at), functions: &mut self.known.functions }
    }

    fn add(&mut self, frames: Option<impl IntoIterator<Item = LanguageFrame>>) {
        match frames {
            Some(frames) => self.names.frames.extend(frames),
            None => self.names.is_in_doubt = true,
        }
    }

    fn add_sourceless(&mut self, function: Arc<LanguageFunction>) {
        self.names.frames.push(LanguageFrame { function, line: 0, tier: Tier::Compiled });
    }

    fn add_by_slots(&mut self, at: &Position) {
        let registers = self.interpreter.take();
        if self.slots(at).has_closure() {
            let frame = self.naming(at).by_slots(registers);
            self.add(frame.map(Some));
        }
    }

    /// Names what runs at a position, and finds its caller.
    fn leave(&mut self, at: &Position, place: Place) -> Result<Position, Step> {
        let frameless = match place {
            Place::Builtin(builtin) => self.in_builtin(at, builtin),
            Place::Code(code, offset) => self.in_code(at, &code, offset),
            Place::Native | Place::Unknown => {
                let mut naming = self.naming(at);
                if naming.is_interpreted() || !matches!(naming.callee(), Some(Callee::Native)) {
                    self.add_by_slots(at);
                }
                None
            }
        };
        frameless.map_or_else(|| self.caller_by_frame_pointer(at), Ok)
    }

    /// Returns the caller, if the frame is not the builtin's own.
    fn in_builtin(&mut self, at: &Position, builtin: Builtin) -> Option<Position> {
        match &builtin {
            Builtin::Entry => return None,
            Builtin::Interpreter => {
                let caller = at.is_interrupted.then(|| self.caller_without_frame(at)).flatten();
                if caller.is_none() {
                    self.add_by_slots(at);
                }
                return caller;
            }
            // In a stripped file, this is how the interpreter is told from the rest.
            Builtin::Plumbing if !at.is_interrupted && self.naming(at).is_interpreted() => {
                return Some(Position { ip: None, ..*at });
            }
            Builtin::Handler | Builtin::Plumbing if at.is_interrupted => {
                let (register, layout) = (self.frame.register, self.heap.layout);
                let registers = register(layout.bytecode_register).zip(register(layout.bytecode_offset_register));
                self.interpreter =
                    registers.map(|(bytecode, offset)| InterpreterRegisters { bytecode: Tagged(bytecode), offset });
            }
            Builtin::Named(function) => self.add_sourceless(function.clone()),
            Builtin::Handler | Builtin::Plumbing => {}
        }
        if !self.slots(at).has_closure() {
            return None;
        }
        let is_own = match builtin {
            Builtin::Handler => false,
            _ => match self.naming(at).callee() {
                Some(callee) => matches!(callee, Callee::Native),
                // It takes a frame to make a call, but for a few that are plumbing.
                None => !at.is_interrupted && matches!(builtin, Builtin::Named(_)),
            },
        };
        (!is_own).then(|| self.caller_without_frame(at).unwrap_or(Position { ip: None, ..*at }))
    }

    /// Returns the caller, if the code has no frame just now.
    fn in_code(&mut self, at: &Position, code: &Code, offset: u32) -> Option<Position> {
        match &code.kind {
            Kind::Optimized(optimized) => {
                if at.is_interrupted && optimized.frameless.iter().any(|part| part.contains(&offset)) {
                    self.names.frames.push(optimized.function.frame(None, Tier::Optimized));
                    return Some(self.caller_without_frame(at).unwrap_or(Position { ip: None, ..*at }));
                }
                if at.is_interrupted || self.slots(at).has_closure() {
                    let frames = self.naming(at).optimized(code, optimized, offset);
                    self.add(frames);
                }
            }
            Kind::Baseline(offsets) => {
                if at.is_interrupted
                    && offset < offsets.prologue_end
                    && let Some(caller) = self.caller_without_frame(at)
                {
                    return Some(caller);
                }
                let frame = self.naming(at).baseline(offsets.at(offset));
                self.add(frame.map(Some));
            }
            Kind::RegExp => self.add_sourceless(self.known.regexp.clone()),
            Kind::Other => return self.in_builtin(at, Builtin::Interpreter),
        }
        None
    }

    /// Looks for the return address of code that has no frame. It has to suit the frame that the frame pointer is of.
    fn caller_without_frame(&mut self, at: &Position) -> Option<Position> {
        let link = cpu::LINK_REGISTER.filter(|_| at.is_interrupted).and_then(self.frame.register);
        let stack = self.frame.stack;
        let slots = (0..=MOST_PUSHED).map(|index| at.stack_pointer.plus(8 * index));
        let pushed =
            slots.filter(|slot| *slot < at.frame_pointer).filter_map(|slot| Some((stack.word(slot)?, slot.plus(8))));
        for (ip, stack_pointer) in link.map(|ip| (ip, at.stack_pointer)).into_iter().chain(pushed) {
            let caller = Position { ip: Some(Address(ip)), stack_pointer, is_interrupted: false, ..*at };
            if self.follows_call(Address(ip)) && self.suits_frame(&caller) {
                return Some(caller);
            }
        }
        None
    }

    /// Keeps the search for code away from the words that point to data.
    fn follows_call(&self, address: Address) -> bool {
        if self.known.builtins.at(address).is_some() || self.known.codes.has(address) {
            return true;
        }
        let mut before = [0; cpu::LONGEST_CALL];
        let is_read = self.heap.memory.read(address.minus(before.len() as u64), &mut before).is_some();
        is_read && cpu::ends_with_call(&before)
    }

    fn suits_frame(&mut self, caller: &Position) -> bool {
        match self.place_of(caller) {
            Place::Builtin(_) => true,
            Place::Code(code, offset) => match &code.kind {
                Kind::Optimized(optimized) => !self.naming(caller).contradicts(optimized),
                // The builtin that is called from there makes the callee's frame.
                Kind::Baseline(offsets) => offset >= offsets.prologue_end,
                Kind::RegExp | Kind::Other => true,
            },
            Place::Native | Place::Unknown => false,
        }
    }

    fn caller_by_frame_pointer(&self, at: &Position) -> Result<Position, Step> {
        if at.frame_pointer < at.stack_pointer {
            return Err(Step::Unwind);
        }
        let word = |offset| self.frame.stack.word(at.frame_pointer.plus(offset)).map(Address).ok_or(Step::Cut);
        let saved = if self.slots(at).is_entry() { cpu::SAVED_ABOVE_ENTRY } else { 0 };
        let stack_pointer = at.frame_pointer.plus(16 + saved);
        Ok(Position { ip: Some(word(8)?), stack_pointer, frame_pointer: word(0)?, is_interrupted: false })
    }
}
