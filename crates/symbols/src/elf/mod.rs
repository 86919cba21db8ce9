//! One ELF file: its identity, its segments and its sections.

mod dynamic;
mod embedded;
mod extent;
mod headers;
mod labels;
mod plt;
mod pointers;
mod raw_symbols;
mod sections;
mod symbols;

#[cfg(test)]
mod tests;

pub(crate) use pointers::Pointers;
pub use raw_symbols::RawSymbols;
pub(crate) use symbols::TableKind;

use crate::mapped::{Bytes, open_regular};
use object::Endianness;
use oxperf_base::{Address, FileOffset};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// The most bytes of a build id that a recording holds.
pub(crate) const RECORDED_ID_SIZE: usize = 20;

#[derive(Clone, Debug)]
pub(crate) struct Section {
    pub name: Vec<u8>,
    pub address: Address,
    pub size: u64,
    /// `None` in a debug file, which keeps only the header.
    offset: Option<FileOffset>,
    is_compressed: bool,
    pub is_loaded: bool,
    pub is_code: bool,
}

impl Section {
    pub fn addresses(&self) -> Range<Address> {
        self.address..self.address.end_of(self.size)
    }
}

/// A stretch of the file that is loaded into memory.
#[derive(Clone, Copy, Debug)]
struct Segment {
    offset: FileOffset,
    address: Address,
    /// In the file.
    size: u64,
    /// With the variables that start as zeros, which take no room in the file.
    memory_size: u64,
}

/// The linker's search table for call frame information, which a file without section headers has too.
#[derive(Debug)]
pub(crate) struct UnwindIndex {
    pub address: Address,
    pub bytes: Bytes,
}

/// The kind of processor that a file's code is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionSet {
    /// 64-bit x86.
    X86_64,
    /// 32-bit x86.
    X86,
    /// 64-bit Arm.
    Arm64,
    /// 32-bit Arm, whose code we name but neither unwind nor disassemble.
    Arm,
    /// Any other, of which the same is true.
    Other,
}

/// A program, a library, a kernel or a debug file, with its headers read.
#[derive(Debug)]
pub struct Elf {
    /// Where it was opened, or where its original is if it is a copy that the finder took.
    pub path: PathBuf,
    /// What its code runs on.
    pub instruction_set: InstructionSet,
    /// Whether it names no loader, and neither needs a library nor is named like one.
    pub is_static: bool,
    pub(crate) is_64_bit: bool,
    pub(crate) endian: Endianness,
    /// Where a program starts.
    pub(crate) entry: Option<Address>,
    /// Whether the table of sections is cut or unreadable.
    pub(crate) is_damaged: bool,
    pub(crate) unwind_index: Option<UnwindIndex>,
    bytes: Bytes,
    sections: Vec<Section>,
    segments: Vec<Segment>,
    build_id: Option<Vec<u8>>,
    /// Whether it has Go's own kind of build id, which is found without the names of sections.
    has_go_note: bool,
}

impl Elf {
    /// Maps the regular file at a path.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::from_file(&open_regular(path)?, path)
    }

    /// Maps a file that is already open, and that may no longer be at `path`.
    pub fn from_file(file: &File, path: &Path) -> io::Result<Self> {
        Self::parse(Bytes::map(file)?, path)
    }

    /// The whole file.
    pub fn contents(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The identity that the linker gave to this build, if it was asked to.
    pub fn build_id(&self) -> Option<&[u8]> {
        self.build_id.as_deref()
    }

    /// Stands in for a build id: the file's checksum and size.
    pub fn fingerprint(&self) -> Vec<u8> {
        let checksum = crc32fast::hash(&self.bytes);
        let size = self.bytes.len() as u64;
        [&checksum.to_be_bytes()[..], &size.to_be_bytes()].concat()
    }

    /// Whether it is the build that a recording names. Recordings cut a long id, and old ones pad a short one.
    pub fn has_build_id(&self, recorded: &[u8]) -> bool {
        let as_recorded = |id: &[u8]| {
            let mut id = id.to_vec();
            id.resize(RECORDED_ID_SIZE, 0);
            id
        };
        self.build_id().is_some_and(|id| as_recorded(id) == as_recorded(recorded))
    }

    /// The address that the linker gave to a byte of the file. `None` if that is not loaded.
    pub fn address_of(&self, offset: FileOffset) -> Option<Address> {
        let segment = self.segments.iter().find(|segment| offset.bytes_from(segment.offset) < segment.size)?;
        Some(segment.address.plus(offset.bytes_from(segment.offset)))
    }

    /// The address of a variable that starts as zeros, by the offset that it would have if the file went on.
    pub fn address_of_zeros(&self, offset: FileOffset) -> Option<Address> {
        let is_in_zeros =
            |segment: &&Segment| (segment.size..segment.memory_size).contains(&offset.bytes_from(segment.offset));
        let segment = self.segments.iter().rfind(is_in_zeros)?;
        Some(segment.address.plus(offset.bytes_from(segment.offset)))
    }

    /// Where in the file the byte at one of the linker's addresses is.
    pub fn offset_of(&self, address: Address) -> Option<FileOffset> {
        let segment = self.segment_at(address)?;
        Some(segment.offset.plus(address.bytes_from(segment.address)))
    }

    /// The file's bytes from an address to the end of its segment.
    pub fn bytes_from(&self, address: Address) -> Option<Bytes> {
        let segment = self.segment_at(address)?;
        let skipped = address.bytes_from(segment.address);
        self.bytes.slice(segment.offset.plus(skipped), segment.size - skipped)
    }

    /// Whether Go's linker made it.
    pub fn is_go(&self) -> bool {
        self.has_go_note || self.section(".gopclntab").is_some() || self.section(".go.buildinfo").is_some()
    }

    /// Whether an address is known to hold no instructions.
    pub fn is_data(&self, address: Address) -> bool {
        !self.sections.is_empty() && !self.is_code(address)
    }

    fn segment_at(&self, address: Address) -> Option<&Segment> {
        self.segments.iter().find(|segment| address.bytes_from(segment.address) < segment.size)
    }

    pub(crate) fn gimli_endian(&self) -> gimli::RunTimeEndian {
        match self.endian {
            Endianness::Little => gimli::RunTimeEndian::Little,
            Endianness::Big => gimli::RunTimeEndian::Big,
        }
    }
}
