//! A place in a module.

use oxperf_base::{Address, FileOffset};
use std::fmt;

/// A place in a module that means the same code in every process and at any time.
///
/// What it counts from depends on the module's kind, so it is made and taken apart only here. Reports print the number,
/// and archives store it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleOffset(u64);

/// Marks the offsets in a function of a JIT compiler. No user address has this bit.
const IN_JIT_FUNCTION: u64 = 1 << 63;
const WITHIN_JIT_FUNCTION: u64 = 0xffff_ffff;

impl ModuleOffset {
    /// The first byte of a module that is mapped whole: the vdso, a kernel module or a function of the kernel's.
    pub const START: Self = Self(0);

    /// In a program or a library.
    #[inline]
    pub fn in_file(offset: FileOffset) -> Self {
        Self(offset.0)
    }

    /// In a module whose addresses are all that is known: the kernel's image, anonymous memory, or nothing at all.
    #[inline]
    pub fn at_address(address: Address) -> Self {
        Self(address.0)
    }

    /// So many bytes into one of a JIT compiler's functions, which may share its address with earlier and later ones.
    pub(crate) fn in_jit_function(function: usize, bytes: u64) -> Self {
        Self(IN_JIT_FUNCTION | (function as u64) << 32 | bytes & WITHIN_JIT_FUNCTION)
    }

    /// For the offset of a file.
    pub fn file_offset(self) -> FileOffset {
        FileOffset(self.0)
    }

    /// For an offset of the kernel or of one of its modules: its address among symbols that lie `slide` bytes further
    /// on.
    pub(super) fn slid(self, slide: u64) -> Address {
        Address(self.0).plus(slide)
    }

    /// For an offset of a JIT compiler: the index of its function and the bytes into it, if it is in one.
    pub(super) fn jit_function(self) -> Option<(usize, u64)> {
        let function = ((self.0 & !IN_JIT_FUNCTION) >> 32) as usize;
        (self.0 & IN_JIT_FUNCTION != 0).then_some((function, self.0 & WITHIN_JIT_FUNCTION))
    }

    /// From the number that an archive has stored.
    pub fn from_number(number: u64) -> Self {
        Self(number)
    }

    /// The number to print or to store.
    #[inline]
    pub fn number(self) -> u64 {
        self.0
    }

    /// So many bytes further on.
    #[inline]
    #[must_use]
    pub fn plus(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    /// So many bytes further back.
    #[inline]
    #[must_use]
    pub fn minus(self, bytes: u64) -> Self {
        Self(self.0.wrapping_sub(bytes))
    }

    /// The bytes from `start` up to here.
    #[inline]
    pub fn bytes_from(self, start: Self) -> u64 {
        self.0.wrapping_sub(start.0)
    }
}

impl fmt::LowerHex for ModuleOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
