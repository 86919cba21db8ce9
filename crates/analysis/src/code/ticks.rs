//! Turns ticks of the processor's counter, which some compilers date their code by, into nanoseconds.

use oxperf_base::Nanos;
use oxperf_format::bytes::Cursor;

/// A line through one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TickClock {
    ticks: u64,
    time: u64,
    /// So many ticks take so many nanoseconds.
    ticks_of_span: i128,
    nanos_of_span: i128,
}

impl TickClock {
    /// From what oxperf stores: two moments, each as ticks and nanoseconds.
    pub fn from_moments(text: &[u8]) -> Option<Self> {
        let numbers: Option<Vec<u64>> = str::from_utf8(text).ok()?.split(' ').map(|word| word.parse().ok()).collect();
        let [ticks, time, later_ticks, later_time] = numbers?[..] else { return None };
        let ticks_of_span = later_ticks.checked_sub(ticks).filter(|span| *span > 0)?.into();
        Some(Self { ticks, time, ticks_of_span, nanos_of_span: later_time.checked_sub(time)?.into() })
    }

    /// From the body of the record in which perf stores the kernel's own conversion.
    pub fn from_record(mut body: Cursor) -> Option<Self> {
        let (shift, factor, time) = (body.u64().filter(|shift| *shift < 64)?, body.u64()?, body.u64()?);
        (factor > 0).then_some(Self { ticks: 0, time, ticks_of_span: 1 << shift, nanos_of_span: factor.into() })
    }

    pub fn time_at(self, ticks: u64) -> Nanos {
        let elapsed =
            (i128::from(ticks) - i128::from(self.ticks)).saturating_mul(self.nanos_of_span) / self.ticks_of_span;
        Nanos(self.time.wrapping_add(elapsed as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_give_times_before_and_after_their_moment() {
        let ours = TickClock::from_moments(b"9000 500 12000 1500").unwrap();
        assert_eq!([8700, 15_000].map(|ticks| ours.time_at(ticks)), [Nanos(400), Nanos(2500)]);
        assert!(TickClock::from_moments(b"9000 500 9000 1500").is_none());
        // Its zero is before the boot.
        let body = [10, 512, 100u64.wrapping_neg()].map(u64::to_ne_bytes).concat();
        assert_eq!(TickClock::from_record(Cursor::new(&body)).unwrap().time_at(1000), Nanos(400));
    }
}
