//! Weights as engines give them, which may have a fraction.

use std::ops::AddAssign;

const BILLION: u128 = 1_000_000_000;

/// What a row counts for. It is exact for any whole number, and to nine decimals. Sums saturate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Weight {
    billionths: u128,
}

impl Weight {
    /// Nothing.
    pub const ZERO: Self = Self { billionths: 0 };

    /// `digits`, of which the last `decimals` are after the point. `None` if it is negative.
    pub fn from_decimal(digits: i128, decimals: u32) -> Option<Self> {
        let digits = u128::try_from(digits).ok()?;
        let billionths = match decimals.checked_sub(BILLION.ilog10()) {
            Some(excess) => digits / 10u128.saturating_pow(excess),
            None => digits.saturating_mul(BILLION / 10u128.pow(decimals)),
        };
        Some(Self { billionths })
    }

    /// `None` if it is negative, infinite or no number.
    pub fn from_real(number: f64) -> Option<Self> {
        let whole = (number.trunc() as u128).saturating_mul(BILLION);
        let fraction = (number.fract() * BILLION as f64).round() as u128;
        (number >= 0.0 && number.is_finite()).then_some(Self { billionths: whole.saturating_add(fraction) })
    }

    /// The nearest whole number. `None` if that needs more than 64 bits.
    pub fn checked_whole(self) -> Option<u64> {
        (self.billionths.saturating_add(BILLION / 2) / BILLION).try_into().ok()
    }

    /// The nearest whole number that 64 bits hold.
    pub fn whole(self) -> u64 {
        self.checked_whole().unwrap_or(u64::MAX)
    }

    /// The same for formats whose numbers have a sign.
    pub fn signed(self) -> i64 {
        self.whole().try_into().unwrap_or(i64::MAX)
    }

    /// How far it is from the nearest whole number.
    pub(super) fn rounding_error(self) -> Self {
        let fraction = self.billionths % BILLION;
        Self { billionths: fraction.min(BILLION - fraction) }
    }

    pub(super) fn times(self, factor: u64) -> Self {
        Self { billionths: self.billionths.saturating_mul(factor.into()) }
    }
}

impl From<u64> for Weight {
    fn from(whole: u64) -> Self {
        Self { billionths: u128::from(whole) * BILLION }
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.billionths = self.billionths.saturating_add(other.billionths);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_a_number_gives_the_same_weight() {
        let forms = [Weight::from_real(2.5), Weight::from_decimal(25, 1), Weight::from_decimal(2_500_000_000_000, 12)];
        assert_eq!(forms, [Some(Weight { billionths: 2_500_000_000 }); 3]);
        assert_eq!(Weight::from_decimal(u64::MAX.into(), 0).unwrap().checked_whole(), Some(u64::MAX));
        assert_eq!(Weight::from_real(1e19).unwrap().whole(), 10_000_000_000_000_000_000);
        assert_eq!(Weight::from_real(1e300).unwrap().checked_whole(), None);
    }

    #[test]
    fn what_is_negative_or_no_number_is_no_weight() {
        assert_eq!([-0.5, f64::NAN, f64::INFINITY].map(Weight::from_real), [None; 3]);
        assert_eq!(Weight::from_decimal(-1, 0), None);
    }
}
