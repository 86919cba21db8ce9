//! The runtimes whose frames can be read.

use crate::interpreter::InterpreterRuntime;
use crate::machine_frames::MachineRuntime;
use crate::{hotspot, python, ruby, v8};

/// Those that keep their frames on the heap.
pub const INTERPRETERS: [InterpreterRuntime; 2] = [
    InterpreterRuntime { name: "Python", marker: python::MARKER, open: python::open },
    InterpreterRuntime { name: "Ruby", marker: ruby::MARKER, open: ruby::open },
];

/// Those that keep them on the machine's stack.
pub const MACHINE_RUNTIMES: [MachineRuntime; 2] = [
    MachineRuntime { name: "HotSpot", marker: hotspot::MARKER, local_prefixes: &[], open: hotspot::open },
    MachineRuntime { name: "V8", marker: v8::MARKER, local_prefixes: v8::LOCAL_PREFIXES, open: v8::open },
];
