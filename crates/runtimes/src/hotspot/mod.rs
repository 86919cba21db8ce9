//! Java's HotSpot virtual machine, from version 17 on. It needs no option, and is never stopped or asked anything.
//!
//! `tables` and `layout` learn its structures. `code_cache` finds the blob of code at an address, and `methods` the
//! names. `walk` puts them together for one frame, and `callers` finds the next, with `guesses`.

mod blob;
mod callers;
mod code_cache;
mod fingerprint;
mod guesses;
mod interpreter;
mod layout;
mod machine;
mod methods;
mod naming;
mod nmethod;
mod numbers;
mod sections;
mod stubs;
mod tables;
#[cfg(test)]
mod tests;
mod walk;

use crate::{FrameReader, Image, MachineFrame, Memory, Names, Step, Unreadable};
use code_cache::CodeCache;
use layout::Layout;
use methods::Methods;
use oxperf_base::Address;
use std::ops::Range;
use stubs::StubNames;
use tables::Tables;
use walk::Walk;

/// The first of the tables that describe the JVM's structures.
pub const MARKER: &str = "gHotSpotVMStructs";

struct HotSpot {
    layout: Layout,
    library: Range<Address>,
    code: CodeCache,
    methods: Methods,
    stubs: StubNames,
}

/// Learns the layout of a JVM that has begun to generate code.
pub fn open(image: &Image, memory: &dyn Memory) -> Result<Box<dyn FrameReader>, Unreadable> {
    let layout = Layout::read(&Tables::read(image, memory).ok_or(Unreadable::NotYet)?, memory)?;
    Ok(Box::new(HotSpot {
        // The marker is a variable, and those come after the code.
        library: Address(image.bias)..image.address_of(MARKER).ok_or(Unreadable::NotYet)?,
        code: CodeCache::read(&layout.heaps, memory).ok_or(Unreadable::NotYet)?,
        methods: Methods::default(),
        stubs: StubNames::new(&layout),
        layout,
    }))
}

impl FrameReader for HotSpot {
    fn step(&mut self, frame: &MachineFrame, memory: &dyn Memory, names: &mut Names) -> Step {
        let Self { layout, library, code, methods, stubs } = self;
        Walk { frame, memory, layout, library, code, methods, stubs }.step(names)
    }
}
