//! V8, which runs the JavaScript of Node.

use crate::{FrameReader, Image, Memory, Unreadable};

pub const MARKER: &str = "v8dbg_SmiTag";

pub fn open(_image: &Image, _memory: &dyn Memory) -> Result<Box<dyn FrameReader>, Unreadable> {
    Err(Unreadable::NotYet)
}
