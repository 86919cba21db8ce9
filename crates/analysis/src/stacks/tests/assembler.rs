//! Builds a program with real instructions and call frame information, for either architecture.

use crate::testing::program::{BASE, SIZE};
use oxperf_format::bytes::Put;

const TEXT: u64 = 0x1000;
const FUNCTION_SIZE: u64 = 0x80;

/// A piece of a function.
#[derive(Clone, Copy)]
pub enum Piece {
    Bytes(&'static [u8]),
    /// Instructions of arm64.
    Words(&'static [u32]),
    Call(&'static str),
    Jump(&'static str),
    /// The function's address, as data.
    Pointer(&'static str),
}

pub struct Function {
    pub name: &'static str,
    /// DWARF's instructions for the one row that holds throughout.
    pub row: &'static [u8],
    pub pieces: &'static [Piece],
}

pub struct Program {
    pub is_arm64: bool,
    pub functions: &'static [Function],
}

impl Program {
    /// As a process sees it.
    pub fn start_of(&self, name: &str) -> u64 {
        BASE + TEXT + FUNCTION_SIZE * self.functions.iter().position(|function| function.name == name).unwrap() as u64
    }

    /// The address after so many pieces of a function.
    pub fn after(&self, name: &str, count: usize) -> u64 {
        let function = self.functions.iter().find(|function| function.name == name).unwrap();
        self.start_of(name) + self.assemble(name, &function.pieces[..count]).len() as u64
    }

    pub fn name_at(&self, address: u64) -> &'static str {
        self.functions[((address - BASE - TEXT) / FUNCTION_SIZE) as usize].name
    }

    fn assemble(&self, name: &str, pieces: &[Piece]) -> Vec<u8> {
        let mut code = Vec::new();
        for piece in pieces {
            let here = self.start_of(name) + code.len() as u64;
            let branch = |target, x86_opcode: u8, arm64_opcode: u32| {
                let distance = self.start_of(target).wrapping_sub(here) as u32;
                if self.is_arm64 {
                    (arm64_opcode | (distance >> 2 & 0x3ff_ffff)).to_le_bytes().to_vec()
                } else {
                    [&[x86_opcode][..], &distance.wrapping_sub(5).to_le_bytes()].concat()
                }
            };
            match *piece {
                Piece::Bytes(bytes) => code.extend(bytes),
                Piece::Words(words) => code.extend(words.iter().flat_map(|word| word.to_le_bytes())),
                Piece::Call(target) => code.extend(branch(target, 0xe8, 0x9400_0000)),
                Piece::Jump(target) => code.extend(branch(target, 0xe9, 0x1400_0000)),
                Piece::Pointer(target) => code.extend((self.start_of(target) - BASE).to_le_bytes()),
            }
        }
        code
    }

    fn debug_frame(&self) -> Vec<u8> {
        // The return address's register, and the row at a function's entry.
        let on_entry: &[u8] = if self.is_arm64 { &[30, 0x0c, 31, 0] } else { &[16, 0x0c, 7, 8, 0x90, 1] };
        let mut common = Vec::new();
        // Version 1, with code aligned by 1 and data by -8.
        common.put_u32(u32::MAX).put(&[1, 0, 1, 0x78]).put(on_entry);
        let mut section = Vec::new();
        section.put_u32(common.len() as u32).put(&common);
        for Function { name, row, .. } in self.functions {
            let mut entry = Vec::new();
            entry.put_u32(0).put_words(&[self.start_of(name) - BASE, FUNCTION_SIZE]).put(row);
            section.put_u32(entry.len() as u32).put(&entry);
        }
        section
    }

    /// The ELF file. Its offsets are its addresses.
    pub fn bytes(&self) -> Vec<u8> {
        const NAMES: &[u8] = b"\0.text\0.debug_frame\0.shstrtab\0";
        let mut text = Vec::new();
        for Function { name, pieces, .. } in self.functions {
            text.extend(self.assemble(name, pieces));
            // `int3`, or `udf`
            text.resize(text.len().next_multiple_of(FUNCTION_SIZE as usize), if self.is_arm64 { 0 } else { 0xcc });
        }
        text.resize((SIZE - TEXT) as usize, 0);
        let mut file = vec![0; TEXT as usize];
        let mut table = vec![0; 64];
        for (name, kind, flags, address, contents) in
            [(1, 1, 6, TEXT, text), (7, 1, 0, 0, self.debug_frame()), (20, 3, 0, 0, NAMES.to_vec())]
        {
            table.put_u32(name).put_u32(kind);
            table.put_words(&[flags, address, file.len() as u64, contents.len() as u64, 0, 1, 0]);
            file.put_padded(&contents, contents.len().next_multiple_of(8));
        }
        let machine = if self.is_arm64 { 183 } else { 62 };
        let mut headers = Vec::new();
        // A shared object without an entry point, its two tables, and its one segment.
        headers.put_padded(b"\x7fELF\x02\x01\x01", 16).put_u16(3).put_u16(machine).put_u32(1);
        headers.put_words(&[0, 64, file.len() as u64]).put_u32(0);
        headers.put_u16(64).put_u16(56).put_u16(1).put_u16(64).put_u16(4).put_u16(3);
        headers.put_u32(1).put_u32(5).put_words(&[0, 0, 0, SIZE, SIZE, 0x1000]);
        file[..headers.len()].copy_from_slice(&headers);
        [file, table].concat()
    }
}
