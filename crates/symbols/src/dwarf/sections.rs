//! The DWARF sections of a file, as gimli reads them.

use crate::elf::Elf;
use crate::mapped::Bytes;

pub type Reader = gimli::EndianReader<gimli::RunTimeEndian, Bytes>;
pub type Dwarf = gimli::Dwarf<Reader>;
pub type Unit = gimli::Unit<Reader>;
pub type UnitRef<'a> = gimli::UnitRef<'a, Reader>;

/// The sections that place and name code, without their `.debug_`. Decompressing the others would be wasted.
const NEEDED: [&str; 10] =
    ["abbrev", "addr", "aranges", "info", "line", "line_str", "ranges", "rnglists", "str", "str_offsets"];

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
