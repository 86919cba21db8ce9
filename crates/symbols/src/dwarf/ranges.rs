//! Values by address range.

use oxperf_base::Address;

/// Linkers point the ranges of the code that they dropped at 0, or at 1 where 0 would end a list.
const LOWEST_REAL_ADDRESS: u64 = 2;

/// Finds the value whose range has an address.
pub struct RangeMap<T> {
    /// By their start.
    ranges: Vec<(gimli::Range, T)>,
}

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self { ranges: Vec::new() }
    }
}

impl<T> RangeMap<T> {
    /// Leaves out the code that the linker dropped.
    pub fn new(mut ranges: Vec<(gimli::Range, T)>) -> Self {
        ranges.retain(|(range, _)| range.begin >= LOWEST_REAL_ADDRESS && range.begin < range.end);
        ranges.sort_by_key(|(range, _)| range.begin);
        // Where the linker merged equal functions, the first is the one whose code it kept.
        ranges.dedup_by_key(|(range, _)| range.begin);
        Self { ranges }
    }

    pub fn get(&self, Address(address): Address) -> Option<&T> {
        let after = self.ranges.partition_point(|(range, _)| range.begin <= address);
        let (range, value) = self.ranges[..after].last()?;
        (address < range.end).then_some(value)
    }

    /// In address order.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.ranges.iter().map(|(_, value)| value)
    }
}
