//! One ELF file: its identity, its segments and its sections.

mod plt;
mod symbols;

use crate::mapped::{Bytes, open_regular};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, elf};
use oxperf_base::{Address, FileOffset};
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// The most that one section may hold once it is decompressed.
const LARGEST_SECTION: u64 = 8 << 30;

#[derive(Clone, Debug)]
pub(crate) struct Section {
    pub name: Vec<u8>,
    pub address: u64,
    pub size: u64,
    pub entry_size: u64,
    /// `None` in a debug file, which keeps only the header.
    offset: Option<u64>,
    is_compressed: bool,
    pub is_loaded: bool,
    pub is_code: bool,
}

impl Section {
    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }
}

#[derive(Clone, Copy, Debug)]
struct Segment {
    offset: u64,
    address: u64,
    size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionSet {
    X86_64,
    X86,
    Arm64,
    Arm,
    Other,
}

#[derive(Debug)]
pub struct Elf {
    pub path: PathBuf,
    pub instruction_set: InstructionSet,
    pub(crate) bytes: Bytes,
    pub(crate) is_64: bool,
    pub(crate) endian: Endianness,
    pub(crate) entry: u64,
    pub(crate) sections: Vec<Section>,
    /// Whether the table of sections is cut or unreadable.
    pub(crate) is_damaged: bool,
    /// The address and contents of the unwind index, which a file without section headers has too.
    pub(crate) unwind_index: Option<(u64, Bytes)>,
    segments: Vec<Segment>,
    build_id: Option<Vec<u8>>,
}

impl Elf {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::from_file(&open_regular(path)?, path)
    }

    pub fn from_file(file: &File, path: &Path) -> io::Result<Self> {
        Self::parse(Bytes::map(file)?, path)
    }

    pub fn parse(bytes: Bytes, path: &Path) -> io::Result<Self> {
        const CLASS_64: u8 = 2;
        let parsed = match bytes.get(4) {
            Some(&CLASS_64) => Self::parse_class::<elf::FileHeader64<Endianness>>(&bytes, path),
            _ => Self::parse_class::<elf::FileHeader32<Endianness>>(&bytes, path),
        };
        parsed.map_err(|_| io::Error::new(io::ErrorKind::InvalidData, "not an ELF file, or a damaged one"))
    }

    fn parse_class<H: FileHeader<Endian = Endianness>>(bytes: &Bytes, path: &Path) -> object::Result<Self> {
        let data: &[u8] = bytes;
        let header = H::parse(data)?;
        let endian = header.endian()?;
        let (mut segments, mut build_id, mut unwind_index) = (Vec::new(), None, None);
        let mut find_build_id = |notes: object::Result<Option<object::read::elf::NoteIterator<H>>>| {
            let Ok(Some(mut notes)) = notes else { return };
            while let Ok(Some(note)) = notes.next() {
                if note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID {
                    build_id = Some(note.desc().to_vec()).filter(|id| !id.is_empty());
                }
            }
        };
        for segment in header.program_headers(endian, data)? {
            let ((offset, size), address) = (segment.file_range(endian), segment.p_vaddr(endian).into());
            match segment.p_type(endian) {
                elf::PT_LOAD => segments.push(Segment { offset, address, size }),
                elf::PT_GNU_EH_FRAME => unwind_index = bytes.slice(offset, size).map(|index| (address, index)),
                _ => find_build_id(segment.notes(endian, data)),
            }
        }
        let table = header.sections(endian, data);
        let mut sections = Vec::new();
        for (table, section) in table.iter().flat_map(|table| table.iter().map(move |section| (table, section))) {
            find_build_id(section.notes(endian, data));
            let flags = section.sh_flags(endian);
            sections.push(Section {
                name: table.section_name(endian, section).unwrap_or_default().to_vec(),
                address: section.sh_addr(endian).into(),
                size: section.sh_size(endian).into(),
                entry_size: section.sh_entsize(endian).into(),
                offset: section.file_range(endian).map(|(offset, _)| offset),
                is_compressed: flags.contains(elf::SHF_COMPRESSED),
                is_loaded: flags.contains(elf::SHF_ALLOC),
                is_code: flags.contains(elf::SHF_EXECINSTR),
            });
        }
        let machine = match header.e_machine(endian) {
            elf::EM_X86_64 => InstructionSet::X86_64,
            elf::EM_386 => InstructionSet::X86,
            elf::EM_AARCH64 => InstructionSet::Arm64,
            elf::EM_ARM => InstructionSet::Arm,
            _ => InstructionSet::Other,
        };
        Ok(Self {
            path: path.to_owned(),
            instruction_set: machine,
            bytes: bytes.clone(),
            is_64: header.is_type_64(),
            endian,
            entry: header.e_entry(endian).into(),
            sections,
            is_damaged: table.is_err(),
            unwind_index,
            segments,
            build_id,
        })
    }

    pub fn contents(&self) -> &[u8] {
        &self.bytes
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.build_id.as_deref()
    }

    /// Stands in for a build id: the file's size and checksum.
    pub fn fingerprint(&self) -> Vec<u8> {
        [&crc32fast::hash(&self.bytes).to_be_bytes()[..], &(self.bytes.len() as u64).to_be_bytes()].concat()
    }

    /// Recordings cut a build id to twenty bytes, and old ones pad it to twenty.
    pub fn has_build_id(&self, recorded: &[u8]) -> bool {
        let padded = |id: &[u8]| id.iter().copied().chain(std::iter::repeat(0)).take(20).collect::<Vec<_>>();
        self.build_id().is_some_and(|own| padded(own) == padded(recorded))
    }

    /// The address that the linker gave to a file offset.
    pub fn address_of(&self, FileOffset(offset): FileOffset) -> Option<Address> {
        let segment = self.segments.iter().find(|segment| offset.wrapping_sub(segment.offset) < segment.size)?;
        Some(Address(segment.address.wrapping_add(offset.wrapping_sub(segment.offset))))
    }

    pub fn offset_of(&self, Address(address): Address) -> Option<FileOffset> {
        self.segment_at(address)
            .map(|segment| FileOffset(segment.offset.wrapping_add(address.wrapping_sub(segment.address))))
    }

    fn segment_at(&self, address: u64) -> Option<&Segment> {
        self.segments.iter().find(|segment| address.wrapping_sub(segment.address) < segment.size)
    }

    /// The file's bytes from an address to the end of its segment.
    pub fn bytes_from(&self, Address(address): Address) -> Option<Bytes> {
        let segment = self.segment_at(address)?;
        self.bytes.slice(self.offset_of(Address(address))?.0, segment.size - address.wrapping_sub(segment.address))
    }

    pub(crate) fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name.as_bytes() && section.offset.is_some())
    }

    pub fn is_code(&self, Address(address): Address) -> bool {
        self.sections.iter().any(|section| section.is_code && section.addresses().contains(&address))
    }

    /// A separate debug file has none.
    pub fn has_code(&self) -> bool {
        self.sections.iter().all(|section| !section.is_code || section.offset.is_some())
    }

    pub(crate) fn has_debug_info(&self) -> bool {
        self.section(".debug_info").or(self.section(".zdebug_info")).is_some()
    }

    /// A section's contents, decompressed.
    pub fn section_bytes(&self, name: &str) -> Option<Bytes> {
        let Some(section) = self.section(name) else {
            let stored = self.stored_bytes(self.section(&format!(".z{}", name.strip_prefix('.')?))?)?;
            let size = u64::from_be_bytes(*stored.strip_prefix(b"ZLIB")?.first_chunk()?);
            return decompress(flate2::bufread::ZlibDecoder::new(&stored[12..]), size);
        };
        let stored = self.stored_bytes(section)?;
        if !section.is_compressed {
            return Some(stored);
        }
        let (method, size, data) = if self.is_64 {
            let (header, data) = object::from_bytes::<elf::CompressionHeader64<Endianness>>(&stored).ok()?;
            (header.ch_type.get(self.endian), header.ch_size.get(self.endian), data)
        } else {
            let (header, data) = object::from_bytes::<elf::CompressionHeader32<Endianness>>(&stored).ok()?;
            (header.ch_type.get(self.endian), header.ch_size.get(self.endian).into(), data)
        };
        match method {
            elf::ELFCOMPRESS_ZLIB => decompress(flate2::bufread::ZlibDecoder::new(data), size),
            elf::ELFCOMPRESS_ZSTD => decompress(zstd::Decoder::with_buffer(data).ok()?, size),
            _ => None,
        }
    }

    pub(crate) fn stored_bytes(&self, section: &Section) -> Option<Bytes> {
        self.bytes.slice(section.offset?, section.size)
    }

    /// The file of symbols that some distributions compress into a stripped one.
    pub(crate) fn mini_debug_info(&self) -> Option<Self> {
        let packed = self.section_bytes(".gnu_debugdata")?;
        Self::parse(decompress(lzma_rust2::XzReader::new(&packed[..], true), 1 << 30)?, &self.path).ok()
    }

    pub(crate) fn gimli_endian(&self) -> gimli::RunTimeEndian {
        if self.endian == Endianness::Little { gimli::RunTimeEndian::Little } else { gimli::RunTimeEndian::Big }
    }
}

fn decompress(decoder: impl Read, size: u64) -> Option<Bytes> {
    // The stated size is only believed as far as is harmless; past that the buffer grows with what really comes.
    let mut out = Vec::with_capacity(size.min(64 << 20) as usize);
    decoder.take(size.min(LARGEST_SECTION)).read_to_end(&mut out).ok().map(|_| out.into())
}
