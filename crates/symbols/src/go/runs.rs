//! Decodes how a number, such as the line or the size of the frame, changes along a function's code.
//!
//! Each run is two LEB128 numbers: the change from the last value, which at first is -1, and the length of its code.

use oxperf_base::Address;
use std::ops::Range;

/// A stretch of code that has one value.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Run {
    pub code: Range<Address>,
    pub value: i32,
}

/// The runs of one function, which end early where they are damaged.
pub(super) struct Runs<'a> {
    bytes: &'a [u8],
    code_unit: u8,
    /// Where the next run starts, and where the last must have ended.
    rest: Range<Address>,
    /// `None` before the first run.
    value: Option<i32>,
}

impl<'a> Runs<'a> {
    pub fn new(bytes: &'a [u8], code_unit: u8, function: Range<Address>) -> Self {
        Self { bytes, code_unit, rest: function, value: None }
    }

    pub fn value_at(mut self, address: Address) -> Option<i32> {
        self.find(|run| run.code.contains(&address)).map(|run| run.value)
    }

    fn number(&mut self) -> Option<u32> {
        let mut number = 0;
        for shift in (0..u32::BITS).step_by(7) {
            let byte = *self.bytes.split_off_first()?;
            number |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }
}

impl Iterator for Runs<'_> {
    type Item = Run;

    fn next(&mut self) -> Option<Run> {
        // No change is the mark of the end, except that the first value may be -1.
        let change = self.number().filter(|change| *change != 0 || self.value.is_none())?;
        // Its lowest bit is the sign.
        let change = if change & 1 == 0 { change >> 1 } else { !(change >> 1) };
        let value = self.value.unwrap_or(-1).wrapping_add(change.cast_signed());
        let length = u64::from(self.number()?) * u64::from(self.code_unit);
        // So there are never more runs than bytes of code.
        if length == 0 || length > self.rest.end.bytes_from(self.rest.start) {
            return None;
        }
        let code = self.rest.start..self.rest.start.plus(length);
        self.rest.start = code.end;
        self.value = Some(value);
        Some(Run { code, value })
    }
}
