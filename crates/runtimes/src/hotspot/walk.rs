//! One step up a stack: what a frame is called, by the kind of its code.

use super::blob::{Blob, Kind};
use super::code_cache::CodeCache;
use super::fingerprint::TRUSTED_FOR;
use super::interpreter::{InterpretedFrame, Progress};
use super::layout::Layout;
use super::machine::{self, Extent};
use super::methods::{Method, Methods};
use super::nmethod::{Nmethod, Scope};
use super::stubs::{StubNames, stub_frame};
use crate::{MachineFrame, Memory, Names, Step};
use oxperf_base::{Address, LanguageFrame, LanguageFunction, Nanos, Tier};
use std::ops::Range;
use std::sync::Arc;

/// All that a step needs.
pub struct Walk<'a> {
    pub frame: &'a MachineFrame<'a>,
    pub memory: &'a dyn Memory,
    pub layout: &'a Layout,
    /// Where the JVM's own machine code is, roughly.
    pub library: &'a Range<Address>,
    pub code: &'a mut CodeCache,
    pub methods: &'a mut Methods,
    pub stubs: &'a mut StubNames,
}

impl Walk<'_> {
    /// Names the frame, and finds its caller.
    pub fn step(&mut self, names: &mut Names) -> Step {
        let ip = self.frame.registers.ip;
        let Some(blob) = self.blob_at(ip) else {
            names.is_in_doubt |= self.code.contains(ip);
            return Step::Unwind;
        };
        match &blob.kind {
            Kind::Compiled(nmethod) => self.compiled(&blob, nmethod, names),
            Kind::Wrapper(nmethod) => {
                let method = self.method(nmethod.method, blob.read_at);
                add(names, method.map(|method| [method.frame(None, Tier::Compiled)]));
                self.caller_of_wrapper(&blob)
            }
            Kind::Interpreter(interpreter) => self.interpreted(interpreter.progress_at(ip), names),
            Kind::Stub(name) => self.stub(&blob, name, names),
        }
    }

    /// The blob that was at an address when the sample was taken.
    pub fn blob_at(&mut self, address: Address) -> Option<Arc<Blob>> {
        self.code.blob_at(address, self.frame.time, self.layout, self.memory)
    }

    /// Only an interrupted frame has the JVM's own registers.
    pub fn register(&self, number: u8) -> Option<Address> {
        self.frame.is_interrupted.then(|| (self.frame.register)(number))?.map(Address)
    }

    /// A method that is known not to have been unloaded since `alive_since`.
    fn method(&mut self, address: Address, alive_since: Nanos) -> Option<&Method> {
        self.methods.get(address, alive_since..self.frame.time, &self.layout.methods, self.memory)
    }

    fn compiled(&mut self, blob: &Blob, nmethod: &Nmethod, names: &mut Names) -> Step {
        let MachineFrame { registers, is_interrupted, stack, time, .. } = *self.frame;
        let mut ip = registers.ip;
        if nmethod.deopt_handlers.contains(&ip) {
            let original = stack.word(registers.stack_pointer.plus(nmethod.original_pc_offset)).map(Address);
            ip = original.filter(|original| blob.range.contains(original)).unwrap_or(ip);
        }
        let extent =
            if is_interrupted { machine::extent_at(ip, &blob.code, nmethod, blob.frame_size) } else { Extent::Whole };
        let is_described = !is_interrupted && nmethod.describes(ip);
        let is_return_address =
            || nmethod.deopt_handlers.contains(&ip) || machine::call_before(ip, &blob.code).is_some();
        if !is_described && (self.code.is_contested(blob, time) || !(is_interrupted || is_return_address())) {
            names.is_in_doubt = true;
            return Step::Unwind;
        }

        let scopes = match extent {
            Extent::Whole => nmethod.scopes_at(if is_interrupted { ip } else { ip.minus(1) }),
            _ => Some(Vec::new()),
        };
        add(names, scopes.and_then(|scopes| self.frames_of(&scopes, nmethod, blob.read_at)));
        self.caller_of_compiled(blob, extent, is_described)
    }

    /// Compiled code keeps its methods loaded, so they need checking only once after it was read.
    fn frames_of(&mut self, scopes: &[Scope], nmethod: &Nmethod, read_at: Nanos) -> Option<Vec<LanguageFrame>> {
        if scopes.is_empty() {
            return Some(vec![self.method(nmethod.method, read_at)?.frame(None, nmethod.tier)]);
        }
        let mut frames = Vec::with_capacity(scopes.len());
        for scope in scopes {
            frames.push(self.method(scope.method, read_at)?.frame(Some(scope.index), Tier::Inlined));
        }
        frames.last_mut()?.tier = nmethod.tier;
        Some(frames)
    }

    fn interpreted(&mut self, progress: Progress, names: &mut Names) -> Step {
        let MachineFrame { registers, stack, time, .. } = *self.frame;
        let being_entered = self.register(machine::METHOD_REGISTER);
        if let Progress::Intrinsic(name) = progress {
            names.frames.push(stub_frame(name));
            return self.caller_of_entry();
        }
        if progress == Progress::Entering {
            let method = being_entered.and_then(|method| self.method(method, time - TRUSTED_FOR));
            let frame = method.map(|method| method.frame(Some(0), Tier::Interpreted));
            names.frames.push(frame.unwrap_or_else(|| self.stubs.interpreter()));
            return self.caller_of_entry();
        }
        if let Some(caller) = self.caller_after_exit() {
            names.frames.push(self.stubs.interpreter());
            return Step::Caller(caller);
        }
        let Some(frame_pointer) = registers.frame_pointer.filter(|pointer| *pointer >= registers.stack_pointer) else {
            names.is_in_doubt = true;
            return Step::Unwind;
        };

        let frame = InterpretedFrame { frame_pointer, stack };
        let caller = frame.caller();
        if caller.is_none() && frame_pointer.plus(16) > stack.end() {
            names.frames.extend(self.name_interpreted(frame, being_entered));
            return Step::Cut;
        }
        let Some(caller) = caller.filter(|caller| frame.can_be_called_by(caller)) else {
            names.is_in_doubt = true;
            return Step::Unwind;
        };
        add(names, self.name_interpreted(frame, being_entered).map(|frame| [frame]));
        Step::Caller(caller)
    }

    fn name_interpreted(&mut self, frame: InterpretedFrame, being_entered: Option<Address>) -> Option<LanguageFrame> {
        let (live, saved) = (self.register(machine::BYTECODE_REGISTER), frame.bytecode_pointer());
        // Slots that have not been pushed yet are below the snapshot.
        let method = self.method(frame.method().or(being_entered)?, self.frame.time - TRUSTED_FOR)?;
        let index = [live, saved].into_iter().flatten().find_map(|pointer| method.index_of(pointer));
        let agrees = index.is_some() || saved.is_none() || !method.has_bytecode();
        agrees.then(|| method.frame(index, Tier::Interpreted))
    }

    fn stub(&mut self, blob: &Blob, name: &Arc<LanguageFunction>, names: &mut Names) -> Step {
        let step = self.caller_of_stub(blob);
        let ip = self.frame.registers.ip;
        // The outermost of a virtual thread's frames that are on the stack returns to a stub that never called it.
        if !self.frame.is_interrupted
            && blob.is_stub_for("continuation")
            && machine::call_before(ip, &blob.code).is_none()
        {
            names.frames.push(self.stubs.unmounted());
            return step;
        }
        let entry = match step {
            _ if ip == self.layout.call_stub_return => Some(self.layout.call_stub_return),
            Step::Caller(caller) => self.target_of(caller.ip).filter(|target| blob.range.contains(target)),
            Step::Cut | Step::Unwind => None,
        };
        let exact = entry.and_then(|entry| self.stubs.at(entry, self.layout, self.memory));
        names.frames.push(stub_frame(exact.unwrap_or(name)));
        step
    }
}

/// A frame that is Java's and cannot be named is in doubt.
fn add(names: &mut Names, frames: Option<impl IntoIterator<Item = LanguageFrame>>) {
    match frames {
        Some(frames) => names.frames.extend(frames),
        None => names.is_in_doubt = true,
    }
}
