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

pub fn append_field_start(tag: u32, length: usize, out: &mut Vec<u8>) {
    encode_key(tag, WireType::LengthDelimited, out);
    encode_varint(length as u64, out);
}

/// Its contents come in two parts.
pub fn write_field(tag: u32, contents: [&[u8]; 2], out: &mut dyn Write) -> io::Result<()> {
    let mut start = Vec::new();
    append_field_start(tag, contents.iter().map(|part| part.len()).sum(), &mut start);
    [&start, contents[0], contents[1]].iter().try_for_each(|part| out.write_all(part))
}
