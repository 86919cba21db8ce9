//! Names the stubs of the procedure linkage table, which have no symbols, after what they jump to.

use super::symbols::Import;
use super::{Elf, InstructionSet, Section};
use crate::table::{Binding, Entry, SymbolTable};
use foldhash::HashMap;

impl Elf {
    pub(crate) fn plt_sections(&self) -> impl Iterator<Item = &Section> {
        [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter().filter_map(|name| self.section(name))
    }

    /// `table` must be sorted, since it names the indirect functions, and must be sorted again.
    pub(crate) fn add_plt_symbols(&self, table: &mut SymbolTable) {
        let mut imports = self.imports(".rela.plt").unwrap_or_default();
        if self.section(".plt.got").is_some() {
            imports.extend(self.imports(".rela.dyn").unwrap_or_default());
        }
        let by_slot: HashMap<u64, &Import> = imports.iter().map(|import| (import.slot, import)).collect();
        let (mut names, mut entries) = (Vec::new(), Vec::new());
        let strings = table.strings.len() as u8;
        for section in self.plt_sections() {
            let Some(code) = self.stored_bytes(section) else { continue };
            let is_short = section.entry_size == 8 || (section.name == b".plt.got" && !code.starts_with(&ENDBR64));
            let size = if is_short { 8 } else { 16 };
            for (start, stub) in section.addresses().step_by(size).zip(code.chunks_exact(size)) {
                let slot = match self.instruction_set {
                    InstructionSet::X86_64 => x86_slot(start, stub),
                    InstructionSet::Arm64 => arm64_slot(start, stub),
                    _ => None,
                };
                let name = match slot.and_then(|slot| by_slot.get(&slot)) {
                    Some(import) if !import.name.is_empty() => [import.name, b"@plt"].concat(),
                    Some(import) => match table.find(oxperf_base::Address(import.addend)) {
                        Some(resolver) => format!("{}@plt", resolver.name).into_bytes(),
                        None => format!("offset_{start:#x}@plt").into_bytes(),
                    },
                    None => section.name.clone(),
                };
                let (end, binding) = (start.saturating_add(size as u64), Binding::Global);
                entries.push(Entry { start, end, is_sized: true, binding, strings, name: names.len() as u32 });
                names.extend(name.into_iter().chain([0]));
            }
        }
        table.add_strings(names.into());
        table.entries.extend(entries);
    }
}

const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

/// Decodes `[endbr64] [bnd] jmp *slot(%rip)`.
fn x86_slot(address: u64, stub: &[u8]) -> Option<u64> {
    let code = stub.strip_prefix(&ENDBR64).unwrap_or(stub);
    let code = code.strip_prefix(&[0xf2]).unwrap_or(code);
    let (displacement, rest) = code.strip_prefix(&[0xff, 0x25])?.split_first_chunk()?;
    let next = address.wrapping_add((stub.len() - rest.len()) as u64);
    Some(next.wrapping_add_signed(i32::from_le_bytes(*displacement).into()))
}

/// Decodes `adrp x16, page; ldr x17, [x16, offset]`.
fn arm64_slot(address: u64, stub: &[u8]) -> Option<u64> {
    let mut words = stub.as_chunks().0.iter().copied().map(u32::from_le_bytes);
    let (adrp, ldr) = (words.find(|word| word & 0x9f00_001f == 0x9000_0010)?, words.next()?);
    let pages = (((adrp >> 5 & 0x7ffff) << 2 | adrp >> 29 & 3) << 11) as i32 >> 11;
    Some((address & !0xfff).wrapping_add_signed((i64::from(pages) << 12) + i64::from(ldr >> 10 & 0xfff) * 8))
}
