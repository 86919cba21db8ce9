//! Values by address range.

pub struct RangeMap<T>(Vec<(gimli::Range, T)>);

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> RangeMap<T> {
    /// Leaves out the code that the linker dropped, whose ranges it points at zero.
    pub fn new(mut ranges: Vec<(gimli::Range, T)>) -> Self {
        ranges.retain(|(range, _)| range.begin > 1 && range.begin < range.end);
        ranges.sort_by_key(|(range, _)| range.begin);
        // Where the linker merged equal functions, the first is the one whose code it kept.
        ranges.dedup_by_key(|(range, _)| range.begin);
        Self(ranges)
    }

    pub fn get(&self, address: u64) -> Option<&T> {
        let (range, value) = self.0[..self.0.partition_point(|(range, _)| range.begin <= address)].last()?;
        (address < range.end).then_some(value)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, value)| value)
    }
}
