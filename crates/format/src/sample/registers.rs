//! The registers in a sample.

use crate::bytes::{Cursor, Words};
use oxperf_base::Address;

/// The registers that a sample carries.
#[derive(Clone, Copy, Debug, Default)]
pub struct Registers<'a> {
    /// 0 when there are none, 1 for a 32-bit task and 2 for a 64-bit one.
    pub abi: u64,
    /// A bit for each, by the kernel's number for it.
    pub mask: u64,
    /// From the lowest number up.
    pub values: Words<'a>,
}

impl<'a> Registers<'a> {
    pub(super) fn parse(mask: u64, input: &mut Cursor<'a>) -> Option<Self> {
        const SIMD: u64 = 4;
        let abi = input.u64()?;
        let values = input.words(if abi == 0 { 0 } else { mask.count_ones().into() })?;
        if abi & SIMD != 0 {
            let vectors = input.u64()?.checked_mul(input.u64()?)?;
            let predicates = input.u64()?.checked_mul(input.u64()?)?;
            input.words(vectors.checked_add(predicates)?)?;
        }
        Some(Self { abi: abi & !SIMD, mask, values })
    }

    /// Whether there are any, and they are those of a 64-bit task.
    pub fn is_of_64_bit_task(&self) -> bool {
        self.abi == 2
    }

    /// For a sample that was taken on this machine.
    pub fn stack_pointer_here(&self) -> Option<Address> {
        self.get(if cfg!(target_arch = "aarch64") { 31 } else { 7 }).map(Address)
    }

    /// A register by the kernel's number for it.
    #[inline]
    pub fn get(&self, number: u8) -> Option<u64> {
        let bit = 1u64.checked_shl(number.into())?;
        self.values.get((self.mask & (bit - 1)).count_ones() as usize).filter(|_| self.mask & bit != 0)
    }
}
