//! The numbers of one to five bytes in which HotSpot stores scopes and lines.

/// A byte from here up says that another follows.
const CONTINUES: u8 = 192;
const LONGEST: u32 = 5;

/// How a byte stands for a digit.
#[derive(Clone, Copy)]
pub enum Encoding {
    /// As itself.
    Plain,
    /// As one more. From version 20 on.
    WithoutZeros,
}

/// Reads one after another. `None` at the end of the bytes.
pub struct Numbers<'a> {
    pub bytes: &'a [u8],
    pub encoding: Encoding,
}

impl Numbers<'_> {
    /// A byte that is not encoded.
    pub fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    /// Each digit counts 64 times as much as the one before it.
    pub fn unsigned(&mut self) -> Option<u32> {
        let mut sum = 0u32;
        for index in 0..LONGEST {
            let byte = self.byte()?;
            let digit = match self.encoding {
                Encoding::Plain => byte,
                Encoding::WithoutZeros => byte.checked_sub(1)?,
            };
            sum = sum.wrapping_add(u32::from(digit) << (6 * index));
            if byte < CONTINUES {
                break;
            }
        }
        Some(sum)
    }

    /// The sign is in the lowest bit.
    pub fn signed(&mut self) -> Option<i32> {
        let number = self.unsigned()?;
        Some((number >> 1).cast_signed() ^ -(number & 1).cast_signed())
    }
}
