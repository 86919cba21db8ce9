//! Decodes the table in which a code object has the line of each instruction.

use super::layout::LineFormat;

/// Each line with the offset in bytes from which it holds, in order. Code of no line has 0.
pub struct LineTable(Vec<(u32, u32)>);

impl LineTable {
    pub fn decode(format: LineFormat, bytes: &[u8], first_line: u32) -> Self {
        let mut table = Self(vec![(0, first_line)]);
        match format {
            LineFormat::Increments => table.add_increments(bytes, first_line),
            LineFormat::Ranges => table.add_ranges(bytes, first_line),
            LineFormat::Locations => _ = table.add_locations(bytes, first_line),
        }
        table
    }

    pub fn line_at(&self, offset: u32) -> u32 {
        self.0[self.0.partition_point(|(start, _)| *start <= offset).saturating_sub(1)].1
    }

    fn add(&mut self, start: u32, line: u32) {
        if self.0.last().is_none_or(|(_, last)| *last != line) {
            self.0.push((start, line));
        }
    }

    /// Pairs that move the offset and then the line.
    fn add_increments(&mut self, bytes: &[u8], mut line: u32) {
        let mut offset = 0;
        for [length, step] in bytes.as_chunks().0 {
            offset += u32::from(*length);
            line = line.wrapping_add_signed(step.cast_signed().into());
            self.add(offset, line);
        }
    }

    /// Pairs that move the line, and say for how many bytes it holds.
    fn add_ranges(&mut self, bytes: &[u8], mut line: u32) {
        const NO_LINE: i8 = -128;
        let mut offset = 0;
        for [length, step] in bytes.as_chunks().0 {
            if step.cast_signed() == NO_LINE {
                self.add(offset, 0);
            } else {
                line = line.wrapping_add_signed(step.cast_signed().into());
                self.add(offset, line);
            }
            offset += u32::from(*length);
        }
    }

    /// Entries whose first byte alone has its top bit set. It holds their form and their number of instructions.
    fn add_locations(&mut self, bytes: &[u8], mut line: u32) -> Option<()> {
        const NO_LINE: u8 = 15;
        let mut offset = 0;
        for entry in bytes.chunk_by(|_, next| next & 0x80 == 0) {
            let (first, rest) = entry.split_first()?;
            let form = first >> 3 & 15;
            let step = match form {
                10..=12 => i32::from(form) - 10,
                13 | 14 => signed_number(rest),
                _ => 0,
            };
            line = line.wrapping_add_signed(step);
            self.add(offset, if form == NO_LINE { 0 } else { line });
            offset += 2 * (u32::from(first & 7) + 1);
        }
        Some(())
    }
}

/// Six bits to a byte, the lowest first, and the seventh for more to come. The lowest bit of all is the sign.
fn signed_number(bytes: &[u8]) -> i32 {
    const MOST_BYTES: usize = 5;
    let length = bytes.iter().position(|byte| byte & 0x40 == 0).map_or(bytes.len(), |last| last + 1);
    let number = bytes[..length.min(MOST_BYTES)].iter().rfold(0, |number, byte| number << 6 | i32::from(byte & 0x3f));
    if number & 1 == 0 { number >> 1 } else { -(number >> 1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(format: LineFormat, bytes: &[u8], offsets: &[u32]) -> Vec<u32> {
        let table = LineTable::decode(format, bytes, 10);
        offsets.iter().map(|offset| table.line_at(*offset)).collect()
    }

    #[test]
    fn a_line_of_3_9_starts_after_its_increment_and_may_take_several() {
        let bytes = [0, 1, 4, 127, 0, 73, 6, (-2i8).cast_unsigned()];
        assert_eq!(lines(LineFormat::Increments, &bytes, &[0, 2, 4, 8, 10, 900]), [11, 11, 211, 211, 209, 209]);
    }

    #[test]
    fn a_range_of_3_10_may_have_no_line() {
        let bytes = [4, 1, 2, 0x80, 0, 127, 6, 3];
        assert_eq!(lines(LineFormat::Ranges, &bytes, &[0, 2, 4, 6, 10]), [11, 11, 0, 141, 141]);
    }

    #[test]
    fn each_form_of_location_moves_the_line_in_its_own_way() {
        let form = |form: u8, instructions: u8| 0x80 | form << 3 | (instructions - 1);
        let bytes = [
            &[form(0, 1), 0x12][..],
            &[form(12, 2), 4, 9],
            &[form(15, 1)],
            &[form(14, 1), 0x48, 0x03, 0, 1, 1],
            &[form(13, 8), 7],
        ]
        .concat();
        assert_eq!(lines(LineFormat::Locations, &bytes, &[0, 2, 4, 6, 8, 10, 24]), [10, 12, 12, 0, 112, 109, 109]);
    }
}
