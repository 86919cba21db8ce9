//! What a sample holds of a thread: its registers, and the top of its stack.

use super::arch::{REGISTER_COUNT, Register};
use oxperf_base::Address;

/// Why there is no caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    /// This is the thread's first frame.
    Root,
    /// The caller's frame lies beyond the snapshot.
    Cut,
    /// Nothing says where the caller is, or what says so is wrong.
    Broken,
}

/// The registers of one frame, as far as they are known.
#[derive(Clone, Default)]
pub(super) struct Registers {
    values: [u64; REGISTER_COUNT],
    /// A bit for each register whose value is known.
    known: u32,
}

impl Registers {
    /// A walk that needs a register which is not known is broken.
    #[inline]
    pub fn get(&self, register: Register) -> Result<u64, End> {
        if self.known & register.bit() == 0 {
            return Err(End::Broken);
        }
        Ok(self.get_or_zero(register))
    }

    #[inline]
    pub fn get_or_zero(&self, register: Register) -> u64 {
        self.values[register.index()]
    }

    /// `None` makes the register unknown.
    #[inline]
    pub fn set(&mut self, register: Register, value: Option<u64>) {
        self.values[register.index()] = value.unwrap_or(0);
        match value {
            Some(_) => self.known |= register.bit(),
            None => self.known &= !register.bit(),
        }
    }

    #[inline]
    pub fn forget_all(&mut self) {
        self.known = 0;
    }
}

/// A copy of the stack, from the sampled stack pointer upwards.
#[derive(Clone, Copy)]
pub(super) struct StackCopy<'a> {
    pub start: Address,
    pub bytes: &'a [u8],
    /// 8 or 4.
    pub word_size: u64,
}

impl StackCopy<'_> {
    /// The word at an address. One above the copy was cut off; one below it was never part of the stack.
    #[inline]
    pub fn read(&self, address: Address) -> Result<u64, End> {
        if address < self.start {
            return Err(End::Broken);
        }
        let offset = usize::try_from(address.bytes_from(self.start)).map_err(|_| End::Cut)?;
        let rest = self.bytes.get(offset..).ok_or(End::Cut)?;
        let word = match self.word_size {
            8 => rest.first_chunk().copied().map(u64::from_le_bytes),
            _ => rest.first_chunk().copied().map(u32::from_le_bytes).map(u64::from),
        };
        word.ok_or(End::Cut)
    }
}
