//! The DWARF sections of a file, as gimli reads them.

use crate::elf::Elf;
use crate::mapped::Bytes;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

pub type Reader = gimli::EndianReader<gimli::RunTimeEndian, Bytes>;
pub type Dwarf = gimli::Dwarf<Reader>;
pub type Unit = gimli::Unit<Reader>;
pub type UnitRef<'a> = gimli::UnitRef<'a, Reader>;

/// The sections that place and name code, without their `.debug_`. Decompressing the others would be wasted.
/// The largest come first.
const NEEDED: [&str; 10] =
    ["info", "line", "str", "abbrev", "rnglists", "ranges", "aranges", "addr", "str_offsets", "line_str"];

/// The needed sections of one file. The threads that wait for them share the work of decompressing them.
#[derive(Default)]
pub struct NeededSections {
    contents: [OnceLock<Bytes>; NEEDED.len()],
    /// How many a thread has begun with.
    begun: AtomicUsize,
}

impl NeededSections {
    /// Loads those that no other thread is at.
    pub fn help(&self, elf: &Elf) {
        while let index = self.begun.fetch_add(1, Ordering::Relaxed)
            && index < NEEDED.len()
        {
            self.load(elf, index);
        }
    }

    fn load(&self, elf: &Elf, index: usize) -> &Bytes {
        self.contents[index].get_or_init(|| elf.section_bytes(&format!(".debug_{}", NEEDED[index])).unwrap_or_default())
    }

    /// As [`load_needed_section`].
    pub(super) fn get(&self, elf: &Elf, name: &str) -> Reader {
        let index = NEEDED.iter().position(|needed| name.strip_prefix(".debug_") == Some(needed));
        Reader::new(index.map(|index| self.load(elf, index).clone()).unwrap_or_default(), elf.gimli_endian())
    }
}

/// A section's contents, which are empty if it is missing or cannot be decompressed.
pub fn load_section(elf: &Elf, name: Option<&str>) -> gimli::Result<Reader> {
    let contents = name.and_then(|name| elf.section_bytes(name)).unwrap_or_default();
    Ok(Reader::new(contents, elf.gimli_endian()))
}

/// The same, and empty too for a section that we never read.
pub fn load_needed_section(elf: &Elf, name: Option<&str>) -> gimli::Result<Reader> {
    let is_needed = |name: &&str| NEEDED.contains(&name.trim_start_matches(".debug_").trim_end_matches(".dwo"));
    load_section(elf, name.filter(is_needed))
}

pub fn text(reader: &Reader) -> String {
    String::from_utf8_lossy(reader.bytes()).into_owned()
}
