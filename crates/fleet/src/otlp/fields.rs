//! Fields whose contents are encoded already. A million messages take ten times the room of their bytes, so each
//! sample and each stack is encoded as it is made.

use prost::encoding::{WireType, encode_key, encode_varint};
use std::io::{self, Write};

/// The numbers of those fields, as [`super::messages`] has them.
pub mod tag {
    pub const RESOURCES: u32 = 1;
    pub const DICTIONARY: u32 = 2;
    pub const SCOPES: u32 = 2;
    pub const PROFILES: u32 = 2;
    pub const SAMPLES: u32 = 2;
    pub const STACKS: u32 = 7;
}

pub fn append_field(tag: u32, contents: &[u8], out: &mut Vec<u8>) {
    append_field_start(tag, contents.len(), out);
    out.extend_from_slice(contents);
}

fn append_field_start(tag: u32, length: usize, out: &mut Vec<u8>) {
    encode_key(tag, WireType::LengthDelimited, out);
    encode_varint(length as u64, out);
}

/// The parts of a field whose contents have these parts, which are not copied.
pub fn field(tag: u32, contents: Vec<Vec<u8>>) -> impl Iterator<Item = Vec<u8>> {
    let mut start = Vec::new();
    append_field_start(tag, contents.iter().map(Vec::len).sum(), &mut start);
    [start].into_iter().chain(contents)
}

pub fn write_parts(parts: impl Iterator<Item = Vec<u8>>, out: &mut dyn Write) -> io::Result<()> {
    for part in parts {
        out.write_all(&part)?;
    }
    Ok(())
}
