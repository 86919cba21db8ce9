//! The section of a recording that holds its tracepoints' formats.

use super::Format;
use crate::bytes::{Cursor, Put};
use oxperf_base::text::printable_bytes;

const MAGIC: &[u8] = b"\x17\x08\x44tracing";

/// `formats` are each tracepoint's system and the text of its format.
pub fn encode(
    mut formats: Vec<(String, Vec<u8>)>,
    header_page: &[u8],
    header_event: &[u8],
    page_size: usize,
) -> Vec<u8> {
    let put_file = |out: &mut Vec<u8>, file: &[u8]| _ = out.put_u64(file.len() as u64).put(file);
    formats.sort();
    formats.dedup();
    let mut out = Vec::new();
    out.put(MAGIC)
        .put(b"0.6\0")
        .put(&[cfg!(target_endian = "big").into(), size_of::<usize>() as u8])
        .put_u32(page_size as u32);
    put_file(out.put(b"header_page\0"), header_page);
    put_file(out.put(b"header_event\0"), header_event);
    let systems: Vec<_> = formats.chunk_by(|a, b| a.0 == b.0).collect();
    out.put_u32(0).put_u32(systems.len() as u32);
    for system in systems {
        out.put(system[0].0.as_bytes()).put(&[0]).put_u32(system.len() as u32);
        system.iter().for_each(|(_, format)| put_file(&mut out, format));
    }
    // No kernel symbols, printk formats or process names.
    out.put_u32(0).put_u32(0).put_u64(0);
    out
}

/// The formats before any damage.
pub fn decode(bytes: &[u8]) -> Vec<Format> {
    let mut formats = Vec::new();
    read_formats(bytes, &mut formats);
    formats
}

fn read_formats(bytes: &[u8], formats: &mut Vec<Format>) -> Option<()> {
    fn file<'a>(input: &mut Cursor<'a>) -> Option<&'a [u8]> {
        input.u64().and_then(|size| input.take(size))
    }
    let mut start = Cursor::new(bytes.strip_prefix(MAGIC)?);
    let is_big_endian = start.c_string().and(start.take(6))?[0] != 0;
    let input = &mut Cursor::with_order(start.rest(), is_big_endian != cfg!(target_endian = "big"));
    input.c_string().and(file(input)).and(input.c_string()).and(file(input))?;
    let mut read_system = |input: &mut Cursor, system: &str| {
        (0..input.u32()?)
            .try_for_each(|_| file(input).map(|text| formats.extend(Format::parse(system, text, input.is_swapped()))))
    };
    read_system(input, "ftrace")?;
    (0..input.u32()?).try_for_each(|_| input.c_string().and_then(|system| read_system(input, &printable_bytes(system))))
}
