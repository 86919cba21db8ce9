//! Code objects: the name, the file and the lines of a function.

use super::layout::{Instruction, Layout};
use super::lines::LineTable;
use crate::{Fields, Memory};
use foldhash::HashMap;
use oxperf_base::{Address, Language, LanguageFunction};
use std::ops::Range;
use std::sync::Arc;

/// Past this many, all are forgotten, and those that still run are read again.
const MOST_CODE_OBJECTS: usize = 1 << 16;
/// In characters.
const LONGEST_TEXT: u64 = 4096;
/// As far as any version has fields that we read.
const CODE_SIZE: usize = 160;
/// From a string's length on: that, its hash, its state and its first characters.
const START_OF_STRING: usize = 40;

/// What tells a code object from one that had its address before.
#[derive(PartialEq, Eq)]
struct Identity {
    first_line: u32,
    name: Address,
    file: Address,
    lines: Address,
    /// Of the instructions: their number, or the object that holds them.
    bytecode: u64,
    /// The name may have been freed as well, and another put there. `None` if it ends its mapping.
    start_of_name: Option<[u8; START_OF_STRING]>,
}

pub struct Code {
    identity: Identity,
    /// `None` for what the interpreter puts on its own stack, such as the check of what `__init__` returns.
    pub function: Option<Arc<LanguageFunction>>,
    pub bytecode: Range<Address>,
    pub lines: LineTable,
}

/// Those of one process that have been seen running.
pub struct CodeObjects {
    layout: Layout,
    code_type: Address,
    known: HashMap<Address, Code>,
}

impl CodeObjects {
    pub fn new(layout: Layout, code_type: Address) -> Self {
        Self { layout, code_type, known: HashMap::default() }
    }

    /// `None` if no code object is at the address.
    pub fn at(&mut self, address: Address, near: &dyn Memory, memory: &dyn Memory) -> Option<&Code> {
        let identity = self.identify(address, near)?;
        if self.known.get(&address).is_none_or(|code| code.identity != identity) {
            if self.known.len() == MOST_CODE_OBJECTS {
                self.known.clear();
            }
            self.known.insert(address, self.read(address, identity, memory)?);
        }
        self.known.get(&address)
    }

    pub fn is_at(&self, address: Address, memory: &dyn Memory) -> bool {
        memory.pointer(address.plus(self.layout.header as u64 - 8)) == Some(self.code_type)
    }

    fn identify(&self, address: Address, near: &dyn Memory) -> Option<Identity> {
        let layout = &self.layout;
        let mut fields = [0; CODE_SIZE];
        near.read(address, &mut fields)?;
        self.is_at(address, near).then_some(())?;
        let name = fields.pointer_at(layout.name)?;
        let mut start_of_name = [0; START_OF_STRING];
        let is_read = near.read(name.plus(layout.header as u64), &mut start_of_name).is_some();
        Some(Identity {
            first_line: fields.u32_at(layout.first_line)?,
            name,
            file: fields.pointer_at(layout.file)?,
            lines: fields.pointer_at(layout.lines)?,
            bytecode: match layout.instruction {
                Instruction::Index { bytecode, .. } => fields.word_at(bytecode)?,
                Instruction::Pointer { .. } => fields.word_at(layout.header)?,
            },
            start_of_name: is_read.then_some(start_of_name),
        })
    }

    fn read(&self, address: Address, identity: Identity, memory: &dyn Memory) -> Option<Code> {
        let bytecode = match self.layout.instruction {
            Instruction::Index { .. } => self.contents_of_bytes(Address(identity.bytecode), memory)?,
            Instruction::Pointer { bytecode, .. } => {
                let start = address.plus(bytecode as u64);
                start..start.end_of(identity.bytecode.checked_mul(2)?)
            }
        };
        let table = self.contents_of_bytes(identity.lines, memory)?;
        let table = memory.bytes(table.start, table.end.bytes_from(table.start).try_into().ok()?)?;
        let (name, file) = (self.text(identity.name, memory)?, self.text(identity.file, memory)?);
        let is_own = file == "__init__" && name == file;
        let first_line = identity.first_line;
        let function = LanguageFunction { language: Language::Python, name, signature: None, file, first_line };
        Some(Code {
            identity,
            function: (!is_own).then(|| Arc::new(function)),
            bytecode,
            lines: LineTable::decode(self.layout.line_format, &table, first_line),
        })
    }

    /// They follow the object's length and hash.
    fn contents_of_bytes(&self, object: Address, memory: &dyn Memory) -> Option<Range<Address>> {
        let length_at = object.plus(self.layout.header as u64);
        let start = length_at.plus(16);
        Some(start..start.end_of(memory.word(length_at)?))
    }

    fn text(&self, string: Address, memory: &dyn Memory) -> Option<String> {
        const COMPACT: u32 = 1 << 3;
        const ASCII: u32 = 1 << 4;
        let length_at = string.plus(self.layout.header as u64);
        let fields = memory.bytes(length_at, 20)?;
        let length = fields.word_at(0)?.min(LONGEST_TEXT) as usize;
        let state = fields.u32_at(16)? >> self.layout.kind_shift;
        let width = Some(state as usize & 7).filter(|width| matches!(width, 1 | 2 | 4))?;
        let [if_ascii, otherwise] = self.layout.characters.map(|offset| length_at.plus(offset as u64));
        let characters = match (state & COMPACT != 0, state & ASCII != 0) {
            (true, true) => if_ascii,
            (true, false) => otherwise,
            // One of a subclass of `str` points to them.
            (false, _) => memory.pointer(otherwise)?,
        };
        let character = |bytes: &[u8]| {
            let number = bytes.iter().rfold(0, |number, byte| number << 8 | u32::from(*byte));
            char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
        };
        Some(memory.bytes(characters, length * width)?.chunks(width).map(character).collect())
    }
}
