//! For tests: a kernel's types and memory, built from a few lines, and an interpreter that stands in for running it.

mod interpreter;

use crate::btf::{Btf, MAGIC, kind};
use crate::kernel::{Memory, Start};
use oxperf_format::bytes::Put;

pub use interpreter::Moment;

/// A structure's name, and each member's name, offset and type: a structure's name, `u32`, or none for a word.
pub type Structure<'a> = (&'a str, &'a [(&'a str, u32, &'a str)]);

/// `functions` are names, set apart by blanks.
pub fn btf(structures: &[Structure], functions: &str) -> Btf {
    const WORD: u32 = 1;
    const HALF_WORD: u32 = 2;
    const PROTOTYPE: u32 = 3;
    const FIRST_STRUCTURE: u32 = 4;
    const HEADER_SIZE: u32 = 24;
    let info = |kind: u8, count: usize| u32::from(kind) << 24 | count as u32;
    let mut strings = vec![0];
    let mut intern = |text: &str| {
        let offset = strings.len() as u32;
        strings.put(text.as_bytes()).put(&[0]);
        offset
    };
    let mut types =
        [&[0, info(kind::INT, 0), 8, 64][..], &[0, info(kind::INT, 0), 4, 32], &[0, info(kind::PROTOTYPE, 0), 0]]
            .concat();
    for (name, members) in structures {
        types.extend([intern(name), info(kind::STRUCT, members.len()), 16]);
        for (member, offset, type_name) in *members {
            let type_id = match structures.iter().position(|(name, _)| name == type_name) {
                Some(index) => FIRST_STRUCTURE + index as u32,
                None if *type_name == "u32" => HALF_WORD,
                None => WORD,
            };
            types.extend([intern(member), type_id, 8 * offset]);
        }
    }
    for function in functions.split_whitespace() {
        types.extend([intern(function), info(kind::FUNCTION, 0), PROTOTYPE]);
    }
    let types_size = size_of_val(&*types) as u32;
    let mut bytes = Vec::new();
    bytes.put_u16(MAGIC).put_u16(1);
    for word in [HEADER_SIZE, 0, types_size, types_size, strings.len() as u32].into_iter().chain(types) {
        bytes.put_u32(word);
    }
    bytes.put(&strings);
    Btf::parse(bytes).unwrap()
}

/// Words by address. The task on CPU n is at `0x100 * (n + 1)`.
pub struct Words(pub &'static [(u64, u64)]);

impl Memory for Words {
    fn read(&self, start: Start, offsets: &[u32]) -> Option<u64> {
        let mut word = match start {
            Start::Address(address) => address.0,
            Start::TaskOn(cpu) => 0x100 * (u64::from(cpu.0) + 1),
            Start::Caller => 0x100,
        };
        for offset in offsets {
            let (_, found) = self.0.iter().find(|(address, _)| *address == word + u64::from(*offset))?;
            word = *found;
        }
        Some(word)
    }
}
