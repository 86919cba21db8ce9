//! From a `Method*` to its function and its lines.

use super::fingerprint::Fingerprint;
use super::layout::MethodLayout;
use super::naming;
use super::numbers::Numbers;
use crate::{Fields, Memory};
use foldhash::HashMap;
use oxperf_base::{Address, LanguageFrame, LanguageFunction, Nanos, Tier};
use std::ops::Range;
use std::sync::Arc;

/// Beyond this, all is forgotten and read anew.
const MOST_CACHED_BYTES: usize = 64 << 20;
/// Up to 65535 bytes of bytecode can have a line each.
const LARGEST_LINE_TABLE: u64 = 512 << 10;
/// In a table of lines, this byte says that the two steps did not fit into it.
const LARGE_STEPS: u8 = 0xff;

/// A method of a class that was loaded.
pub struct Method {
    function: Arc<LanguageFunction>,
    bytecode: Range<Address>,
    /// Each index into the bytecode at which a line starts, and that line. Sorted.
    lines: Vec<(u32, u32)>,
    fingerprint: Fingerprint,
    checked_at: Nanos,
}

impl Method {
    /// At an index into its bytecode, or else at no line.
    pub fn frame(&self, index: Option<u32>, tier: Tier) -> LanguageFrame {
        let line = index.and_then(|index| {
            let started = self.lines.partition_point(|(start, _)| *start <= index);
            Some(self.lines.get(started.checked_sub(1)?)?.1)
        });
        LanguageFrame { function: self.function.clone(), line: line.unwrap_or(0), tier }
    }

    /// The index of the bytecode at `pointer`, if that is its own.
    pub fn index_of(&self, pointer: Address) -> Option<u32> {
        self.bytecode.contains(&pointer).then(|| pointer.bytes_from(self.bytecode.start) as u32)
    }

    /// Not so for a native method.
    pub fn has_bytecode(&self) -> bool {
        !self.bytecode.is_empty()
    }

    fn cached_bytes(&self) -> usize {
        let LanguageFunction { name, signature, file, .. } = &*self.function;
        512 + name.len() + signature.as_ref().map_or(0, String::len) + file.len() + size_of_val(&*self.lines)
    }
}

/// The methods that have been read.
#[derive(Default)]
pub struct Methods {
    by_address: HashMap<Address, Method>,
    cached_bytes: usize,
}

impl Methods {
    /// A class may be unloaded and another take its place, so one that was last checked before `times.start` is checked
    /// again. `times.end` is now.
    pub fn get(
        &mut self,
        address: Address,
        times: Range<Nanos>,
        layout: &MethodLayout,
        memory: &dyn Memory,
    ) -> Option<&Method> {
        let is_current = self.by_address.get_mut(&address).is_some_and(|method| {
            if method.checked_at >= times.start {
                return true;
            }
            method.checked_at = times.end;
            !method.fingerprint.has_changed(memory)
        });
        if !is_current {
            self.by_address.remove(&address);
            let method = read_method(address, times.end, layout, memory)?;
            if self.cached_bytes > MOST_CACHED_BYTES {
                *self = Self::default();
            }
            self.cached_bytes += method.cached_bytes();
            self.by_address.insert(address, method);
        }
        self.by_address.get(&address)
    }
}

fn read_method(address: Address, now: Nanos, layout: &MethodLayout, memory: &dyn Memory) -> Option<Method> {
    let mut fingerprint = Fingerprint::default();
    let mut follow = |place| {
        let pointer = memory.pointer(place)?;
        fingerprint.add_pointer(place, pointer);
        Some(pointer)
    };
    let const_method = follow(layout.const_method.within(address))?;
    let header = memory.bytes(const_method, layout.const_method_size.into())?;
    let pool_address = Address(layout.pool.of(&header)?);
    let pool = memory.bytes(pool_address, layout.pool_size.into())?;
    let entry = |index: u64| pool_address.plus(layout.pool_size.into()).plus(index.wrapping_mul(8));

    let class_symbol = follow(layout.class_name.within(Address(layout.pool_holder.of(&pool)?)))?;
    let name_symbol = follow(entry(layout.name_index.of(&header)?))?;
    fingerprint.add_part(const_method, &header, layout.pool.offset)?;

    let text = |symbol| read_symbol(symbol, layout, memory);
    let (class, name) = (text(class_symbol)?, text(name_symbol)?);
    let descriptor = text(memory.pointer(entry(layout.signature_index.of(&header)?))?)?;
    // Whatever is no method is unlikely to get this far, and will not get further.
    if !descriptor.starts_with('(') {
        return None;
    }
    // The intrinsics of method handles have tiny pools of their own, with the index that is right for their class's.
    let source_index = layout.source_file_index.of(&pool)?;
    let has_source = (1..layout.pool_length.of(&pool)?).contains(&source_index);
    let source = if has_source { text(memory.pointer(entry(source_index))?)? } else { String::new() };

    let bytecode_start = const_method.plus(layout.const_method_size.into());
    let bytecode = bytecode_start..bytecode_start.end_of(layout.code_size.of(&header)?);
    let mut lines = Vec::new();
    if layout.flags.of(&header)? & layout.has_lines != 0 {
        let end = const_method.plus(layout.total_words.of(&header)?.wrapping_mul(8));
        let table = memory.bytes(bytecode.end, end.bytes_from(bytecode.end).min(LARGEST_LINE_TABLE) as usize)?;
        lines = decode_lines(Numbers { bytes: &table, encoding: layout.encoding })?;
    }
    let first_line = lines.iter().map(|(_, line)| *line).min().unwrap_or(0);
    let function = Arc::new(naming::method(&class, &name, &descriptor, &source, first_line));
    Some(Method { function, bytecode, lines, fingerprint, checked_at: now })
}

fn read_symbol(symbol: Address, layout: &MethodLayout, memory: &dyn Memory) -> Option<String> {
    let length = memory.bytes(layout.symbol_length.within(symbol), 2)?.u16_at(0)?;
    let body = memory.bytes(layout.symbol_body.within(symbol), length.into())?;
    Some(String::from_utf8_lossy(&body).into_owned())
}

/// Each entry is a step in the bytecode and a step in the lines. Mostly they share a byte, with five bits and three.
fn decode_lines(mut table: Numbers) -> Option<Vec<(u32, u32)>> {
    let (mut index, mut line) = (0u32, 0u32);
    let mut lines = Vec::new();
    loop {
        let (index_step, line_step) = match table.byte()? {
            0 => break,
            LARGE_STEPS => (table.signed()?, table.signed()?),
            steps => (i32::from(steps >> 3), i32::from(steps & 7)),
        };
        index = index.wrapping_add_signed(index_step);
        line = line.wrapping_add_signed(line_step);
        lines.push((index, line));
    }
    lines.sort_by_key(|(index, _)| *index);
    Some(lines)
}
