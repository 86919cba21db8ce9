//! The table by which Go's runtime walks its own stacks (`pclntab`), and which stripping therefore leaves.
//!
//! It has each function's name, lines, inlined calls and frame sizes. The `header` splits it into parts, and the
//! `module` has the bases of its offsets. A `function`'s record leads to `runs` of values along its code.

mod function;
mod header;
mod module;
mod runs;

#[cfg(test)]
mod tests;

pub(crate) use function::Function;

use crate::elf::{Elf, Pointers};
use crate::source::Inline;
use crate::table::{Binding, Entry, SymbolTable};
use function::DataPlace;
use header::{Header, Version};
use module::Module;
use oxperf_base::Address;
use std::ops::Range;
use std::sync::OnceLock;

/// Why the table, or a part of it, is not used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Problem {
    NotFound,
    TooOld,
    UnknownVersion,
    UnknownModule,
    SplitCode,
    Damaged,
}

impl Problem {
    pub fn text(self) -> &'static str {
        match self {
            Self::NotFound => "it has no Go function table of a version that oxperf reads",
            Self::TooOld => "its Go function table is from before Go 1.16, which oxperf does not read",
            Self::UnknownVersion => "its Go function table is of a version that oxperf does not know",
            Self::UnknownModule => "its version of Go keeps inlined calls in a place that oxperf does not know",
            Self::SplitCode => "its Go code is not laid out as its function table says",
            Self::Damaged => "its Go function table is damaged",
        }
    }
}

/// A function, with all that takes pointers to find.
struct Listed {
    start: Address,
    /// The offset of its record's second field in the header's `functions`.
    fields: usize,
    inlined_calls: Option<Address>,
}

/// What the table of one file says.
pub(crate) struct GoTable {
    header: Header,
    /// In order of address.
    functions: Vec<Listed>,
    end: Address,
    problem: OnceLock<Problem>,
}

impl GoTable {
    /// For a file that Go's linker made.
    pub fn read(elf: &Elf) -> Result<Self, Problem> {
        let header = Header::find(elf)?;
        let pointers = Pointers::of(elf);
        let module = if header.version == Version::Go116 { None } else { Some(Module::find(elf, &header, &pointers)?) };
        let mut table = Self { header, functions: Vec::new(), end: Address(0), problem: OnceLock::new() };
        table.list_functions(elf, module.as_ref(), &pointers).ok_or(Problem::Damaged)?;
        match &module {
            // A linker for C may put its own code between the sections of a very large program.
            Some(module) if module.end_of_last_function != table.end => return Err(Problem::SplitCode),
            Some(Module { function_data: None, .. }) => _ = table.problem.set(Problem::UnknownModule),
            _ => {}
        }
        Ok(table)
    }

    /// Without a `module`, the table has pointers and words in place of 32-bit offsets.
    fn list_functions(&mut self, elf: &Elf, module: Option<&Module>, pointers: &Pointers) -> Option<()> {
        let header = &self.header;
        let size = if module.is_some() { 4 } else { elf.word_size() };
        let pointer = |offset: usize| pointers.at(header.functions_address.plus(offset as u64));
        let number = |offset: usize| match module {
            Some(_) => header.number(&header.functions, offset).map(u64::from),
            None => elf.word_in(header.functions.get(offset..)?),
        };
        let start_of = |index: usize| match module {
            Some(module) => Some(module.code.plus(number(2 * index * size)?)),
            None => pointer(2 * index * size),
        };

        self.end = start_of(0)?;
        for index in 0..header.function_count {
            let start = self.end;
            self.end = start_of(index + 1).filter(|end| *end >= start)?;
            let fields = usize::try_from(number((2 * index + 1) * size)?).ok()?.checked_add(size)?;
            let function = Function { header, room: start..self.end, fields: header.functions.get(fields..)? };
            let inlined_calls = function.place_of_inlined_calls(elf.word_size()).and_then(|place| match place {
                DataPlace::PointerAt(offset) => pointer(fields + offset).filter(|calls| *calls != Address(0)),
                DataPlace::Offset(offset) => Some(module?.function_data?.plus(offset.into())),
            });
            self.functions.push(Listed { start, fields, inlined_calls });
        }
        // This bounds the work on all functions' runs by the size of the file.
        (self.end.bytes_from(self.functions.first()?.start) <= elf.contents().len() as u64).then_some(())
    }

    fn index_at(&self, address: Address) -> Option<usize> {
        let after = self.functions.partition_point(|function| function.start <= address);
        after.checked_sub(1).filter(|_| address < self.end)
    }

    fn function(&self, index: usize) -> Function<'_> {
        let Listed { start, fields, .. } = self.functions[index];
        let end = self.functions.get(index + 1).map_or(self.end, |next| next.start);
        Function { header: &self.header, room: start..end, fields: &self.header.functions[fields..] }
    }

    /// The function whose code or padding is at an address.
    pub fn function_at(&self, address: Address) -> Option<Function<'_>> {
        Some(self.function(self.index_at(address)?))
    }

    /// Adds the functions that an ordered table lacks.
    pub fn add_symbols(&self, table: &mut SymbolTable) {
        let string_table = table.add_string_table(self.header.names.clone());
        let mut entries = Vec::new();
        for function in (0..self.functions.len()).map(|index| self.function(index)) {
            if function.room.is_empty() || table.has_size_at(function.room.start) {
                continue;
            }
            let Some(name_offset) = function.name_offset() else {
                _ = self.problem.set(Problem::Damaged);
                continue;
            };
            let Range { start, end } = function.code();
            entries.push(Entry { start, end, is_sized: true, binding: Binding::Global, string_table, name_offset });
        }
        table.entries.append(&mut entries);
    }

    /// The calls that were inlined at an address, the innermost first.
    pub fn inlines(&self, elf: &Elf, address: Address, with_sites: bool) -> Option<Vec<Inline>> {
        let index = self.index_at(address)?;
        let calls = elf.bytes_from(self.functions[index].inlined_calls?);
        let inlines = calls.and_then(|calls| self.function(index).inlines(&calls, address, with_sites));
        if inlines.is_none() {
            _ = self.problem.set(Problem::Damaged);
        }
        inlines
    }

    /// Where each stretch of a line's code starts. `file` is a path's end.
    pub fn addresses_of_line(&self, file: &str, line: u32) -> Vec<Address> {
        (0..self.functions.len()).flat_map(|index| self.function(index).addresses_of_line(file, line)).collect()
    }

    /// Why the answers so far may have been incomplete.
    pub fn problem(&self) -> Option<Problem> {
        self.problem.get().copied()
    }
}
