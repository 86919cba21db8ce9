//! Builds ELF files for tests, field by field.

mod server;

pub use server::Server;

use crate::elf::{Elf, InstructionSet};
use object::elf;
use proptest::test_runner::{Config, RngSeed};
use std::path::Path;

/// The same cases on every run.
pub fn seeded() -> Config {
    Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Little-endian fields, one after another.
#[derive(Default)]
pub struct Fields {
    pub bytes: Vec<u8>,
}

impl Fields {
    pub fn raw(mut self, bytes: &[u8]) -> Self {
        self.bytes.extend(bytes);
        self
    }

    pub fn u16(self, value: u16) -> Self {
        self.raw(&value.to_le_bytes())
    }

    pub fn u32(self, value: u32) -> Self {
        self.raw(&value.to_le_bytes())
    }

    pub fn u64(self, value: u64) -> Self {
        self.raw(&value.to_le_bytes())
    }

    /// With a zero byte after it.
    pub fn text(self, text: &str) -> Self {
        self.raw(text.as_bytes()).raw(&[0])
    }

    pub fn align(mut self, alignment: usize) -> Self {
        self.bytes.resize(self.bytes.len().next_multiple_of(alignment), 0);
        self
    }

    fn word(self, is_64_bit: bool, value: u64) -> Self {
        if is_64_bit { self.u64(value) } else { self.u32(value as u32) }
    }
}

pub fn note(owner: &str, kind: u32, contents: &[u8]) -> Vec<u8> {
    let header = Fields::default().u32(owner.len() as u32 + 1).u32(contents.len() as u32).u32(kind);
    header.text(owner).align(4).raw(contents).align(4).bytes
}

#[derive(Clone, Copy)]
pub struct SymbolSpec {
    pub name: &'static str,
    pub address: u64,
    pub size: u64,
    pub kind: elf::SymbolType,
    pub binding: elf::SymbolBind,
}

pub fn function(name: &'static str, address: u64, size: u64) -> SymbolSpec {
    SymbolSpec { name, address, size, kind: elf::STT_FUNC, binding: elf::STB_GLOBAL }
}

#[derive(Clone)]
pub struct SectionSpec {
    pub name: String,
    pub kind: elf::SectionType,
    pub flags: elf::SectionFlags,
    pub address: u64,
    pub contents: Vec<u8>,
    /// The index of the section that it refers to.
    pub link: u32,
}

impl SectionSpec {
    /// One that is not loaded.
    pub fn new(name: &str, contents: &[u8]) -> Self {
        let flags = elf::SectionFlags::default();
        Self { name: name.into(), kind: elf::SHT_PROGBITS, flags, address: 0, contents: contents.to_vec(), link: 0 }
    }
}

/// Each loaded section gets a segment to itself. The table of sections comes last, as a linker puts it.
#[derive(Clone)]
pub struct ElfBuilder {
    instruction_set: InstructionSet,
    entry: u64,
    /// A section's index is one more than its place here.
    sections: Vec<SectionSpec>,
    has_section_headers: bool,
}

impl ElfBuilder {
    pub fn new(instruction_set: InstructionSet) -> Self {
        Self { instruction_set, entry: 0, sections: Vec::new(), has_section_headers: true }
    }

    pub fn x86_64() -> Self {
        Self::new(InstructionSet::X86_64)
    }

    pub fn entry(self, entry: u64) -> Self {
        Self { entry, ..self }
    }

    pub fn without_section_headers(self) -> Self {
        Self { has_section_headers: false, ..self }
    }

    pub fn with(mut self, section: SectionSpec) -> Self {
        self.sections.push(section);
        self
    }

    pub fn section(self, name: &str, contents: &[u8]) -> Self {
        self.with(SectionSpec::new(name, contents))
    }

    pub fn data(self, name: &str, address: u64, contents: &[u8]) -> Self {
        self.with(SectionSpec { flags: elf::SHF_ALLOC, address, ..SectionSpec::new(name, contents) })
    }

    pub fn code(self, name: &str, address: u64, contents: &[u8]) -> Self {
        let flags = elf::SHF_ALLOC | elf::SHF_EXECINSTR;
        self.with(SectionSpec { flags, address, ..SectionSpec::new(name, contents) })
    }

    pub fn build_id(self, id: &[u8]) -> Self {
        let note = note("GNU", elf::NT_GNU_BUILD_ID.0, id);
        self.with(SectionSpec { kind: elf::SHT_NOTE, ..SectionSpec::new(".note.gnu.build-id", &note) })
    }

    /// A symbol belongs to the section, added earlier, that has its address. If none has, it is an import.
    pub fn symbols(self, kind: elf::SectionType, symbols: &[SymbolSpec]) -> Self {
        let mut names = Fields::default().text("");
        let mut table = Fields::default().raw(&vec![0; if self.is_64_bit() { 24 } else { 16 }]);
        for symbol in symbols {
            let holds_it = |section: &SectionSpec| {
                section.address != 0 && symbol.address.wrapping_sub(section.address) < section.contents.len() as u64
            };
            let section = self.sections.iter().position(holds_it).map_or(0, |place| place as u16 + 1);
            let info_and_visibility = [symbol.binding.0 << 4 | symbol.kind.0, 0];
            table = table.u32(names.bytes.len() as u32);
            table = if self.is_64_bit() {
                table.raw(&info_and_visibility).u16(section).u64(symbol.address).u64(symbol.size)
            } else {
                table.u32(symbol.address as u32).u32(symbol.size as u32).raw(&info_and_visibility).u16(section)
            };
            names = names.text(symbol.name);
        }
        let link = self.sections.len() as u32 + 1;
        self.with(SectionSpec { kind: elf::SHT_STRTAB, ..SectionSpec::new(".strings", &names.bytes) })
            .with(SectionSpec { kind, link, ..SectionSpec::new(".symbols", &table.bytes) })
    }

    pub fn parse(&self) -> Elf {
        Elf::parse(self.bytes().into(), Path::new("/built")).unwrap()
    }

    /// Also makes the folders that lead to it.
    pub fn write(&self, path: &Path) {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, self.bytes()).unwrap();
    }

    fn is_64_bit(&self) -> bool {
        !matches!(self.instruction_set, InstructionSet::X86 | InstructionSet::Arm)
    }

    pub fn bytes(&self) -> Vec<u8> {
        /// Room for the file's header and the segments' headers.
        const HEADERS_SIZE: usize = 0x400;
        let is_64_bit = self.is_64_bit();
        let (header_size, segment_header_size, section_header_size) =
            if is_64_bit { (64, 56, 64) } else { (52, 32, 40) };

        let mut sections = self.sections.clone();
        sections.push(SectionSpec { kind: elf::SHT_STRTAB, ..SectionSpec::new(".shstrtab", &[]) });
        let names = sections.iter().fold(Fields::default().text(""), |names, section| names.text(&section.name));
        sections.last_mut().unwrap().contents = names.bytes;

        let mut body = Fields::default();
        let mut segment_headers = Fields::default();
        let mut section_headers = Fields::default().raw(&vec![0; section_header_size.into()]);
        let mut name_offset = 1;
        for section in &sections {
            let offset = (HEADERS_SIZE + body.bytes.len()) as u64;
            body = body.raw(&section.contents).align(8);
            section_headers = section_headers.raw(&self.section_header(section, name_offset, offset));
            name_offset += section.name.len() as u32 + 1;
            if section.flags.contains(elf::SHF_ALLOC) {
                segment_headers = segment_headers.raw(&self.segment_header(elf::PT_LOAD, section, offset));
            }
            if section.kind == elf::SHT_NOTE {
                segment_headers = segment_headers.raw(&self.segment_header(elf::PT_NOTE, section, offset));
            }
            if section.name == ".eh_frame_hdr" {
                segment_headers = segment_headers.raw(&self.segment_header(elf::PT_GNU_EH_FRAME, section, offset));
            }
        }

        let machine = match self.instruction_set {
            InstructionSet::X86_64 => elf::EM_X86_64,
            InstructionSet::X86 => elf::EM_386,
            InstructionSet::Arm64 => elf::EM_AARCH64,
            InstructionSet::Arm => elf::EM_ARM,
            InstructionSet::Other => elf::EM_RISCV,
        };
        let class = if is_64_bit { elf::ELFCLASS64 } else { elf::ELFCLASS32 };
        let section_table = if self.has_section_headers { HEADERS_SIZE + body.bytes.len() } else { 0 };
        let flags = 0;
        let identity = Fields::default().raw(&elf::ELFMAG).raw(&[class.0, elf::ELFDATA2LSB.0, elf::EV_CURRENT.0]);
        let header = (identity.align(16).u16(elf::ET_DYN.0).u16(machine.0).u32(elf::EV_CURRENT.0.into()))
            .word(is_64_bit, self.entry)
            .word(is_64_bit, header_size.into())
            .word(is_64_bit, section_table as u64)
            .u32(flags)
            .u16(header_size)
            .u16(segment_header_size)
            .u16(segment_headers.bytes.len() as u16 / segment_header_size)
            .u16(section_header_size)
            .u16(sections.len() as u16 + 1)
            .u16(sections.len() as u16);
        header.raw(&segment_headers.bytes).align(HEADERS_SIZE).raw(&body.bytes).raw(&section_headers.bytes).bytes
    }

    fn section_header(&self, section: &SectionSpec, name_offset: u32, offset: u64) -> Vec<u8> {
        let is_64_bit = self.is_64_bit();
        let mut header = Fields::default().u32(name_offset).u32(section.kind.0);
        for word in [section.flags.0, section.address, offset, section.contents.len() as u64] {
            header = header.word(is_64_bit, word);
        }
        // No further information, an alignment of 4, and no size of entries.
        header.u32(section.link).u32(0).word(is_64_bit, 4).word(is_64_bit, 0).bytes
    }

    fn segment_header(&self, kind: elf::ProgramType, section: &SectionSpec, offset: u64) -> Vec<u8> {
        let is_64_bit = self.is_64_bit();
        let size = section.contents.len() as u64;
        // The flags, which we leave empty, are in the padding: second in a 64-bit header, and near the end in the
        // other.
        let mut header = Fields::default().u32(kind.0).align(if is_64_bit { 8 } else { 4 });
        for word in [offset, section.address, section.address, size, size] {
            header = header.word(is_64_bit, word);
        }
        header.u64(0).bytes
    }
}
