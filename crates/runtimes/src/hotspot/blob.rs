//! A piece of generated code.

use super::fingerprint::Fingerprint;
use super::interpreter::Interpreter;
use super::layout::Layout;
use super::naming;
use super::nmethod::Nmethod;
use super::sections::{Code, read_section};
use super::tables::read_text;
use crate::Memory;
use oxperf_base::{Address, LanguageFunction, Nanos};
use std::ops::Range;
use std::sync::Arc;

/// What a blob holds.
pub enum Kind {
    /// A method that a compiler has compiled.
    Compiled(Nmethod),
    /// The wrapper of a native method, or a method that the JVM implements itself.
    Wrapper(Nmethod),
    Interpreter(Interpreter),
    /// One routine, or many.
    Stub(Arc<LanguageFunction>),
}

/// One, as it was when it was read.
pub struct Blob {
    /// With its header.
    pub range: Range<Address>,
    pub kind: Kind,
    pub code: Code,
    /// In bytes, with the return address. 0 if its frames have no one size.
    pub frame_size: u64,
    pub read_at: Nanos,
    pub fingerprint: Fingerprint,
}

impl Blob {
    /// Reads the one in a block of a code heap, unless that is free.
    pub fn read(block: Address, now: Nanos, layout: &Layout, memory: &dyn Memory) -> Option<Self> {
        let block_header = memory.bytes(block, layout.heaps.block_size.into())?;
        if layout.heaps.block_is_used.of(&block_header)? == 0 {
            return None;
        }
        let start = block.plus(layout.heaps.block_size.into());
        let header = memory.bytes(start, layout.blobs.header_size.into())?;
        let code = Code {
            start: layout.blobs.code[0].of(start, &header)?,
            bytes: read_section(&layout.blobs.code, start, &header, memory)?,
        };
        let mut fingerprint = Fingerprint::default();
        // The end of a free block is used again first, which leaves the blob's header as it was.
        fingerprint.add_part(block, &block_header, layout.heaps.block_is_used.offset)?;
        fingerprint.add_part(start, &header, layout.blobs.name.offset)?;

        let mut read_nmethod = || {
            let header = memory.bytes(start, layout.nmethods.header_size.into())?;
            fingerprint.add_part(start, &header, layout.nmethods.compile_id.offset)?;
            Nmethod::read(start, &header, code.start, &layout.nmethods, memory)
        };
        let kind = match read_text(memory, Address(layout.blobs.name.of(&header)?))?.as_str() {
            "nmethod" => Kind::Compiled(read_nmethod()?),
            "native nmethod" => Kind::Wrapper(read_nmethod()?),
            "Interpreter" => Kind::Interpreter(Interpreter::read(&code, &layout.interpreter, memory)?),
            name => Kind::Stub(Arc::new(naming::stub(name))),
        };
        let frame_words = layout.blobs.frame_words.of(&header)? as i32;
        Some(Self {
            range: start..start.end_of(layout.blobs.size.of(&header)?),
            kind,
            code,
            frame_size: u64::try_from(frame_words).unwrap_or(0) * 8,
            read_at: now,
            fingerprint,
        })
    }

    /// Whether it is a stub with this in its name.
    pub fn is_stub_for(&self, purpose: &str) -> bool {
        matches!(&self.kind, Kind::Stub(stub) if stub.name.contains(purpose))
    }

    /// Whether methods return into it: to a foreign function, or to have more of a virtual thread's frames put on the
    /// stack. The frame pointer then leads on.
    pub fn is_gateway(&self) -> bool {
        self.is_stub_for("upcall") || self.is_stub_for("continuation")
    }

    /// What it takes to keep this.
    pub fn cached_bytes(&self) -> usize {
        let tables = match &self.kind {
            Kind::Compiled(nmethod) | Kind::Wrapper(nmethod) => nmethod.cached_bytes(),
            Kind::Interpreter(_) | Kind::Stub(_) => 0,
        };
        size_of::<Self>() + self.code.bytes.len() + tables
    }
}
