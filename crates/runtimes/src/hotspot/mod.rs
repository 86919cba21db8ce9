//! Java's HotSpot virtual machine.

use crate::{FrameReader, Image, Memory, Unreadable};

pub const MARKER: &str = "gHotSpotVMStructs";

pub fn open(_image: &Image, _memory: &dyn Memory) -> Result<Box<dyn FrameReader>, Unreadable> {
    Err(Unreadable::NotYet)
}
