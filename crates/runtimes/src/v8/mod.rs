//! V8, which runs the JavaScript of Node.
//!
//! All of V8's frames are chained by the frame pointer. Below it, a frame of JavaScript has its context and its
//! closure, and unless it is optimised also its bytecode. Any other frame has a small number there that marks its type.
//!
//! Closures are often young, and so have moved by the time that they are read. Names therefore come from what is old:
//! optimised code by its address, and everything else by its bytecode.

mod builtins;
mod code;
mod cpu;
mod functions;
mod heap;
mod layout;
mod naming;
mod owners;
mod positions;
mod reader;
mod script;
mod stripped;
#[cfg(test)]
mod tests;
mod walk;

use crate::{FrameReader, Image, Memory, Unreadable};

pub const MARKER: &str = "v8dbg_SmiTag";
pub const LOCAL_PREFIXES: &[&str] = &[builtins::PREFIX, layout::BYTECODE_SIZES];

pub fn open(image: &Image, memory: &dyn Memory) -> Result<Box<dyn FrameReader>, Unreadable> {
    let layout = layout::Layout::read(image, memory)?;
    let builtins = builtins::Builtins::read(image, memory)?;
    Ok(Box::new(reader::Reader::new(layout, builtins)))
}
