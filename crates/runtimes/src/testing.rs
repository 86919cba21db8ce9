//! A process that tests build byte by byte.

use crate::Memory;
use oxperf_base::Address;
use std::collections::BTreeMap;

const PAGE: u64 = 4096;

/// Pages appear as they are written, and start as zeros.
#[derive(Clone, Default)]
pub struct BuiltMemory(BTreeMap<u64, Vec<u8>>);

impl BuiltMemory {
    pub fn put(&mut self, address: u64, bytes: &[u8]) -> &mut Self {
        for (address, byte) in (address..).zip(bytes) {
            self.0.entry(address / PAGE).or_insert_with(|| vec![0; PAGE as usize])[(address % PAGE) as usize] = *byte;
        }
        self
    }

    pub fn put_words(&mut self, address: u64, words: &[u64]) -> &mut Self {
        self.put(address, &Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes())))
    }
}

impl Memory for BuiltMemory {
    fn read(&self, address: Address, out: &mut [u8]) -> Option<()> {
        for (index, byte) in (0..).zip(out) {
            let Address(address) = address.plus(index);
            *byte = self.0.get(&(address / PAGE))?[(address % PAGE) as usize];
        }
        Some(())
    }
}
