//! Finds the caller of a frame.
//!
//! Where the JVM can walk a frame itself, there is one answer. Elsewhere, as in stubs, the likely answers are tried in
//! turn, and the first from which the stack goes on as it should is taken.

use super::blob::{Blob, Kind};
use super::machine::{self, Call, Extent, IS_ARM};
use super::walk::Walk;
use crate::{Registers, Step};
use oxperf_base::Address;

/// There are no more general registers.
const MOST_PUSHES: u64 = 32;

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
        if !is_interrupted && (ip == self.layout.call_stub_return || blob.is_gateway()) {
            return self.linked().map_or(Step::Cut, Step::Caller);
        }
        if blob.is_stub_for("adapters") {
            return self.caller_of_patching().map_or_else(|| self.caller_of_entry(), Step::Caller);
        }
        if is_interrupted && blob.is_stub_for("jni_fast") {
            return self.bare().map_or(Step::Cut, Step::Caller);
        }

        let sized = self.sized(blob).filter(|_| blob.frame_size != 0);
        let is_whole = !is_interrupted || frame_pointer == Some(stack_pointer.plus(blob.frame_size).minus(16));
        let bare = self.bare().filter(|_| is_interrupted);
        // These only jump on, so a frame further up may well have been called through them.
        let is_dispatcher = blob.is_stub_for("vtable") || blob.is_stub_for("InlineCache");
        let linked = self.linked().filter(|_| !is_dispatcher);
        let caller = self
            .first_believable([sized.filter(|_| is_whole)])
            // Without that call, the frame pointer may as well be that of a frame further up.
            .or_else(|| linked.filter(|caller| self.calls_into(caller.ip, blob)))
            .or_else(|| self.first_believable([bare, self.just_pushed(), sized]))
            .or_else(|| self.caller_above_pushes(blob));
        if let Some(caller) = caller {
            return Step::Caller(caller);
        }
        match bare.filter(|caller| self.library.contains(&caller.ip)) {
            Some(caller) if blob.frame_size == 0 => Step::Caller(caller),
            _ => self.search_from(stack_pointer),
        }
    }

    /// For a stub that pushes some registers. Its caller may have pushed arguments, so the frames above prove nothing.
    fn caller_above_pushes(&mut self, stub: &Blob) -> Option<Registers> {
        let Registers { stack_pointer, frame_pointer, .. } = self.frame.registers;
        for words in 1..=MOST_PUSHES {
            let caller = self.above(stack_pointer.plus(8 * words))?;
            if self.calls_into(caller.ip, stub) {
                return Some(Registers { frame_pointer, ..caller });
            }
        }
        None
    }

    fn calls_into(&mut self, return_address: Address, blob: &Blob) -> bool {
        self.target_of(return_address).is_some_and(|target| blob.range.contains(&target))
    }

    /// An adapter that has its caller's call patched saves all registers, and keeps its stack pointer in one that C++
    /// preserves.
    fn caller_of_patching(&mut self) -> Option<Registers> {
        let saved = (self.frame.register)(machine::ENTRY_STACK_REGISTER).map(Address);
        let saved = saved.filter(|saved| self.is_above(*saved) && !IS_ARM)?;
        let caller = Registers { frame_pointer: self.frame.registers.frame_pointer, ..self.above(saved.plus(8))? };
        self.first_believable([Some(caller)])
    }

    /// Where the call that returns to an address goes, if its instruction says so.
    pub fn target_of(&mut self, return_address: Address) -> Option<Address> {
        match machine::call_before(return_address, &self.blob_at(return_address)?.code)? {
            Call::To(target) => Some(target),
            Call::Indirect => None,
        }
    }
}
