//! The section of a recording that holds its tracepoints' formats.

use super::format::Format;
use crate::bytes::{Cursor, Put};
use oxperf_base::text::printable_bytes;

const MAGIC: &[u8] = b"\x17\x08\x44tracing";

/// Makes the section. `formats` are each tracepoint's system and the text of its format.
pub fn encode(
    mut formats: Vec<(String, Vec<u8>)>,
    header_page: &[u8],
    header_event: &[u8],
    page_size: usize,
) -> Vec<u8> {
    formats.sort();
    formats.dedup();
    let mut out = Vec::new();
    out.put(MAGIC)
        .put(b"0.6\0")
        .put(&[cfg!(target_endian = "big").into(), size_of::<usize>() as u8])
        .put_u32(page_size as u32);
    put_file(out.put(b"header_page\0"), header_page);
    put_file(out.put(b"header_event\0"), header_event);
    let systems: Vec<_> = formats.chunk_by(|(system, _), (next, _)| system == next).collect();
    // The zero is the number of ftrace's own formats.
    out.put_u32(0).put_u32(systems.len() as u32);
    for formats in systems {
        let (system, _) = &formats[0];
        out.put(system.as_bytes()).put(&[0]).put_u32(formats.len() as u32);
        for (_, text) in formats {
            put_file(&mut out, text);
        }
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
    let mut start = Cursor::new(bytes.strip_prefix(MAGIC)?);
    let _version = start.c_string()?;
    let is_big_endian = start.u8()? != 0;
    let _word_size = start.u8()?;
    let _page_size = start.u32()?;
    let input = &mut Cursor::with_order(start.rest(), is_big_endian != cfg!(target_endian = "big"));
    // `header_page` and `header_event`, each after its name.
    for _ in 0..2 {
        input.c_string()?;
        read_file(input)?;
    }
    read_system(input, "ftrace", formats)?;
    for _ in 0..input.u32()? {
        let system = printable_bytes(input.c_string()?);
        read_system(input, &system, formats)?;
    }
    Some(())
}

fn read_system(input: &mut Cursor, system: &str, formats: &mut Vec<Format>) -> Option<()> {
    for _ in 0..input.u32()? {
        let text = read_file(input)?;
        formats.extend(Format::parse(system, text, input.is_swapped()));
    }
    Some(())
}

fn read_file<'a>(input: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let size = input.u64()?;
    input.take(size)
}

fn put_file(out: &mut Vec<u8>, file: &[u8]) {
    out.put_u64(file.len() as u64).put(file);
}
