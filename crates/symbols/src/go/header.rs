//! Finds the table in a file, and splits it into its parts.

use super::Problem;
use crate::elf::Elf;
use crate::mapped::Bytes;
use gimli::{Endianity, RunTimeEndian};
use oxperf_base::{Address, FileOffset};

/// The first release that wrote a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Version {
    /// Functions and their data are given by pointers.
    Go116,
    /// They are given by offsets, from bases that the module's description has.
    Go118,
    /// A function has the line that it starts at, and an inlined call is shorter.
    Go120,
}

impl Version {
    fn of(magic: u32) -> Result<Self, Problem> {
        match magic {
            0xffff_fffb => Err(Problem::TooOld),
            0xffff_fffa => Ok(Self::Go116),
            0xffff_fff0 => Ok(Self::Go118),
            0xffff_fff1 => Ok(Self::Go120),
            0xffff_ff00.. => Err(Problem::UnknownVersion),
            _ => Err(Problem::Damaged),
        }
    }
}

/// The magic number, two zeros, the unit of code and the size of a pointer. Words follow.
const PREAMBLE_SIZE: usize = 8;

/// The parts of the table. The last goes on to the end of its section.
pub(super) struct Header {
    pub address: Address,
    pub version: Version,
    endian: RunTimeEndian,
    /// Every instruction's size is a multiple of this.
    pub code_unit: u8,
    pub function_count: usize,
    /// Functions' names, each ended by a zero.
    pub names: Bytes,
    pub names_address: Address,
    /// For each compilation unit, the offsets of its files in `paths`.
    pub unit_files: Bytes,
    pub paths: Bytes,
    /// See [`super::runs`].
    pub runs: Bytes,
    /// Pairs of a function's start and the offset of its record in here, then the end of the last, then the records.
    pub functions: Bytes,
    pub functions_address: Address,
}

impl Header {
    pub fn find(elf: &Elf) -> Result<Self, Problem> {
        let read_section = |name| Some((elf.section(name)?.address, elf.section_bytes(name)?));
        let Some((address, bytes)) = read_section(".gopclntab").or_else(|| read_section(".data.rel.ro.gopclntab"))
        else {
            return Self::search(elf).ok_or(Problem::NotFound);
        };
        Self::parse(elf, address, &bytes).inspect_err(|problem| {
            let magic = hex::encode(&bytes[..bytes.len().min(PREAMBLE_SIZE)]);
            log::debug!("{}: {}; it begins with {magic}", elf.path.display(), problem.text());
        })
    }

    /// A linker for C merges the table's section into another.
    fn search(elf: &Elf) -> Option<Self> {
        // The end of the magic number and the zeros after it, with where that is in the header.
        let (mark, mark_offset): (&[u8], _) =
            if elf.gimli_endian().is_big_endian() { (&[0xff; 3], 0) } else { (&[0xff, 0xff, 0xff, 0, 0], 1) };
        for (start, bytes) in elf.places_to_search(&[".data.rel.ro", ".rodata"]) {
            for offset in memchr::memmem::find_iter(&bytes, mark).filter_map(|found| found.checked_sub(mark_offset)) {
                let rest = bytes.slice(FileOffset(offset as u64), (bytes.len() - offset) as u64)?;
                if let Ok(header) = Self::parse(elf, start.plus(offset as u64), &rest) {
                    return Some(header);
                }
            }
        }
        None
    }

    fn parse(elf: &Elf, address: Address, bytes: &Bytes) -> Result<Self, Problem> {
        let preamble: &[u8; PREAMBLE_SIZE] = bytes.first_chunk().ok_or(Problem::Damaged)?;
        let version = Version::of(elf.gimli_endian().read_u32(preamble))?;
        match *preamble {
            [.., 0, 0, code_unit @ (1 | 2 | 4), word_size] if usize::from(word_size) == elf.word_size() => {
                Self::split(elf, address, bytes, version, code_unit).ok_or(Problem::Damaged)
            }
            _ => Err(Problem::Damaged),
        }
    }

    fn split(elf: &Elf, address: Address, bytes: &Bytes, version: Version, code_unit: u8) -> Option<Self> {
        let word = |index: usize| elf.word_in(bytes.get(PREAMBLE_SIZE + index * elf.word_size()..)?);
        // After the counts of functions and files comes the start of the code, which Go 1.26 no longer fills in.
        let first = if version == Version::Go116 { 2 } else { 3 };
        let [names, unit_files, paths, runs, functions] = [0, 1, 2, 3, 4].map(|part| word(first + part));
        let part = |start: Option<u64>, end: Option<u64>| bytes.slice(FileOffset(start?), end?.checked_sub(start?)?);
        let header = Self {
            address,
            version,
            endian: elf.gimli_endian(),
            code_unit,
            function_count: usize::try_from(word(0)?).ok()?,
            names: part(names, unit_files)?,
            names_address: address.plus(names?),
            unit_files: part(unit_files, paths)?,
            paths: part(paths, runs)?,
            runs: part(runs, functions)?,
            functions: part(functions, Some(bytes.len() as u64))?,
            functions_address: address.plus(functions?),
        };
        // Each takes at least a pair of 32-bit numbers.
        (1..header.functions.len() / 8).contains(&header.function_count).then_some(header)
    }

    /// The 32-bit number at an offset in some of the file's bytes.
    pub fn number(&self, bytes: &[u8], offset: usize) -> Option<u32> {
        Some(self.endian.read_u32(bytes.get(offset..)?.get(..4)?))
    }
}
