//! One folder a language: how to recognise its runtime, prepare it, and read its frames. Nothing here knows of
//! recordings.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod blocks;
pub mod dotnet;
mod hotspot;
mod image;
mod interpreter;
mod known;
mod machine_frames;
mod memory;
mod options;
mod python;
mod reading;
mod ruby;
mod snapshot;
#[cfg(test)]
mod testing;
mod v8;

pub use blocks::Glance;
pub use image::{Image, Unreadable};
pub use interpreter::{InterpreterProcess, InterpreterRuntime, SampledThread};
pub use known::{INTERPRETERS, MACHINE_RUNTIMES};
pub use machine_frames::{FrameReader, MachineFrame, MachineRuntime, Names, Registers, Step};
pub use memory::{Fields, LARGEST_READ, Memory};
pub use options::{is_named_like_runtime, prepare_command};
pub use reading::{LoopCall, Plumbing, Reading};
pub use snapshot::Snapshot;
