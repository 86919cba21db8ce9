//! Names the stubs of the procedure linkage table, which have no symbols, after what they jump to.
//!
//! A stub jumps through a slot of the global offset table, and a relocation says what goes into that slot. Each linker
//! has stubs of several sizes and orders, so their bounds and their slots both come from their instructions.

mod imports;
mod stubs;

#[cfg(test)]
mod tests;

use super::{Elf, InstructionSet, Section};
use crate::table::{Binding, Entry, SymbolTable};
use imports::{Import, Imports};
use oxperf_base::Address;
use stubs::{Slot, Stub};

impl Elf {
    pub(crate) fn plt_sections(&self) -> impl Iterator<Item = &Section> {
        [".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt"].into_iter().filter_map(|name| self.section(name))
    }

    /// `table` must be sorted, since it names the indirect functions, and must be sorted again.
    pub(crate) fn add_plt_symbols(&self, table: &mut SymbolTable) {
        let stubs: Vec<_> =
            self.plt_sections().flat_map(|section| self.stubs_in(section).map(move |stub| (section, stub))).collect();
        let slots: Vec<Slot> = stubs.iter().filter_map(|(_, stub)| stub.slot).collect();
        let (base, imports) = self.base_and_imports(&slots);

        let string_table = table.next_string_table();
        let mut names = Vec::new();
        let mut entries = Vec::new();
        for (section, Stub { start, end, slot }) in stubs {
            let name_offset = names.len() as u32;
            entries.push(Entry { start, end, is_sized: true, binding: Binding::Global, string_table, name_offset });
            match slot.and_then(|slot| imports.get(&slot.address(base))) {
                Some(import) => names.extend(stub_name(import, start, table)),
                None => names.extend(&section.name),
            }
            names.push(0);
        }
        table.add_string_table(names.into());
        table.entries.extend(entries);
    }

    fn stubs_in(&self, section: &Section) -> impl Iterator<Item = Stub> + use<> {
        let code = self.stored_bytes(section).unwrap_or_default();
        stubs::decode(self.instruction_set, section.address, &code).into_iter()
    }

    /// Also gives what `%ebx` holds in 32-bit x86 code. Linkers differ in that, so it is what leads to the most
    /// imports.
    fn base_and_imports(&self, slots: &[Slot]) -> (Address, Imports<'_>) {
        let candidates: Vec<Address> = match self.instruction_set {
            InstructionSet::X86 => {
                [".got", ".got.plt"].iter().filter_map(|name| Some(self.section(name)?.address)).collect()
            }
            _ => vec![Address(0)],
        };
        let with_imports = |base| (base, self.imports(slots.iter().map(|slot| slot.address(base)).collect()));
        candidates.into_iter().map(with_imports).max_by_key(|(_, imports)| imports.len()).unwrap_or_default()
    }
}

fn stub_name(import: &Import, stub: Address, table: &SymbolTable) -> Vec<u8> {
    match *import {
        Import::Named(name) => [name, b"@plt"].concat(),
        Import::ChosenBy(resolver) => match table.find(resolver).filter(|symbol| symbol.start == resolver) {
            Some(resolver) => format!("{}@plt", resolver.name).into_bytes(),
            None => format!("offset_{stub:#x}@plt").into_bytes(),
        },
    }
}
