//! Reads an ELF file's symbol tables and relocations.

use super::{Elf, InstructionSet};
use crate::table::{Binding, Entry, SymbolTable};
use object::read::elf::{FileHeader, Rela, SectionHeader, Sym};
use object::{Endianness, SymbolIndex, elf};

/// What the dynamic linker puts into a slot of the global offset table.
pub(super) struct Import<'a> {
    pub slot: u64,
    /// Empty for an indirect function, whose resolver `addend` gives.
    pub name: &'a [u8],
    pub addend: u64,
}

impl Elf {
    /// Adds the full symbol table, or else the dynamic one, and says whether there was any.
    pub(crate) fn add_symbols(&self, table: &mut SymbolTable, dynamic: bool) -> bool {
        let before = table.entries.len();
        if self.is_64 {
            self.add_class_symbols::<elf::FileHeader64<Endianness>>(table, dynamic);
        } else {
            self.add_class_symbols::<elf::FileHeader32<Endianness>>(table, dynamic);
        }
        table.entries.len() > before
    }

    fn add_class_symbols<H: FileHeader<Endian = Endianness>>(
        &self,
        table: &mut SymbolTable,
        dynamic: bool,
    ) -> Option<()> {
        let (data, endian): (&[u8], _) = (&self.bytes, self.endian);
        let sections = H::parse(data).ok()?.sections(endian, data).ok()?;
        let symbols = sections.symbols(endian, data, if dynamic { elf::SHT_DYNSYM } else { elf::SHT_SYMTAB }).ok()?;
        let names = self.stored_bytes(self.sections.get(symbols.string_section().0)?)?;
        let strings = table.add_strings(names.clone());
        table.entries.reserve(symbols.len());
        for (index, symbol) in symbols.enumerate() {
            let Ok(Some(section)) = symbols.symbol_section(endian, symbol, index) else { continue };
            let Some(section) = self.sections.get(section.0).filter(|section| section.is_loaded) else { continue };
            let name = symbol.st_name(endian);
            let binding = match (symbol.st_type(), symbol.st_bind()) {
                (elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_OBJECT, elf::STB_WEAK) => Binding::Weak,
                (elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_OBJECT, elf::STB_GLOBAL) => Binding::Global,
                (elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_OBJECT, _) => Binding::Local,
                // Labels that start with `$` only tell Arm code from data.
                (elf::STT_NOTYPE, _) if section.is_code && names.get(name as usize) != Some(&b'$') => Binding::Label,
                _ => continue,
            };
            let is_thumb = self.instruction_set == InstructionSet::Arm && symbol.st_type() == elf::STT_FUNC;
            let start = symbol.st_value(endian).into() & !u64::from(is_thumb);
            let size: u64 = symbol.st_size(endian).into();
            let end = if size > 0 { start.saturating_add(size) } else { section.addresses().end };
            if name != 0 {
                table.entries.push(Entry { start, end, is_sized: size > 0, binding, strings, name });
            }
        }
        Some(())
    }

    /// The relocations of one section of a 64-bit file.
    pub(super) fn imports(&self, section: &str) -> Option<Vec<Import<'_>>> {
        let (data, endian): (&[u8], _) = (&self.bytes, self.endian);
        let sections = elf::FileHeader64::<Endianness>::parse(data).ok()?.sections(endian, data).ok()?;
        let symbols = sections.symbols(endian, data, elf::SHT_DYNSYM).ok()?;
        let (relocations, _) = sections.section_by_name(endian, section.as_bytes())?.1.rela(endian, data).ok()??;
        let name = |index: SymbolIndex| symbols.symbol_name(endian, symbols.symbol(index).ok()?).ok();
        let imports = relocations.iter().filter_map(|relocation| {
            let name = relocation.symbol(endian, false).and_then(name);
            (name.is_some() || section == ".rela.plt").then(|| Import {
                slot: relocation.r_offset.get(endian),
                name: name.unwrap_or_default(),
                addend: relocation.r_addend.get(endian) as u64,
            })
        });
        Some(imports.collect())
    }
}
