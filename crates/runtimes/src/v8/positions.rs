//! The tables that take an offset in code to a position in the source.

/// A place in a script, and which of the functions in a piece of optimised code it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourcePosition(pub u64);

impl SourcePosition {
    /// In UTF-16 units from the start of the script.
    pub fn in_script(self) -> Option<u32> {
        let is_in_v8_itself = self.0 & 1 != 0;
        ((self.0 >> 1) as u32 & 0x3fff_ffff).checked_sub(1).filter(|_| !is_in_v8_itself)
    }

    /// The index of the inlined call that it is in. `None` in the function that was compiled.
    pub fn inlining(self) -> Option<usize> {
        usize::from((self.0 >> 31) as u16).checked_sub(1)
    }
}

/// Each position holds from its offset up to the next one's.
#[derive(Default)]
pub struct Positions(Vec<(u32, SourcePosition)>);

impl Positions {
    /// Each entry is two steps from the one before it, in the code and in the source.
    pub fn decode(mut table: &[u8], has_flags: bool) -> Self {
        // The entry to a function is at -1, before its first bytecode, and all tables count from there.
        let (mut offset, mut position, mut entries) = (-1i64, 0i64, Vec::new());
        while let (Some(in_code), Some(in_source)) = (take_number(&mut table), take_number(&mut table)) {
            // Without flags, the sign tells a statement from an expression, and the rest is the step either way.
            let step = if has_flags { i64::from(in_code as i32 >> 2) } else { (in_code >> 1) as i64 };
            offset = offset.saturating_add(step);
            position = position.wrapping_add((in_source >> 1) as i64 ^ -((in_source & 1) as i64));
            entries.push((offset.clamp(0, u32::MAX.into()) as u32, SourcePosition(position as u64)));
        }
        Self(entries)
    }

    pub fn at(&self, offset: u32) -> Option<SourcePosition> {
        let after = self.0.partition_point(|(start, _)| *start <= offset);
        Some(self.0.get(after.checked_sub(1)?)?.1)
    }

    /// The bytes that it takes.
    pub fn size(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

/// For baseline code, which bytecode each instruction came from.
#[derive(Default)]
pub struct BytecodeOffsets {
    /// Where the instructions end that make the frame.
    pub prologue_end: u32,
    /// Where the instructions of each bytecode end, and the bytecode's offset.
    ends: Vec<(u32, u32)>,
}

impl BytecodeOffsets {
    /// `table` has the size of the prologue and then that of each bytecode's instructions. `sizes` is V8's own table.
    pub fn decode(mut table: &[u8], bytecode: &[u8], sizes: &[u8]) -> Self {
        let prologue_end = take_number(&mut table).unwrap_or(0) as u32;
        let (mut end, mut offset, mut ends) = (prologue_end, 0, Vec::new());
        while let (Some(step), Some(size)) = (take_number(&mut table), size_of_bytecode(bytecode, offset, sizes)) {
            end = end.saturating_add(step as u32);
            ends.push((end, offset as u32));
            offset += size;
        }
        Self { prologue_end, ends }
    }

    pub fn at(&self, offset: u32) -> Option<u32> {
        let (_, bytecode) = self.ends.get(self.ends.partition_point(|(end, _)| *end <= offset))?;
        Some(*bytecode).filter(|_| offset >= self.prologue_end)
    }

    /// The bytes that it takes.
    pub fn size(&self) -> usize {
        size_of_val(&self.ends[..])
    }
}

fn size_of_bytecode(bytecode: &[u8], offset: usize, sizes: &[u8]) -> Option<usize> {
    // The first four bytecodes are prefixes that widen the operands of the next, to two bytes and to four in turn.
    let (prefix, row) = match *bytecode.get(offset)? {
        0 | 2 => (1, 1),
        1 | 3 => (1, 2),
        _ => (0, 0),
    };
    let operation = usize::from(*bytecode.get(offset + prefix)?);
    Some(prefix + usize::from(*sizes.get(row * (sizes.len() / 3) + operation)?))
}

/// Seven bits a byte, the lowest first, for as long as the eighth is set.
fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(number);
        }
    }
    None
}
