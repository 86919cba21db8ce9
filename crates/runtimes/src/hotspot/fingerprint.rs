//! Tells whether what was read earlier is still there, with one read.

use crate::{Fields, Memory};
use oxperf_base::{Address, Nanos};

/// Memory is read at least this long after a sample, so what was there then was also there for the samples since.
pub const TRUSTED_FOR: Nanos = Nanos::from_millis(10);

/// A few places, and the four bytes that each held.
#[derive(Default)]
pub struct Fingerprint {
    places: Vec<Address>,
    values: Vec<u8>,
}

impl Fingerprint {
    /// Adds the low half of a pointer.
    pub fn add_pointer(&mut self, place: Address, pointer: Address) {
        self.add(place, pointer.0 as u32);
    }

    /// Adds a part of the structure that was read from `start`.
    pub fn add_part(&mut self, start: Address, structure: &[u8], offset: u16) -> Option<()> {
        self.add(start.plus(offset.into()), structure.u32_at(offset.into())?);
        Some(())
    }

    fn add(&mut self, place: Address, value: u32) {
        self.places.push(place);
        self.values.extend(value.to_le_bytes());
    }

    /// Not so if the process has gone: what was read of it stays true.
    pub fn has_changed(&self, memory: &dyn Memory) -> bool {
        match memory.read_each(&self.places, 4) {
            Some(values) => values != self.values,
            // If only a part has gone, it has been unmapped.
            None => self.places.first().is_some_and(|place| memory.u32(*place).is_some()),
        }
    }
}
