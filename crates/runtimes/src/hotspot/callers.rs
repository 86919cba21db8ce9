//! Finds the caller of a frame.
//!
//! Where the JVM can walk a frame itself, there is one answer. Elsewhere, as in stubs, the likely answers are tried in
//! turn, and the first from which the stack goes on as it should is taken.

use super::blob::{Blob, Kind};
use super::interpreter::{InterpretedFrame, Progress};
use super::machine::{self, Call, Extent, IS_ARM};
use super::walk::Walk;
use crate::{Registers, Step};
use oxperf_base::Address;

/// So many frames have to follow from a guess.
const CHECKED_FRAMES: usize = 4;
/// A stub that saves all vector registers needs about 3 KiB.
const LONGEST_SEARCH: u64 = 4096;

impl Walk<'_> {
    /// The caller of a compiled method.
    pub fn caller_of_compiled(&mut self, blob: &Blob, extent: Extent, is_described: bool) -> Step {
        let Registers { stack_pointer, frame_pointer, .. } = self.frame.registers;
        let expected = match extent {
            Extent::Bare => self.bare(),
            Extent::Linked => self.above(stack_pointer.plus(16)),
            Extent::Unlinked => self.sized(blob).map(|caller| Registers { frame_pointer, ..caller }),
            Extent::Whole => self.sized(blob),
        };
        if IS_ARM && let Some(caller) = self.by_link_register(blob) {
            return Step::Caller(caller);
        }
        match expected {
            None => Step::Cut,
            Some(caller) if is_described || self.is_likely(caller) => Step::Caller(caller),
            // Barriers and intrinsics push registers for a moment.
            Some(_) => self.search_from(stack_pointer.plus(blob.frame_size)),
        }
    }

    /// In a prologue or an epilogue on arm64. Once the method has called anything, the register points into it.
    fn by_link_register(&mut self, blob: &Blob) -> Option<Registers> {
        let bare = self.bare().filter(|caller| self.frame.is_interrupted && !blob.range.contains(&caller.ip))?;
        let unlinked = Registers { stack_pointer: bare.stack_pointer.plus(blob.frame_size), ..bare };
        self.first_believable([self.sized(blob).filter(|caller| caller.ip == bare.ip), Some(bare), Some(unlinked)])
    }

    /// The caller of a native method's wrapper, which keeps a frame pointer.
    pub fn caller_of_wrapper(&mut self, blob: &Blob) -> Step {
        let Registers { stack_pointer, frame_pointer, .. } = self.frame.registers;
        let own_frame_pointer = stack_pointer.plus(blob.frame_size).minus(16);
        if frame_pointer == Some(own_frame_pointer) {
            return self.sized(blob).map_or(Step::Cut, Step::Caller);
        }
        let guesses = if self.frame.is_interrupted {
            [self.bare(), self.just_pushed(), self.linked()]
        } else {
            // The entry of a virtual thread has arguments below its frame.
            [self.linked(), self.sized(blob), None]
        };
        self.first_believable(guesses).map_or_else(|| self.search_from(stack_pointer), Step::Caller)
    }

    /// The caller of a method that the interpreter is entering, or of an adapter that leads to it or from it.
    pub fn caller_of_entry(&mut self) -> Step {
        let Registers { stack_pointer, frame_pointer, .. } = self.frame.registers;
        // Arguments are moved while the return address is in a register. The caller's own stack pointer is in another.
        let in_register =
            self.register(machine::RETURN_REGISTER).map(|ip| Registers { ip, stack_pointer, frame_pointer });
        let just_linked = self.linked().filter(|_| frame_pointer == Some(stack_pointer));
        let guesses = [self.bare(), self.just_pushed(), just_linked, in_register];
        let saved = self.register(machine::ENTRY_STACK_REGISTER).filter(|saved| self.is_above(*saved) && !IS_ARM);
        let with_saved = guesses.map(|guess| Some(Registers { stack_pointer: saved?, ..guess? }));
        let caller = self.first_believable(with_saved).or_else(|| self.first_believable(guesses));
        caller.map_or_else(|| self.search_from(stack_pointer), Step::Caller)
    }

    /// The caller of an interpreted method that has just removed its frame, if the frame pointer does not lead to it.
    pub fn caller_after_exit(&mut self) -> Option<Registers> {
        let frame_pointer = self.frame.registers.frame_pointer;
        for (return_register, stack_register) in machine::EXIT_REGISTERS {
            let saved = self.register(stack_register).filter(|saved| self.is_above(*saved) && !IS_ARM);
            let Some(stack_pointer) = saved else { continue };
            // If the frame were still there, its frame pointer would be below the caller's stack pointer.
            if frame_pointer
                .is_some_and(|pointer| (self.frame.registers.stack_pointer..stack_pointer).contains(&pointer))
            {
                continue;
            }
            for ip in [self.bare().map(|caller| caller.ip), self.register(return_register)].into_iter().flatten() {
                let caller = Registers { ip, stack_pointer, frame_pointer };
                let is_interpreter = self.blob_at(ip).is_some_and(|blob| matches!(blob.kind, Kind::Interpreter(_)));
                if !is_interpreter && self.is_believable(caller) {
                    return Some(caller);
                }
            }
        }
        None
    }

    /// The caller of a stub, which may have a frame of a known size, a frame pointer, or neither.
    pub fn caller_of_stub(&mut self, blob: &Blob) -> Step {
        let Registers { ip, stack_pointer, frame_pointer } = self.frame.registers;
        let is_interrupted = self.frame.is_interrupted;
        if !is_interrupted && (ip == self.layout.call_stub_return || is_gateway(blob)) {
            return self.linked().map_or(Step::Cut, Step::Caller);
        }
        if is_interrupted && blob.is_stub_for("adapters") {
            return self.caller_of_entry();
        }
        if is_interrupted && blob.is_stub_for("jni_fast") {
            return self.bare().map_or(Step::Cut, Step::Caller);
        }

        let sized = self.sized(blob).filter(|_| blob.frame_size != 0);
        let is_whole = !is_interrupted || frame_pointer == Some(stack_pointer.plus(blob.frame_size).minus(16));
        // Without that call, the frame pointer may as well be that of a frame further up.
        let linked =
            self.linked().filter(|caller| self.target_of(caller.ip).is_some_and(|to| blob.range.contains(&to)));
        let bare = self.bare().filter(|_| is_interrupted);
        if let Some(caller) =
            self.first_believable([sized.filter(|_| is_whole), linked, bare, self.just_pushed(), sized])
        {
            return Step::Caller(caller);
        }
        match bare.filter(|caller| self.library.contains(&caller.ip)) {
            Some(caller) if blob.frame_size == 0 => Step::Caller(caller),
            _ => self.search_from(stack_pointer),
        }
    }

    /// Where the call that returns to an address goes, if its instruction says so.
    pub fn target_of(&mut self, return_address: Address) -> Option<Address> {
        match machine::call_before(return_address, &self.blob_at(return_address)?.code)? {
            Call::To(target) => Some(target),
            Call::Indirect => None,
        }
    }

    /// Tries each word from `start` up as the return address.
    fn search_from(&mut self, start: Address) -> Step {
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

    fn first_believable<const N: usize>(&mut self, guesses: [Option<Registers>; N]) -> Option<Registers> {
        guesses.into_iter().flatten().find(|guess| self.is_believable(*guess))
    }

    /// Code that can no longer be read is no reason to give up what was expected.
    fn is_likely(&mut self, caller: Registers) -> bool {
        self.is_believable(caller) || (self.code.contains(caller.ip) && self.blob_at(caller.ip).is_none())
    }

    /// Whether a call returns there, and the same holds for the next few frames.
    fn is_believable(&mut self, mut frame: Registers) -> bool {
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
                Kind::Interpreter(interpreter) if interpreter.progress_at(frame.ip) == Progress::Entering => {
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
                _ if frame.ip == self.layout.call_stub_return || is_gateway(&blob) => return has_frame_pointer,
                Kind::Wrapper(_) | Kind::Stub(_) => return follows_call,
            };
            // Nothing beyond the snapshot can speak against it.
            let Some(caller) = caller else { return true };
            frame = caller;
        }
        true
    }

    /// The caller whose stack pointer is `top`, with the return address and its frame pointer right below that.
    fn above(&self, top: Address) -> Option<Registers> {
        let word = |below| self.frame.stack.word(top.minus(below)).map(Address);
        Some(Registers { ip: word(8)?, stack_pointer: top, frame_pointer: word(16) })
    }

    /// The caller if the frame has its full size.
    fn sized(&self, blob: &Blob) -> Option<Registers> {
        self.above(self.frame.registers.stack_pointer.plus(blob.frame_size))
    }

    /// The caller if the frame pointer is the frame's own.
    fn linked(&self) -> Option<Registers> {
        let Registers { stack_pointer, frame_pointer, .. } = self.frame.registers;
        self.above(frame_pointer.filter(|pointer| *pointer >= stack_pointer)?.plus(16))
    }

    /// The caller if its frame pointer has been pushed, and nothing else has happened.
    fn just_pushed(&self) -> Option<Registers> {
        let Registers { stack_pointer, frame_pointer, .. } = self.frame.registers;
        self.above(stack_pointer.plus(16)).filter(|caller| caller.frame_pointer == frame_pointer)
    }

    /// The caller if nothing has happened since the call.
    fn bare(&self) -> Option<Registers> {
        let registers = self.frame.registers;
        if IS_ARM {
            return Some(Registers { ip: self.register(machine::RETURN_REGISTER)?, ..registers });
        }
        let caller = self.above(registers.stack_pointer.plus(8))?;
        Some(Registers { frame_pointer: registers.frame_pointer, ..caller })
    }

    /// Whether an address is in the snapshot, and not below the frame.
    fn is_above(&self, address: Address) -> bool {
        (self.frame.registers.stack_pointer..self.frame.stack.end()).contains(&address)
    }
}

/// Whether Java methods return into it: to a foreign function, or to have more of a virtual thread's frames put on the
/// stack. The frame pointer then leads on.
fn is_gateway(blob: &Blob) -> bool {
    blob.is_stub_for("upcall") || blob.is_stub_for("continuation")
}
