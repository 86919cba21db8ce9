//! Reads an ELF file's headers, for either word size and either byte order.

use super::{Elf, InstructionSet, Section, Segment, UnwindIndex};
use crate::mapped::Bytes;
use object::read::elf::{Dyn, FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{Endianness, elf};
use oxperf_base::{Address, FileOffset};
use std::io;
use std::path::Path;

impl Elf {
    /// Reads a file that is in memory. One whose table of sections is damaged still gives its segments.
    pub fn parse(bytes: Bytes, path: &Path) -> io::Result<Self> {
        if bytes.starts_with(b"MZ") {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "a Windows (PE) file, which oxperf does not read"));
        }
        let parsed = if elf::FileHeader64::<Endianness>::parse(&*bytes).is_ok() {
            Self::parse_class::<elf::FileHeader64<Endianness>>(&bytes, path)
        } else {
            Self::parse_class::<elf::FileHeader32<Endianness>>(&bytes, path)
        };
        parsed.map_err(|_| io::Error::new(io::ErrorKind::InvalidData, "not an ELF file, or a damaged one"))
    }

    fn parse_class<H: FileHeader<Endian = Endianness>>(bytes: &Bytes, path: &Path) -> object::Result<Self> {
        let header = H::parse(&**bytes)?;
        let endian = header.endian()?;
        let entry: u64 = header.e_entry(endian).into();
        let mut file = Self {
            path: path.to_owned(),
            instruction_set: match header.e_machine(endian) {
                elf::EM_X86_64 => InstructionSet::X86_64,
                elf::EM_386 => InstructionSet::X86,
                elf::EM_AARCH64 => InstructionSet::Arm64,
                elf::EM_ARM => InstructionSet::Arm,
                _ => InstructionSet::Other,
            },
            is_64_bit: header.is_type_64(),
            endian,
            entry: (entry != 0).then_some(Address(entry)),
            is_damaged: false,
            unwind_index: None,
            bytes: bytes.clone(),
            sections: Vec::new(),
            segments: Vec::new(),
            build_id: None,
            has_go_note: false,
            is_static: false,
        };
        file.read_segments(header, bytes)?;
        file.is_damaged = file.read_sections(header, bytes).is_err();
        Ok(file)
    }

    fn read_segments<H: FileHeader<Endian = Endianness>>(&mut self, header: &H, data: &[u8]) -> object::Result<()> {
        let endian = self.endian;
        let mut has_interpreter = false;
        let mut needs_libraries = false;
        let mut is_library = false;
        let mut is_like_vdso = false;
        for segment in header.program_headers(endian, data)? {
            let (offset, size) = segment.file_range(endian);
            let offset = FileOffset(offset);
            let address = Address(segment.p_vaddr(endian).into());
            match segment.p_type(endian) {
                elf::PT_LOAD => {
                    self.segments.push(Segment { offset, address, size, memory_size: segment.p_memsz(endian).into() })
                }
                elf::PT_GNU_EH_FRAME => {
                    self.unwind_index = self.bytes.slice(offset, size).map(|bytes| UnwindIndex { address, bytes });
                }
                elf::PT_INTERP => has_interpreter = true,
                elf::PT_DYNAMIC => {
                    let entries = segment.dynamic(endian, data).ok().flatten().unwrap_or_default();
                    needs_libraries = entries.iter().any(|entry| entry.tag(endian) == elf::DT_NEEDED);
                    is_library = entries.iter().any(|entry| entry.tag(endian) == elf::DT_SONAME);
                    is_like_vdso = is_library && !segment.p_flags(endian).contains(elf::PF_W);
                }
                _ => {
                    if let Ok(Some(notes)) = segment.notes(endian, data) {
                        self.read_build_id(notes);
                    }
                }
            }
        }
        self.is_static = !has_interpreter && !needs_libraries && !is_library;
        // Older linkers give a library the start of its code as an entry point, though nothing starts there.
        // That of the vdso of i386 is the function that makes system calls.
        if (needs_libraries || is_like_vdso) && !has_interpreter {
            self.entry = None;
        }
        Ok(())
    }

    fn read_sections<H: FileHeader<Endian = Endianness>>(&mut self, header: &H, data: &[u8]) -> object::Result<()> {
        let endian = self.endian;
        let table = header.sections(endian, data)?;
        for section in table.iter() {
            if let Ok(Some(notes)) = section.notes(endian, data) {
                self.read_build_id(notes);
            }
            let flags = section.sh_flags(endian);
            self.sections.push(Section {
                name: table.section_name(endian, section).unwrap_or_default().to_vec(),
                address: Address(section.sh_addr(endian).into()),
                size: section.sh_size(endian).into(),
                offset: section.file_range(endian).map(|(offset, _size)| FileOffset(offset)),
                is_compressed: flags.contains(elf::SHF_COMPRESSED),
                is_loaded: flags.contains(elf::SHF_ALLOC),
                is_code: flags.contains(elf::SHF_EXECINSTR),
            });
        }
        Ok(())
    }

    fn read_build_id<H: FileHeader<Endian = Endianness>>(&mut self, mut notes: NoteIterator<H>) {
        while let Ok(Some(note)) = notes.next() {
            self.has_go_note |= note.name() == elf::ELF_NOTE_GO;
            if note.name() == elf::ELF_NOTE_GNU && note.n_type(self.endian) == elf::NT_GNU_BUILD_ID {
                self.build_id = Some(note.desc().to_vec()).filter(|id| !id.is_empty());
            }
        }
    }
}
