//! Runtimes whose frames are on the machine's own stack, and so in every snapshot of it.
//!
//! The snapshot says exactly what was running. The process's memory is only asked what that is called and how large its
//! frames are, some milliseconds after the sample. By then code may have been replaced and objects moved.

use crate::{Image, Memory, Snapshot, Unreadable};
use oxperf_base::{Address, LanguageFrame, Nanos};

/// Where a function stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    /// The instruction that was interrupted, or else the one that a call will return to.
    pub ip: Address,
    /// The lowest address of its frame.
    pub stack_pointer: Address,
    /// What is in the register for frame pointers, if that is known. The function may use it for anything.
    pub frame_pointer: Option<Address>,
}

/// One frame of a stack that is being unwound.
#[derive(Clone, Copy)]
pub struct MachineFrame<'a> {
    /// Where it stands.
    pub registers: Registers,
    /// Whether the sample or a signal interrupted it, so that its frame may be half made.
    pub is_interrupted: bool,
    /// Whether its code is in anonymous memory, rather than in the runtime's own file.
    pub is_generated: bool,
    /// Any general register, by DWARF's number. An interrupted frame has all.
    pub register: &'a dyn Fn(u8) -> Option<u64>,
    /// The whole stack.
    pub stack: Snapshot<'a>,
    /// When the sample was taken. Samples come in the order of their times.
    pub time: Nanos,
}

/// What a runtime makes of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// This is its caller.
    Caller(Registers),
    /// The caller is beyond the end of the snapshot.
    Cut,
    /// The unwinder's own means are to find the caller.
    Unwind,
}

/// Reads the frames of one process.
pub trait FrameReader: Send {
    /// Is asked about each frame in anonymous code or in the runtime's file, from the innermost of a sample outwards.
    ///
    /// What it adds to `names`, the innermost first, takes the place of the native frame. With nothing added, that
    /// stays.
    fn step(&mut self, frame: &MachineFrame, memory: &dyn Memory, names: &mut Names) -> Step;
}

/// What a frame is called.
#[derive(Default)]
pub struct Names {
    /// More than one where functions were inlined.
    pub frames: Vec<LanguageFrame>,
    /// To be set for a frame that is the language's, where what was read does not agree with the sample.
    pub is_in_doubt: bool,
}

/// A runtime of this kind.
pub struct MachineRuntime {
    /// What messages call it.
    pub name: &'static str,
    /// A symbol that its file exports, and no other file.
    pub marker: &'static str,
    /// How the symbols start that it has a use for and its file does not export. A stripped file lacks them.
    pub local_prefixes: &'static [&'static str],
    /// Learns its layout from a process.
    pub open: Open,
}

type Open = fn(&Image, &dyn Memory) -> Result<Box<dyn FrameReader>, Unreadable>;
