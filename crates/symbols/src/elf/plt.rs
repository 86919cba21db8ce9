//! Names the stubs of the procedure linkage table, which have no symbols, after what they jump to.
//!
//! A stub jumps through a slot of the global offset table, and a relocation says what goes into that slot.

use super::{Elf, InstructionSet, Section};
use crate::table::{Binding, Entry, SymbolTable};
use foldhash::HashMap;
use object::read::elf::{FileHeader, Rela, SectionHeader};
use object::{Endianness, SymbolIndex, elf};
use oxperf_base::Address;

const STUB_SIZE: usize = 16;
/// Of an x86 stub that only jumps, since its function is bound when the file is loaded.
const SHORT_STUB_SIZE: usize = 8;

/// The x86 instruction that marks where an indirect jump may land.
const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

/// What the dynamic linker puts into a slot.
struct Import<'a> {
    slot: Address,
    /// `None` for an indirect function.
    name: Option<&'a [u8]>,
    /// The function that chooses an indirect function's code.
    resolver: Address,
}

impl Elf {
    pub(crate) fn plt_sections(&self) -> impl Iterator<Item = &Section> {
        [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter().filter_map(|name| self.section(name))
    }

    /// `table` must be sorted, since it names the indirect functions, and must be sorted again.
    pub(crate) fn add_plt_symbols(&self, table: &mut SymbolTable) {
        let imports = self.imports_by_slot();
        let string_table = table.next_string_table();
        let mut names = Vec::new();
        let mut entries = Vec::new();
        for section in self.plt_sections() {
            let Some(code) = self.stored_bytes(section) else { continue };
            let size = stub_size(section, &code);
            for (index, stub) in code.chunks_exact(size).enumerate() {
                let start = section.address.end_of((index * size) as u64);
                entries.push(Entry {
                    start,
                    end: start.end_of(size as u64),
                    is_sized: true,
                    binding: Binding::Global,
                    string_table,
                    name_offset: names.len() as u32,
                });
                match self.slot_of(start, stub).and_then(|slot| imports.get(&slot)) {
                    Some(import) => names.extend(stub_name(import, start, table)),
                    None => names.extend(&section.name),
                }
                names.push(0);
            }
        }
        table.add_string_table(names.into());
        table.entries.extend(entries);
    }

    fn slot_of(&self, address: Address, stub: &[u8]) -> Option<Address> {
        match self.instruction_set {
            InstructionSet::X86_64 => x86_slot(address, stub),
            InstructionSet::Arm64 => arm64_slot(address, stub),
            _ => None,
        }
    }

    fn imports_by_slot(&self) -> HashMap<Address, Import<'_>> {
        let mut by_slot = HashMap::default();
        for import in self.imports(".rela.plt").into_iter().flatten() {
            by_slot.insert(import.slot, import);
        }
        // These stubs share their slots with the code that takes the functions' addresses.
        if self.section(".plt.got").is_some() {
            for import in self.imports(".rela.dyn").into_iter().flatten() {
                if import.name.is_some() {
                    by_slot.insert(import.slot, import);
                }
            }
        }
        by_slot
    }

    /// The relocations of one section of a 64-bit file.
    fn imports(&self, section: &str) -> Option<impl Iterator<Item = Import<'_>>> {
        let data = self.contents();
        let endian = self.endian;
        let sections = elf::FileHeader64::<Endianness>::parse(data).ok()?.sections(endian, data).ok()?;
        let symbols = sections.symbols(endian, data, elf::SHT_DYNSYM).ok()?;
        let (_index, header) = sections.section_by_name(endian, section.as_bytes())?;
        let (relocations, _link) = header.rela(endian, data).ok()??;
        let name_of = move |index: SymbolIndex| symbols.symbol_name(endian, symbols.symbol(index).ok()?).ok();
        Some(relocations.iter().map(move |relocation| Import {
            slot: Address(relocation.r_offset.get(endian)),
            name: relocation.symbol(endian, false).and_then(name_of).filter(|name| !name.is_empty()),
            resolver: Address(relocation.r_addend.get(endian).cast_unsigned()),
        }))
    }
}

fn stub_size(section: &Section, code: &[u8]) -> usize {
    let only_jumps = section.name == b".plt.got" && !code.starts_with(&ENDBR64);
    if only_jumps || section.entry_size == SHORT_STUB_SIZE as u64 { SHORT_STUB_SIZE } else { STUB_SIZE }
}

fn stub_name(import: &Import, stub: Address, table: &SymbolTable) -> Vec<u8> {
    if let Some(name) = import.name {
        return [name, b"@plt"].concat();
    }
    match table.find(import.resolver) {
        Some(resolver) => format!("{}@plt", resolver.name).into_bytes(),
        None => format!("offset_{stub:#x}@plt").into_bytes(),
    }
}

/// Decodes `[endbr64] [bnd] jmp *slot(%rip)`.
fn x86_slot(address: Address, stub: &[u8]) -> Option<Address> {
    const BND_PREFIX: [u8; 1] = [0xf2];
    const JUMP_THROUGH_RIP: [u8; 2] = [0xff, 0x25];
    let code = stub.strip_prefix(&ENDBR64).unwrap_or(stub);
    let code = code.strip_prefix(&BND_PREFIX).unwrap_or(code);
    let (displacement, rest) = code.strip_prefix(&JUMP_THROUGH_RIP)?.split_first_chunk()?;
    let next_instruction = address.plus((stub.len() - rest.len()) as u64);
    Some(next_instruction.plus(i64::from(i32::from_le_bytes(*displacement)).cast_unsigned()))
}

/// Decodes `adrp x16, page; ldr x17, [x16, offset]`.
fn arm64_slot(address: Address, stub: &[u8]) -> Option<Address> {
    const OPCODE_AND_REGISTER: u32 = 0x9f00_001f;
    const ADRP_X16: u32 = 0x9000_0010;
    const PAGE_SIZE: u64 = 4096;
    const SLOT_SIZE: u64 = 8;
    let field = |instruction: u32, lowest_bit: u32, width: u32| (instruction >> lowest_bit) & ((1 << width) - 1);

    let (words, _rest) = stub.as_chunks();
    let mut instructions = words.iter().copied().map(u32::from_le_bytes);
    let adrp = instructions.find(|instruction| instruction & OPCODE_AND_REGISTER == ADRP_X16)?;
    let ldr = instructions.next()?;

    // A signed count of pages, whose 19 high and 2 low bits are apart.
    const SPARE_BITS: u32 = u32::BITS - 21;
    let pages = field(adrp, 5, 19) << 2 | field(adrp, 29, 2);
    let pages = (pages << SPARE_BITS).cast_signed() >> SPARE_BITS;
    let page = (address.0 / PAGE_SIZE).wrapping_add_signed(pages.into());
    let slot_in_page = u64::from(field(ldr, 10, 12));
    Some(Address(page.wrapping_mul(PAGE_SIZE)).plus(slot_in_page * SLOT_SIZE))
}
