//! Statistics of lengths of time.

use oxperf_base::Nanos;

/// Some lengths of time, summed up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Durations {
    /// How many they are.
    pub count: u64,
    /// Their sum.
    pub total: Nanos,
    /// Zero if there are none.
    pub shortest: Nanos,
    /// Zero if there are none.
    pub longest: Nanos,
    /// Of their nanoseconds, for [`Self::spread`].
    pub sum_of_squares: f64,
}

impl Durations {
    /// Takes in one more.
    #[inline]
    pub fn add(&mut self, length: Nanos) {
        let sum_of_squares = (length.0 as f64).powi(2);
        self.merge(&Self { count: 1, total: length, shortest: length, longest: length, sum_of_squares });
    }

    /// Takes in several more.
    #[inline]
    pub fn merge(&mut self, other: &Self) {
        if other.count > 0 {
            self.shortest = if self.count == 0 { other.shortest } else { self.shortest.min(other.shortest) };
        }
        self.longest = self.longest.max(other.longest);
        self.count += other.count;
        self.total += other.total;
        self.sum_of_squares += other.sum_of_squares;
    }

    /// In nanoseconds.
    pub fn mean(&self) -> f64 {
        self.total.0 as f64 / self.count.max(1) as f64
    }

    /// The standard error of the mean, as a percentage of it.
    pub fn spread(&self) -> f64 {
        if self.count < 2 || self.total == Nanos::ZERO {
            return 0.0;
        }
        let count = self.count as f64;
        let variance = (self.sum_of_squares - count * self.mean().powi(2)).max(0.0) / (count - 1.0);
        100.0 * (variance / count).sqrt() / self.mean()
    }
}
