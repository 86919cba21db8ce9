//! Objects, arrays and strings in V8's heap. Any word that is given as a pointer may be anything.

use super::layout::Layout;
use crate::{Fields, Memory};
use oxperf_base::{Address, Nanos};

/// Where a map has the type of its objects.
const MAP_TYPE: usize = 12;
/// Where arrays of every kind have their length and their first element.
const ARRAY_LENGTH: usize = 8;
pub const ARRAY_DATA: usize = 16;
/// Where a `SharedFunctionInfo` has its bytecode, or what leads to that. So has an `InterpreterData`.
pub const FUNCTION_DATA: usize = 8;
/// The longest table that is read, in bytes.
const LONGEST_ARRAY: usize = 4 << 20;

/// The types of strings are below this, and are made of the bits that follow.
const FIRST_NON_STRING: u16 = 128;
const REPRESENTATION: u16 = 7;
const SEQUENTIAL: u16 = 0;
const CONCATENATED: u16 = 1;
const EXTERNAL: u16 = 2;
const SLICED: u16 = 3;
const THIN: u16 = 5;
const ONE_BYTE: u16 = 8;
/// Set in an external string that has no pointer to its characters.
const UNCACHED: u16 = 16;
/// The most parts that a string is put together from.
const MOST_PIECES: usize = 4096;
const UNITS_PER_READ: usize = 1 << 20;

/// What was read for one sample is believed for those up to this much later. Samples are handled at least as late, so
/// such a read came after all of them.
const BELIEVED_FOR: Nanos = Nanos::from_millis(10);

/// A word of the heap or of a frame: a small integer, or a pointer to an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tagged(pub u64);

impl Tagged {
    /// The first byte of the object that it points to, strongly or weakly.
    pub fn address(self) -> Option<Address> {
        let address = self.0 & !3;
        (self.0 & 5 == 1 && (4096..1 << 56).contains(&address)).then_some(Address(address))
    }

    pub fn is_weak(self) -> bool {
        self.0 & 3 == 3
    }

    /// The same pointer, if it was a weak one.
    pub fn strong(self) -> Self {
        Self(self.0 & !2)
    }

    pub fn integer(self) -> Option<i32> {
        (self.0 as u32 == 0).then_some((self.0 >> 32) as i32)
    }

    /// As an integer that is not negative.
    pub fn count(self) -> Option<usize> {
        self.integer()?.try_into().ok()
    }
}

/// The first bytes of an object, from one read.
pub struct Object(Vec<u8>);

impl Object {
    pub fn field(&self, offset: usize) -> Option<Tagged> {
        self.0.word_at(offset).map(Tagged)
    }

    pub fn u32_at(&self, offset: usize) -> Option<u32> {
        self.0.u32_at(offset)
    }
}

/// The heaps of all of a process's isolates, as seen on behalf of one sample.
#[derive(Clone, Copy)]
pub struct Heap<'a> {
    pub memory: &'a dyn Memory,
    pub layout: &'a Layout,
    /// When the sample was taken.
    pub time: Nanos,
    /// What the root register of its thread holds, if that is known.
    pub root: Option<Address>,
}

impl Heap<'_> {
    /// Whether what was read for a sample at `checked` need not be read again.
    pub fn still_believes(&self, checked: Nanos) -> bool {
        self.time - checked < BELIEVED_FOR
    }

    pub fn field(&self, object: Tagged, offset: usize) -> Option<Tagged> {
        self.memory.word(object.address()?.plus(offset as u64)).map(Tagged)
    }

    pub fn element(&self, array: Tagged, index: usize) -> Option<Tagged> {
        if index >= self.length(array)? {
            return None;
        }
        self.field(array, ARRAY_DATA + 8 * index)
    }

    pub fn length(&self, array: Tagged) -> Option<usize> {
        self.field(array, ARRAY_LENGTH)?.count()
    }

    /// The first `size` bytes of whatever is there.
    pub fn unchecked(&self, object: Tagged, size: usize) -> Option<Object> {
        self.memory.bytes(object.address()?, size).map(Object)
    }

    /// The first `size` bytes of an object, if it has this type.
    pub fn object(&self, object: Tagged, of_type: u16, size: usize) -> Option<Object> {
        let object = self.unchecked(object, size)?;
        (self.type_in_map(object.field(0)?)? == of_type).then_some(object)
    }

    pub fn type_of(&self, object: Tagged) -> Option<u16> {
        self.type_in_map(self.field(object, 0)?)
    }

    pub fn type_in_map(&self, map: Tagged) -> Option<u16> {
        self.memory.u32(map.address()?.plus(MAP_TYPE as u64)).map(|word| word as u16)
    }

    /// The contents of a `ByteArray` or a `TrustedByteArray`.
    pub fn byte_array(&self, array: Tagged) -> Option<Vec<u8>> {
        let (found, types) = (self.type_of(array)?, &self.layout.types);
        if found != types.byte_array && Some(found) != types.trusted_byte_array {
            return None;
        }
        self.contents(array, ARRAY_DATA)
    }

    /// The bytes of an array that follow its header.
    pub fn contents(&self, array: Tagged, header: usize) -> Option<Vec<u8>> {
        let length = self.length(array).filter(|length| *length <= LONGEST_ARRAY)?;
        self.memory.bytes(array.address()?.plus(header as u64), length)
    }

    /// The first `limit` UTF-16 units of a string, as text.
    pub fn text(&self, string: Tagged, limit: usize) -> Option<String> {
        let mut units = Vec::new();
        self.visit_string(string, limit, &mut |piece| units.extend_from_slice(piece))?;
        Some(String::from_utf16_lossy(&units))
    }

    pub fn is_string(&self, object: Tagged) -> Option<bool> {
        Some(self.type_of(object)? < FIRST_NON_STRING)
    }

    pub fn string_length(&self, string: Tagged) -> Option<usize> {
        self.memory.u32(string.address()?.plus(12)).map(|length| length as usize)
    }

    /// Hands over the first `limit` UTF-16 units of a string, piece by piece.
    pub fn visit_string(&self, string: Tagged, limit: usize, visit: &mut dyn FnMut(&[u16])) -> Option<()> {
        let mut wanted = vec![(string, 0..self.string_length(string)?.min(limit))];
        for _ in 0..MOST_PIECES {
            let Some((string, units)) = wanted.pop() else { return Some(()) };
            let kind = self.type_of(string).filter(|found| *found < FIRST_NON_STRING)?;
            if units.is_empty() {
                continue;
            }
            let characters = match kind & REPRESENTATION {
                SEQUENTIAL => string.address()?.plus(16),
                EXTERNAL if kind & UNCACHED == 0 => Address(self.field(string, 24)?.0),
                THIN => {
                    wanted.push((self.field(string, 16)?, units));
                    continue;
                }
                SLICED => {
                    let skipped = self.field(string, 24)?.count()?;
                    wanted.push((self.field(string, 16)?, units.start + skipped..units.end + skipped));
                    continue;
                }
                CONCATENATED => {
                    let (first, second) = (self.field(string, 16)?, self.field(string, 24)?);
                    let split = self.string_length(first)?;
                    wanted.push((second, units.start.saturating_sub(split)..units.end.saturating_sub(split)));
                    wanted.push((first, units.start.min(split)..units.end.min(split)));
                    continue;
                }
                _ => return None,
            };
            let width = if kind & ONE_BYTE == 0 { 2 } else { 1 };
            for start in units.clone().step_by(UNITS_PER_READ) {
                let count = UNITS_PER_READ.min(units.end - start);
                let bytes = self.memory.bytes(characters.plus((start * width) as u64), count * width)?;
                visit(&match width {
                    1 => Vec::from_iter(bytes.into_iter().map(u16::from)),
                    _ => Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes)),
                });
            }
        }
        None
    }
}
