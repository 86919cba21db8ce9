//! A script's path, and the lines of its positions.

use super::heap::{Heap, Object, Tagged};

/// The fields of a `Script`.
const SOURCE: usize = 8;
const NAME: usize = 16;
const LINE_OFFSET: usize = 24;
const ID: usize = 64;
pub const SCRIPT_SIZE: usize = ID + 8;

/// In UTF-16 units.
const LONGEST_PATH: usize = 4096;
const LONGEST_SOURCE: usize = 64 << 20;

/// Tells a script from one that had its address before it. Ids repeat, since each isolate counts its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ScriptIdentity {
    address: Tagged,
    id: Tagged,
    length: Option<usize>,
}

impl ScriptIdentity {
    pub fn of(heap: &Heap, address: Tagged, script: &Object) -> Option<Self> {
        Some(Self { address, id: script.field(ID)?, length: heap.string_length(script.field(SOURCE)?) })
    }
}

pub struct Script {
    /// Empty for the text of an `eval`.
    pub path: String,
    /// The position at which each line starts. Empty if the source could not be read.
    line_starts: Vec<u32>,
    /// The lines that whoever compiled it said were before it.
    line_offset: i32,
}

impl Script {
    pub fn read(heap: &Heap, script: &Object) -> Option<Self> {
        let name = script.field(NAME)?;
        let name = if heap.is_string(name)? { heap.text(name, LONGEST_PATH)? } else { String::new() };
        Some(Self {
            path: name.strip_prefix("file://").map(path_of_url).unwrap_or(name),
            // V8 has such a table too, but only once an error has needed it.
            line_starts: line_starts(heap, script.field(SOURCE)?).unwrap_or_default(),
            line_offset: script.field(LINE_OFFSET)?.integer()?,
        })
    }

    /// Counts from 1. It is 0 if that is not known.
    pub fn line_at(&self, position: u32) -> u32 {
        match self.line_starts.partition_point(|start| *start <= position) {
            0 => 0,
            line => (line as u32).saturating_add_signed(self.line_offset),
        }
    }

    /// The bytes that it takes.
    pub fn size(&self) -> usize {
        self.path.len() + size_of_val(&self.line_starts[..])
    }
}

fn line_starts(heap: &Heap, source: Tagged) -> Option<Vec<u32>> {
    const LINE_FEED: u16 = b'\n' as u16;
    const RETURN: u16 = b'\r' as u16;
    const LINE_SEPARATOR: u16 = 0x2028;
    const PARAGRAPH_SEPARATOR: u16 = 0x2029;
    heap.string_length(source).filter(|length| *length <= LONGEST_SOURCE)?;
    let (mut starts, mut position, mut previous) = (vec![0], 0, 0);
    heap.visit_string(source, LONGEST_SOURCE, &mut |units| {
        for &unit in units {
            position += 1;
            if unit == LINE_FEED && previous == RETURN {
                starts.pop();
            }
            if matches!(unit, LINE_FEED | RETURN | LINE_SEPARATOR | PARAGRAPH_SEPARATOR) {
                starts.push(position);
            }
            previous = unit;
        }
    })?;
    Some(starts)
}

/// Takes off the query and the fragment, and undoes escapes such as `%20`.
fn path_of_url(url: &str) -> String {
    let mut rest = url.split(['?', '#']).next().unwrap_or(url).as_bytes();
    let mut path = Vec::new();
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    while let [first, after @ ..] = rest {
        rest = after;
        if let (b'%', [high, low, after @ ..]) = (first, after)
            && let (Some(high), Some(low)) = (digit(high), digit(low))
        {
            path.push((high * 16 + low) as u8);
            rest = after;
        } else {
            path.push(*first);
        }
    }
    String::from_utf8_lossy(&path).into_owned()
}
