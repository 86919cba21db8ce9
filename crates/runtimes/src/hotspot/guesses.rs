//! The places where a frame's caller may be, and the test of whether it is there.

use super::blob::{Blob, Kind};
use super::interpreter::{InterpretedFrame, Progress};
use super::machine::{self, IS_ARM};
use super::walk::Walk;
use crate::{Registers, Step};
use oxperf_base::Address;

/// So many frames have to follow from a guess.
const CHECKED_FRAMES: usize = 4;
/// A stub that saves all vector registers needs about 3 KiB.
const LONGEST_SEARCH: u64 = 4096;

impl Walk<'_> {
    /// Tries each word from `start` up as the return address.
    pub fn search_from(&mut self, start: Address) -> Step {
        let Registers { stack_pointer, frame_pointer, .. } = self.frame.registers;
        for distance in (0..LONGEST_SEARCH).step_by(8) {
            let slot = start.plus(distance);
            let Some(ip) = self.frame.stack.word(slot).map(Address) else { return Step::Cut };
            let own_link = frame_pointer.filter(|pointer| (stack_pointer..slot).contains(pointer));
            let is_linked = own_link == Some(slot.minus(8));
            let restored = own_link.map_or(frame_pointer, |link| self.frame.stack.word(link).map(Address));
            let caller = Registers { ip, stack_pointer: slot.plus(8), frame_pointer: restored };
            if is_linked && self.library.contains(&ip) {
                return Step::Caller(caller);
            }
            if let Some(caller) =
                self.first_believable([self.above(slot.plus(8)).filter(|_| start > stack_pointer), Some(caller)])
            {
                return Step::Caller(caller);
            }
        }
        Step::Unwind
    }

    /// The first guess that is there, and holds.
    pub fn first_believable<const N: usize>(&mut self, guesses: [Option<Registers>; N]) -> Option<Registers> {
        guesses.into_iter().flatten().find(|guess| self.is_believable(*guess))
    }

    /// Code that can no longer be read is no reason to give up what was expected.
    pub fn is_likely(&mut self, caller: Registers) -> bool {
        self.is_believable(caller) || (self.code.contains(caller.ip) && self.blob_at(caller.ip).is_none())
    }

    /// Whether a call returns there, and the same holds for the next few frames.
    pub fn is_believable(&mut self, mut frame: Registers) -> bool {
        let own = self.blob_at(self.frame.registers.ip);
        let is_from_stub = own.is_some_and(|blob| matches!(blob.kind, Kind::Stub(_)));
        for depth in 0..CHECKED_FRAMES {
            let Some(blob) = self.blob_at(frame.ip) else { return depth > 0 && self.code.contains(frame.ip) };
            let follows_call = machine::call_before(frame.ip, &blob.code).is_some();
            let has_frame_pointer = frame.frame_pointer.is_some_and(|pointer| pointer >= frame.stack_pointer);
            let caller = match &blob.kind {
                Kind::Compiled(nmethod) => {
                    if !(follows_call || nmethod.describes(frame.ip) || nmethod.deopt_handlers.contains(&frame.ip)) {
                        return false;
                    }
                    self.above(frame.stack_pointer.plus(blob.frame_size))
                }
                Kind::Interpreter(interpreter) if interpreter.progress_at(frame.ip) != Progress::Linked => {
                    return follows_call;
                }
                Kind::Interpreter(_) => {
                    let Some(frame_pointer) = frame.frame_pointer.filter(|_| has_frame_pointer) else { return false };
                    let interpreted = InterpretedFrame { frame_pointer, stack: self.frame.stack };
                    match interpreted.caller() {
                        Some(caller) if interpreted.can_be_called_by(&caller) => Some(caller),
                        Some(_) => return false,
                        None => return frame_pointer.bytes_from(frame.stack_pointer) < LONGEST_SEARCH,
                    }
                }
                _ if frame.ip == self.layout.call_stub_return || blob.is_gateway() => return has_frame_pointer,
                // Of the wrappers, only that which enters a virtual thread calls Java. It keeps a frame pointer.
                Kind::Wrapper(_) => return follows_call && (has_frame_pointer || is_from_stub && depth == 0),
                Kind::Stub(_) => return follows_call && is_from_stub && depth == 0,
            };
            // Nothing beyond the snapshot can speak against it.
            let Some(caller) = caller else { return true };
            frame = caller;
        }
        true
    }

    /// The caller whose stack pointer is `top`, with the return address and its frame pointer right below that.
    pub fn above(&self, top: Address) -> Option<Registers> {
        let word = |below| self.frame.stack.word(top.minus(below)).map(Address);
        Some(Registers { ip: word(8)?, stack_pointer: top, frame_pointer: word(16) })
    }

    /// The caller if the frame has its full size.
    pub fn sized(&self, blob: &Blob) -> Option<Registers> {
        self.above(self.frame.registers.stack_pointer.plus(blob.frame_size))
    }

    /// The caller if the frame pointer is the frame's own.
    pub fn linked(&self) -> Option<Registers> {
        let Registers { stack_pointer, frame_pointer, .. } = self.frame.registers;
        self.above(frame_pointer.filter(|pointer| *pointer >= stack_pointer)?.plus(16))
    }

    /// The caller if its frame pointer has been pushed, and nothing else has happened.
    pub fn just_pushed(&self) -> Option<Registers> {
        let Registers { stack_pointer, frame_pointer, .. } = self.frame.registers;
        self.above(stack_pointer.plus(16)).filter(|caller| caller.frame_pointer == frame_pointer)
    }

    /// The caller if nothing has happened since the call.
    pub fn bare(&self) -> Option<Registers> {
        let registers = self.frame.registers;
        if IS_ARM {
            return Some(Registers { ip: self.register(machine::RETURN_REGISTER)?, ..registers });
        }
        let caller = self.above(registers.stack_pointer.plus(8))?;
        Some(Registers { frame_pointer: registers.frame_pointer, ..caller })
    }

    /// Whether an address is in the snapshot, and not below the frame.
    pub fn is_above(&self, address: Address) -> bool {
        (self.frame.registers.stack_pointer..self.frame.stack.end()).contains(&address)
    }
}
