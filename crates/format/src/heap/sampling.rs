//! The statistics of sampling by bytes.
//!
//! Each thread picks bytes at random, exponentially distributed distances, and a block is sampled if it holds one, or
//! is as large as their mean. A sampled block stands for as many as the inverse of its chance, so every sum is unbiased
//! for any mix of sizes.

/// A figure is this many standard deviations or fewer from the truth 95 times in 100.
const DEVIATIONS: f64 = 1.96;

/// The mean distance between picked bytes. With 1, every block is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SamplingInterval(pub u64);

impl SamplingInterval {
    /// Whether every block is recorded.
    pub fn is_exact(self) -> bool {
        self.0 <= 1
    }

    /// That a block of this size is sampled. Each counts one byte more, so that empty ones have a chance too.
    pub fn chance(self, size: u64) -> f64 {
        if self.is_exact() || size >= self.0 { 1.0 } else { -(-(size as f64 + 1.0) / self.0 as f64).exp_m1() }
    }

    /// Of an estimate that there were so many `blocks` of one size.
    pub fn variance_of_count(self, blocks: u64, size: u64) -> f64 {
        blocks as f64 * (1.0 / self.chance(size) - 1.0)
    }

    /// Of an estimate that blocks of one size had so many `bytes` in all.
    pub fn variance_of_bytes(self, bytes: u64, size: u64) -> f64 {
        self.variance_of_count(bytes, size) * size as f64
    }

    /// How far an estimate with this variance may be from the truth, 95 times in 100.
    pub fn margin(variance: f64) -> f64 {
        DEVIATIONS * variance.sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: SamplingInterval = SamplingInterval(1000);

    #[test]
    fn a_blocks_chance_grows_with_its_size_and_is_never_zero() {
        assert!((INTERVAL.chance(0) - 0.000_999_5).abs() < 1e-9);
        assert!((INTERVAL.chance(999) - 0.632_120_56).abs() < 1e-8);
        assert_eq!(INTERVAL.chance(1000), 1.0);
        assert_eq!(SamplingInterval(1).chance(0), 1.0);
    }

    #[test]
    fn the_variance_of_bytes_is_at_most_their_number_times_the_interval_as_it_is_for_small_blocks() {
        let variance = |size| INTERVAL.variance_of_bytes(1_000_000, size);
        assert!((0..10_000).all(|size| variance(size) <= 1e9));
        assert!(variance(40) > 0.95e9);
        assert_eq!(variance(1_000_000), 0.0);
    }
}
