//! Instruction sequences: the label, the file and the lines of a method or a block.

use super::layout::{Layout, body};
use super::lines::LineTable;
use crate::{Fields, Memory};
use foldhash::HashMap;
use oxperf_base::{Address, Language, LanguageFunction};
use std::ops::Range;
use std::sync::Arc;

/// Past this many, all are forgotten, and those that still run are read again.
const MOST_SEQUENCES: usize = 1 << 16;
/// In bytes.
const LONGEST_TEXT: u64 = 4096;

/// The bits of an object's flags that have its type.
const TYPE: u64 = 0x1f;
const STRING: u64 = 5;
const ARRAY: u64 = 7;
/// Says of an array that its elements are in the object, and of a string that its bytes are not.
const PLACE_OF_CONTENTS: u64 = 1 << 13;

pub struct Sequence {
    /// What tells it from one that had its address before: its length, its instructions, path, label and first line.
    identity: [u64; 5],
    pub function: Arc<LanguageFunction>,
    pub instructions: Range<Address>,
    pub lines: LineTable,
}

/// Those of one process that have been seen running.
pub struct Sequences {
    layout: Layout,
    /// By the address of their body.
    known: HashMap<Address, Sequence>,
}

/// RubyGems calls a file of its own `<internal:/PATH>`, so that warnings skip it.
fn without_wrapping(path: &str) -> &str {
    let wrapped = path.strip_prefix("<internal:").and_then(|rest| rest.strip_suffix('>'));
    wrapped.filter(|path| path.starts_with('/')).unwrap_or(path)
}

impl Sequences {
    pub fn new(layout: Layout) -> Self {
        Self { layout, known: HashMap::default() }
    }

    pub fn at(&mut self, sequence: Address, near: &dyn Memory, memory: &dyn Memory) -> Option<&Sequence> {
        let address = near.pointer(sequence.plus(body::POINTER))?;
        let mut fields = [0; body::SIZE_READ];
        near.read(address, &mut fields)?;
        let identity = [
            fields.u32_at(body::LENGTH)?.into(),
            fields.word_at(body::INSTRUCTIONS)?,
            fields.word_at(body::PATH)?,
            fields.word_at(body::LABEL)?,
            fields.u32_at(body::FIRST_LINE)?.into(),
        ];
        if self.known.get(&address).is_none_or(|known| known.identity != identity) {
            if self.known.len() == MOST_SEQUENCES {
                self.known.clear();
            }
            self.known.insert(address, self.read(&fields, identity, memory)?);
        }
        self.known.get(&address)
    }

    fn read(&self, fields: &[u8], identity: [u64; 5], memory: &dyn Memory) -> Option<Sequence> {
        let [length, instructions, path, label, first_line] = identity;
        let function = LanguageFunction {
            language: Language::Ruby,
            name: self.text(Address(label), memory)?,
            signature: None,
            file: without_wrapping(&self.path(Address(path), memory)?).to_owned(),
            first_line: first_line as u32 >> u32::from(self.layout.has_tagged_line),
        };
        Some(Sequence {
            identity,
            function: Arc::new(function),
            instructions: Address(instructions)..Address(instructions).end_of(8 * length),
            lines: LineTable::read(&fields[self.layout.lines..], length as usize, memory)?,
        })
    }

    /// It is a string, or else the path as it was given and the real one, which code that is in no file lacks.
    fn path(&self, object: Address, memory: &dyn Memory) -> Option<String> {
        let flags = memory.word(object)?;
        if flags & TYPE != ARRAY {
            return self.text(object, memory);
        }
        let elements =
            if flags & PLACE_OF_CONTENTS != 0 { object.plus(16) } else { memory.pointer(object.plus(32))? };
        [elements.plus(8), elements].into_iter().find_map(|element| self.text(memory.pointer(element)?, memory))
    }

    fn text(&self, string: Address, memory: &dyn Memory) -> Option<String> {
        let flags = memory.word(string).filter(|flags| flags & TYPE == STRING)?;
        let (start, length) = if flags & PLACE_OF_CONTENTS != 0 {
            (memory.pointer(string.plus(24))?, memory.word(string.plus(16))?)
        } else if self.layout.has_length_in_flags {
            (string.plus(16), flags >> 14 & 0x1f)
        } else {
            (string.plus(24), memory.word(string.plus(16))?)
        };
        Some(String::from_utf8_lossy(&memory.bytes(start, length.min(LONGEST_TEXT) as usize)?).into_owned())
    }
}
