//! The buckets of a histogram of times.

/// How the buckets' bounds grow, in units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scale {
    /// 0, 1, 2, 4 and so on.
    Doubling,
    /// What is below `start` has one bucket.
    Even {
        /// Where the buckets of one width begin.
        start: u64,
        /// The width of each.
        width: u64,
    },
}

/// Divides all times, from zero up, among some buckets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buckets {
    /// In nanoseconds.
    pub unit: u64,
    /// How their bounds grow.
    pub scale: Scale,
    /// How many there are. The last has no upper bound.
    pub count: usize,
}

impl Buckets {
    /// The least time in a bucket, in units.
    fn start_of(&self, index: usize) -> u64 {
        if index == 0 {
            return 0;
        }
        match self.scale {
            Scale::Doubling => 1 << (index - 1),
            Scale::Even { start: 0, width } => width * index as u64,
            Scale::Even { start, width } => start + width * (index as u64 - 1),
        }
    }

    /// From where a bucket goes, in units, and up to but not including where.
    pub fn range(&self, index: usize) -> (u64, Option<u64>) {
        (self.start_of(index), (index + 1 < self.count).then(|| self.start_of(index + 1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_leave_no_gaps() {
        let ranges = |scale| [0, 1, 2, 3].map(|index| Buckets { unit: 1, scale, count: 4 }.range(index));
        assert_eq!(ranges(Scale::Doubling), [(0, Some(1)), (1, Some(2)), (2, Some(4)), (4, None)]);
        assert_eq!(
            ranges(Scale::Even { start: 0, width: 5 }),
            [(0, Some(5)), (5, Some(10)), (10, Some(15)), (15, None)]
        );
        assert_eq!(
            ranges(Scale::Even { start: 7, width: 5 }),
            [(0, Some(7)), (7, Some(12)), (12, Some(17)), (17, None)]
        );
    }
}
