//! Finds an ELF file's sections, and decompresses them.

use super::{Elf, Section};
use crate::mapped::Bytes;
use object::read::elf::CompressionHeader;
use object::{Endianness, elf};
use oxperf_base::Address;
use std::io::Read;

/// The most that one section may hold once it is decompressed.
const LARGEST_SECTION: u64 = 8 << 30;
/// Nor may it be over this many times the size of its file. A compiler's largest sections shrink to a tenth or so.
const LARGEST_RATIO: u64 = 50;
/// But even the smallest file may hold this much.
const ALWAYS_ALLOWED: u64 = 4 << 20;
/// A stated size is only believed as far as is harmless; past that the buffer grows with what really comes.
const MOST_RESERVED: u64 = 64 << 20;

impl Elf {
    /// The section of that name, if the file has its contents.
    pub(crate) fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name.as_bytes() && section.offset.is_some())
    }

    /// Whether an address is in a section of instructions, rather than of data.
    pub fn is_code(&self, address: Address) -> bool {
        self.sections.iter().any(|section| section.is_code && section.addresses().contains(&address))
    }

    /// Whether the file holds the instructions that its headers describe. A separate debug file does not.
    pub fn has_code(&self) -> bool {
        self.sections.iter().all(|section| !section.is_code || section.offset.is_some())
    }

    pub(crate) fn has_debug_info(&self) -> bool {
        self.section(".debug_info").is_some() || self.section(".zdebug_info").is_some()
    }

    /// A section's contents, decompressed.
    pub fn section_bytes(&self, name: &str) -> Option<Bytes> {
        let Some(section) = self.section(name) else { return self.zdebug_bytes(name) };
        self.contents_of(section)
    }

    /// Those of every section of that name, the last first. A file that has not been linked can have several.
    pub(crate) fn namesakes_bytes(&self, name: &str) -> impl Iterator<Item = Bytes> {
        let namesakes = self.sections.iter().rev().filter(move |section| section.name == name.as_bytes());
        namesakes.filter_map(|section| self.contents_of(section)).chain(self.zdebug_bytes(name))
    }

    fn contents_of(&self, section: &Section) -> Option<Bytes> {
        let stored = self.stored_bytes(section)?;
        if !section.is_compressed {
            Some(stored)
        } else if self.is_64_bit {
            self.decompress_section::<elf::CompressionHeader64<Endianness>>(&stored)
        } else {
            self.decompress_section::<elf::CompressionHeader32<Endianness>>(&stored)
        }
    }

    /// A section's contents, as they are in the file.
    pub(super) fn stored_bytes(&self, section: &Section) -> Option<Bytes> {
        self.bytes.slice(section.offset?, section.size)
    }

    fn decompress_section<H: CompressionHeader<Endian = Endianness>>(&self, stored: &[u8]) -> Option<Bytes> {
        let (header, data) = object::from_bytes::<H>(stored).ok()?;
        let size = header.ch_size(self.endian).into();
        match header.ch_type(self.endian) {
            elf::ELFCOMPRESS_ZLIB => self.inflate(data, size),
            elf::ELFCOMPRESS_ZSTD => self.decompress(zstd::Decoder::with_buffer(data).ok()?, size),
            _ => None,
        }
    }

    /// Older toolchains compress `.debug_info` into `.zdebug_info`, and likewise the others.
    fn zdebug_bytes(&self, name: &str) -> Option<Bytes> {
        let section = self.section(&format!(".z{}", name.strip_prefix('.')?))?;
        let stored = self.stored_bytes(section)?;
        let (size, data) = stored.strip_prefix(b"ZLIB")?.split_first_chunk()?;
        self.inflate(data, u64::from_be_bytes(*size))
    }

    /// The file of symbols that some distributions compress into a stripped one.
    pub(crate) fn mini_debug_info(&self) -> Option<Self> {
        let packed = self.section_bytes(".gnu_debugdata")?;
        let unpacked = self.decompress(lzma_rust2::XzReader::new(&packed[..], true), self.largest_decompressed())?;
        Self::parse(unpacked, &self.path).ok()
    }

    fn largest_decompressed(&self) -> u64 {
        (ALWAYS_ALLOWED + LARGEST_RATIO * self.contents().len() as u64).min(LARGEST_SECTION)
    }

    /// `None` if a file like this cannot hold so many bytes.
    fn check_size(&self, size: u64) -> Option<()> {
        if size > self.largest_decompressed() {
            log::debug!("{}: a section of {size} bytes is too large for its file", self.path.display());
            return None;
        }
        Some(())
    }

    /// All at once, which is faster than a stream.
    fn inflate(&self, zlib: &[u8], size: u64) -> Option<Bytes> {
        self.check_size(size)?;
        Bytes::written(size.try_into().ok()?, |room| libdeflater::Decompressor::new().zlib_decompress(zlib, room).ok())
    }

    /// Reads at most `size` bytes.
    fn decompress(&self, decoder: impl Read, size: u64) -> Option<Bytes> {
        self.check_size(size)?;
        let mut contents = Vec::with_capacity(size.min(MOST_RESERVED) as usize);
        decoder.take(size).read_to_end(&mut contents).ok()?;
        Some(contents.into())
    }
}
