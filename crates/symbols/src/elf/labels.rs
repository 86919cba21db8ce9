//! Tells the labels inside a function of assembly code from those that start one.
//!
//! An assembler keeps both as symbols without a type, and a profile by label would split each loop from its function.

use super::{Elf, InstructionSet};
use crate::table::{Binding, Entry, SymbolTable};
use oxperf_base::Address;
use std::collections::BTreeSet;

/// Bounds the search for calls, in one file.
const MOST_BYTES_SEARCHED: usize = 64 << 20;

impl Elf {
    /// Sets aside the inner labels of a sorted table, so that they name no address.
    pub(crate) fn hide_inner_labels(&self, table: &mut SymbolTable) {
        if table.entries.iter().all(|entry| entry.binding != Binding::LocalLabel) {
            return;
        }
        let mut called = None;
        let mut function: Option<Entry> = None;
        let mut is_inner = Vec::with_capacity(table.entries.len());
        for entry in &table.entries {
            let around = function.filter(|function| function.start < entry.start && entry.start < function.end);
            let is_inside = |function: Entry| match function.binding {
                _ if function.is_sized => true,
                // nasm writes a local label after the name of its function.
                Binding::Label | Binding::LocalLabel => {
                    is_named_after(table.raw_name(entry), table.raw_name(&function))
                }
                // Without a size, only a call shows that the next function has begun.
                _ => !called.get_or_insert_with(|| self.called_labels(table)).contains(&entry.start),
            };
            let is_hidden = entry.binding == Binding::LocalLabel && around.is_some_and(is_inside);
            is_inner.push(is_hidden);
            let is_enclosed = around.is_some_and(|function| function.is_sized && !entry.is_sized);
            let is_lesser_alias =
                function.is_some_and(|known| known.start == entry.start && known.binding > entry.binding);
            if !is_hidden && !is_enclosed && !is_lesser_alias {
                function = Some(*entry);
            }
        }
        table.set_aside(&is_inner);
    }

    /// The local labels that some direct call leads to. Data that looks like a call only keeps a label that could go.
    fn called_labels(&self, table: &SymbolTable) -> BTreeSet<Address> {
        let labels = table.entries.iter().filter(|entry| entry.binding == Binding::LocalLabel);
        let labels: BTreeSet<Address> = labels.map(|entry| entry.start).collect();
        let mut called = BTreeSet::new();
        let mut budget = MOST_BYTES_SEARCHED;
        for section in self.sections.iter().filter(|section| section.is_code) {
            let Some(code) = self.stored_bytes(section) else { continue };
            let code = &code[..code.len().min(budget)];
            budget -= code.len();
            let targets = call_targets(self.instruction_set, code).map(|offset| section.address.plus(offset as u64));
            called.extend(targets.filter(|target| labels.contains(target)));
        }
        // Little of the code is read again, and it would all count as our memory.
        self.bytes().release_pages();
        called
    }
}

fn is_named_after(label: &[u8], function: &[u8]) -> bool {
    // The labels of nasm's macros begin so.
    label.starts_with(b"..@") || label.strip_prefix(function).is_some_and(|rest| rest.starts_with(b"."))
}

/// As offsets from the start of the code.
fn call_targets(instruction_set: InstructionSet, code: &[u8]) -> Box<dyn Iterator<Item = i64> + '_> {
    const X86_CALL: u8 = 0xe8;
    const X86_CALL_SIZE: i64 = 5;
    const ARM64_CALL: i32 = 0b10_0101;
    match instruction_set {
        InstructionSet::X86_64 | InstructionSet::X86 => {
            Box::new(memchr::memchr_iter(X86_CALL, code).filter_map(|at| {
                let distance = i32::from_le_bytes(*code[at + 1..].first_chunk()?);
                Some(at as i64 + X86_CALL_SIZE + i64::from(distance))
            }))
        }
        InstructionSet::Arm64 => Box::new((0..).zip(code.as_chunks::<4>().0).filter_map(|(index, word)| {
            // Six bits of opcode, and then a signed number of instructions.
            let word = i32::from_le_bytes(*word);
            (word >> 26 & 0x3f == ARM64_CALL).then(|| 4 * (index + i64::from(word << 6 >> 6)))
        })),
        InstructionSet::Arm | InstructionSet::Other => Box::new(std::iter::empty()),
    }
}

#[cfg(test)]
mod tests {
    use crate::Binary;
    use crate::testing::{ElfBuilder, SymbolSpec, function};
    use object::elf;
    use oxperf_base::Address;

    fn label(name: &'static str, address: u64, binding: elf::SymbolBind) -> SymbolSpec {
        SymbolSpec { kind: elf::STT_NOTYPE, binding, ..function(name, address, 0) }
    }

    /// The code at 0x1000 calls 0x1030.
    fn binary(symbols: &[SymbolSpec]) -> Binary {
        let code = [&[0xe8, 0x2b, 0, 0, 0][..], &[0x90; 0x40]].concat();
        let file = ElfBuilder::x86_64().code(".text", 0x1000, &code).symbols(elf::SHT_SYMTAB, symbols);
        Binary::new(file.parse(), Default::default())
    }

    fn names(first: SymbolSpec, second: &'static str) -> [String; 3] {
        let local = |name, address| label(name, address, elf::STB_LOCAL);
        let binary = binary(&[first, local(second, 0x1010), local("..@7.loop", 0x1020), local("called", 0x1030)]);
        [0x1018, 0x1028, 0x1038].map(|address| binary.symbol(Address(address)).unwrap().name)
    }

    #[test]
    fn a_function_holds_its_local_labels_as_far_as_its_size_or_else_up_to_one_that_is_called() {
        assert_eq!(names(function("f", 0x1000, 0x40), "inner"), ["f", "f", "f"]);
        assert_eq!(names(function("f", 0x1000, 0x10), "next"), ["next", "next", "called"]);
        assert_eq!(names(function("f", 0x1000, 0), "inner"), ["f", "f", "called"]);
    }

    #[test]
    fn a_bare_label_holds_only_those_that_are_named_after_it() {
        let first = label("f", 0x1000, elf::STB_GLOBAL);
        assert_eq!(names(first, "f.loop"), ["f", "f", "called"]);
        assert_eq!(names(first, "further"), ["further", "further", "called"]);
    }

    #[test]
    fn a_global_label_is_a_way_in_and_an_inner_one_can_still_be_asked_for() {
        let inside = [label("entry", 0x1010, elf::STB_GLOBAL), label("inner", 0x1008, elf::STB_LOCAL)];
        let binary = binary(&[&[function("f", 0x1000, 0x40)], &inside[..]].concat());
        assert_eq!(binary.symbol(Address(0x1018)).unwrap().name, "entry");
        assert_eq!(binary.symbols().named("inner").next().unwrap().start, Address(0x1008));
    }
}
