//! Builds the table of one small program, in each version and for each way of linking.
//!
//! `main.outer` has a frame. `main.middle` is inlined in it, and `main.inner` in that. `main.leaf` has no frame.

use crate::elf::InstructionSet;
use crate::go::header::Version;
use crate::testing::{ElfBuilder, Fields};
use object::elf;

/// Code in C comes first.
pub const TEXT: u64 = 0x1000;
pub const OUTER: u64 = 0x1040;
pub const LEAF: u64 = 0x1080;
pub const END: u64 = 0x10a0;
pub const TABLE: u64 = 0x2000;
const FUNCTION_DATA: u64 = 0x3000;
/// How far into the functions' data the inlined calls are.
pub const CALLS_OFFSET: usize = 8;
const MODULE: u64 = 0x4000;

const NAMES: [&str; 4] = ["main.outer", "main.leaf·1", "main.middle", "main.inner"];

fn name_offset(index: usize) -> u32 {
    NAMES[..index].iter().map(|name| name.len() as u32 + 1).sum()
}

/// The parts of a file, which a test may damage.
pub struct Program {
    instruction_set: InstructionSet,
    version: Version,
    /// `None` where the linker puts pointers in their places.
    relocations: Option<Fields>,
    pub table: Vec<u8>,
    pub function_data: Vec<u8>,
    pub module: Vec<u8>,
}

impl Program {
    pub fn new(version: Version) -> Self {
        Self::build(InstructionSet::X86_64, version, None)
    }

    pub fn for_machine(instruction_set: InstructionSet, version: Version) -> Self {
        Self::build(instruction_set, version, None)
    }

    /// With zeros in the place of each pointer, as lld leaves them.
    pub fn relocated(version: Version) -> Self {
        Self::build(InstructionSet::X86_64, version, Some(Fields::default()))
    }

    fn build(instruction_set: InstructionSet, version: Version, relocations: Option<Fields>) -> Self {
        let mut program =
            Self { instruction_set, version, relocations, table: vec![], function_data: vec![], module: vec![] };
        program.table = program.build_table();
        program.function_data = program.build_function_data();
        program.module = program.build_module();
        program
    }

    /// The table is in its own section.
    pub fn file(&self) -> ElfBuilder {
        self.file_without_table().data(".gopclntab", TABLE, &self.table)
    }

    pub fn file_without_table(&self) -> ElfBuilder {
        let file = ElfBuilder::new(self.instruction_set)
            .code(".text", TEXT, &[0; 0x100])
            .data(".rodata", FUNCTION_DATA, &self.function_data)
            .data(".noptrdata", MODULE, &self.module);
        match &self.relocations {
            Some(relocations) => file.section(".rela.dyn", &relocations.bytes),
            None => file,
        }
    }

    fn word_size(&self) -> usize {
        if self.instruction_set == InstructionSet::X86 { 4 } else { 8 }
    }

    fn code_unit(&self) -> u8 {
        if self.instruction_set == InstructionSet::Arm64 { 4 } else { 1 }
    }

    fn word(&self, fields: Fields, value: u64) -> Fields {
        fields.raw(&value.to_le_bytes()[..self.word_size()])
    }

    /// Adds a pointer to fields that begin at `base`.
    fn pointer(&mut self, fields: Fields, base: u64, target: u64) -> Fields {
        let Some(relocations) = self.relocations.take() else { return self.word(fields, target) };
        let place = base + fields.bytes.len() as u64;
        self.relocations = Some(relocations.u64(place).u64(elf::R_X86_64_RELATIVE.0.into()).u64(target));
        self.word(fields, 0)
    }

    fn header_size(&self) -> u64 {
        8 + self.word_size() as u64 * if self.version == Version::Go116 { 7 } else { 8 }
    }

    /// Adds runs, each a length in bytes and a value, and gives their offset.
    fn add_runs(&self, all: &mut Vec<u8>, runs: &[(u8, i8)]) -> u32 {
        let offset = all.len() as u32;
        let mut last = -1;
        for &(length, value) in runs {
            let change = value - last;
            all.extend([((change << 1) ^ (change >> 7)).cast_unsigned(), length / self.code_unit()]);
            last = value;
        }
        all.push(0);
        offset
    }

    fn build_table(&mut self) -> Vec<u8> {
        let names = NAMES.iter().fold(Fields::default(), |names, name| names.text(name)).align(8);
        // The first entry is another unit's.
        let unit_files = Fields::default().u32(u32::MAX).u32(0).u32(10).align(8);
        let paths = Fields::default().text("/src/a.go").text("/src/b.go").align(8);
        let mut runs = vec![0];
        // Frame sizes, files, lines and inlined calls.
        let outer = [
            self.add_runs(&mut runs, &[(4, 0), (48, 32), (4, 0)]),
            self.add_runs(&mut runs, &[(16, 0), (16, 1), (24, 0)]),
            self.add_runs(&mut runs, &[(8, 10), (8, 11), (8, 21), (8, 31), (24, 12)]),
            self.add_runs(&mut runs, &[(16, -1), (8, 0), (8, 1), (24, -1)]),
        ];
        let [sizes, files, lines] = [0, 0, 40].map(|value| self.add_runs(&mut runs, &[(8, value)]));
        let runs = Fields::default().raw(&runs).align(8);

        let magic = match self.version {
            Version::Go116 => 0xffff_fffa,
            Version::Go118 => 0xffff_fff0,
            Version::Go120 => 0xffff_fff1,
        };
        let mut table = Fields::default().u32(magic).raw(&[0, 0, self.code_unit(), self.word_size() as u8]);
        let counts: &[u64] = if self.version == Version::Go116 { &[2, 2] } else { &[2, 2, 0] };
        for count in counts {
            table = self.word(table, *count);
        }
        let parts = [names, unit_files, paths, runs];
        let mut offset = self.header_size();
        for part in &parts {
            table = self.word(table, offset);
            offset += part.bytes.len() as u64;
        }
        table = parts.iter().fold(self.word(table, offset), |table, part| table.raw(&part.bytes));
        table.raw(&self.build_functions(TABLE + offset, [outer, [sizes, files, lines, 0]]).bytes).bytes
    }

    fn build_functions(&mut self, base: u64, runs: [[u32; 4]; 2]) -> Fields {
        const RECORD_ROOM: usize = 128;
        let has_pointers = self.version == Version::Go116;
        let mut fields = Fields::default();
        for (index, start) in [OUTER, LEAF, END].into_iter().enumerate() {
            let record = ((index + 1) * RECORD_ROOM) as u64;
            fields = if has_pointers {
                let fields = self.pointer(fields, base, start);
                self.word(fields, record)
            } else {
                fields.u32((start - OUTER) as u32).u32(record as u32)
            };
        }
        for (index, [sizes, files, lines, calls]) in runs.into_iter().enumerate() {
            fields = fields.align(RECORD_ROOM);
            // The start again, which is not read.
            fields = if has_pointers { self.word(fields, 0) } else { fields.u32(0) };
            let (further_runs, unit) = (if calls == 0 { 0 } else { 3 }, 1);
            fields = fields.u32(name_offset(index)).u64(0).u32(sizes).u32(files).u32(lines).u32(further_runs).u32(unit);
            if self.version == Version::Go120 {
                fields = fields.u32(9);
            }
            fields = fields.raw(&[0, 0, 0, if calls == 0 { 0 } else { 4 }]);
            if calls == 0 {
                continue;
            }
            fields = fields.u64(0).u32(calls);
            fields = if has_pointers {
                let fields = fields.align(self.word_size()).raw(&vec![0; 3 * self.word_size()]);
                self.pointer(fields, base, FUNCTION_DATA + CALLS_OFFSET as u64)
            } else {
                fields.raw(&[0xff; 12]).u32(CALLS_OFFSET as u32)
            };
        }
        fields
    }

    fn build_function_data(&self) -> Vec<u8> {
        let mut data = Fields::default().raw(&[0; CALLS_OFFSET]);
        for (name, site) in [(2, 8), (3, 16)] {
            data = match self.version {
                Version::Go120 => data.u32(0).u32(name_offset(name)).u32(site).u32(0),
                _ => data.raw(&[0; 12]).u32(name_offset(name)).u32(site),
            };
        }
        data.bytes
    }

    fn build_module(&mut self) -> Vec<u8> {
        let types = if self.version == Version::Go120 { 37 } else { 35 };
        // Another pointer to the table comes first.
        let mut module = self.pointer(Fields::default(), MODULE, TABLE).align(16);
        for field in 0..types + 4 {
            let target = match field {
                0 => TABLE,
                1 => TABLE + self.header_size(),
                20 | 22 => OUTER,
                21 => END,
                _ if field >= types => FUNCTION_DATA,
                _ => 0,
            };
            module = self.pointer(module, MODULE, target);
        }
        module.bytes
    }

    /// For 64 bits.
    pub fn set_module_field(&mut self, field: usize, value: u64) {
        self.module[16 + 8 * field..][..8].copy_from_slice(&value.to_le_bytes());
    }
}
