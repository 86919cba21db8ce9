//! Reads the pointers in a file's data, as they would be if it were loaded at the linker's addresses.

use super::{Elf, InstructionSet};
use crate::mapped::Bytes;
use gimli::Endianity;
use object::read::elf::Rela;
use object::{Endianness, elf};
use oxperf_base::Address;
use std::cell::OnceCell;

/// A pointer that the dynamic linker fills in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Relocation {
    place: Address,
    target: Address,
}

/// The pointers of one file. Some linkers leave them as zeros, with their values only in the relocations.
pub(crate) struct Pointers<'a> {
    elf: &'a Elf,
    /// Sorted, and read only if a pointer is not in its place.
    relocations: OnceCell<Vec<Relocation>>,
}

impl<'a> Pointers<'a> {
    pub fn of(elf: &'a Elf) -> Self {
        Self { elf, relocations: OnceCell::new() }
    }

    /// What the pointer at an address points to.
    pub fn at(&self, place: Address) -> Option<Address> {
        let stored = self.elf.word_in(&self.elf.bytes_from(place)?)?;
        if stored != 0 {
            return Some(Address(stored));
        }
        let relocations = self.relocations();
        let found = relocations.binary_search_by_key(&place, |relocation| relocation.place);
        Some(found.map_or(Address(0), |index| relocations[index].target))
    }

    /// The first place that points to `target` and `is_wanted`. It is likely to be in one of `sections`.
    pub fn find(&self, target: Address, sections: &[&str], is_wanted: impl Fn(Address) -> bool) -> Option<Address> {
        let word_size = self.elf.word_size();
        let word = match self.elf.endian {
            Endianness::Little => target.0.to_le_bytes()[..word_size].to_vec(),
            Endianness::Big => target.0.to_be_bytes()[8 - word_size..].to_vec(),
        };
        let stored = self.elf.places_to_search(sections).find_map(|(start, bytes)| {
            let mut places = memchr::memmem::find_iter(&bytes, &word).map(|offset| start.plus(offset as u64));
            places.find(|place| is_wanted(*place))
        });
        stored.or_else(|| {
            let to_target = self.relocations().iter().filter(|relocation| relocation.target == target);
            to_target.map(|relocation| relocation.place).find(|place| is_wanted(*place))
        })
    }

    fn relocations(&self) -> &[Relocation] {
        self.relocations.get_or_init(|| {
            let mut relocations = self.read_relocations().unwrap_or_default();
            relocations.sort_unstable();
            relocations
        })
    }

    fn read_relocations(&self) -> Option<Vec<Relocation>> {
        let relative = match self.elf.instruction_set {
            InstructionSet::X86_64 => elf::R_X86_64_RELATIVE,
            InstructionSet::Arm64 => elf::R_AARCH64_RELATIVE,
            // Relocations for 32 bits have no room for a value, which is therefore in its place.
            _ => return None,
        };
        let endian = self.elf.endian;
        let table = self.elf.section_bytes(".rela.dyn").or_else(|| self.elf.section_bytes(".rela"))?;
        let count = table.len() / size_of::<elf::Rela64<Endianness>>();
        let (entries, _rest) = object::slice_from_bytes::<elf::Rela64<Endianness>>(&table, count).ok()?;
        let is_mips = false;
        let entries = entries.iter().filter(|entry| entry.r_type(endian, is_mips) == relative);
        let convert = |entry: &elf::Rela64<Endianness>| Relocation {
            place: Address(entry.r_offset(endian)),
            target: Address(entry.r_addend(endian).cast_unsigned()),
        };
        Some(entries.map(convert).collect())
    }
}

impl Elf {
    /// The size of a pointer, in bytes.
    pub(crate) fn word_size(&self) -> usize {
        if self.is_64_bit { 8 } else { 4 }
    }

    /// The word that some of the file's bytes begin with.
    pub(crate) fn word_in(&self, bytes: &[u8]) -> Option<u64> {
        Some(self.gimli_endian().read_uint(bytes.get(..self.word_size())?))
    }

    /// Where to search for something, with the addresses: the sections that it is likely in, and then the segments.
    ///
    /// A file may have no sections, and `llvm-strip` garbles the names of those of older versions of Go.
    pub(crate) fn places_to_search(&self, likely: &[&str]) -> impl Iterator<Item = (Address, Bytes)> {
        /// Linkers make about four. A damaged file could list the same bytes thousands of times.
        const MOST_SEGMENTS: usize = 16;
        let sections = likely.iter().filter_map(|name| self.section(name));
        let sections = sections.filter_map(|section| Some((section.address, self.stored_bytes(section)?)));
        // Data comes after code.
        let segments = self.segments.iter().take(MOST_SEGMENTS).rev();
        sections.chain(segments.filter_map(|segment| Some((segment.address, self.bytes_from(segment.address)?))))
    }
}
