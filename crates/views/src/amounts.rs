//! The figures of a heap as text: sizes as sizes, and how exact they are.

use oxperf_analysis::profile::Estimate;
use oxperf_base::ByteSize;
use oxperf_format::heap::HeapEvent;

/// The width of a column of amounts.
pub(crate) const WIDTH: usize = 10;

/// Such as `1.50 MiB`, or a plain number of allocations.
pub fn amount(event: HeapEvent, amount: u64) -> String {
    if event.weighs_bytes() { ByteSize(amount).to_string() } else { amount.to_string() }
}

/// An amount or blanks before other text, so that it makes a column. Nothing for what is not of a heap.
pub(crate) fn cell(heap: Option<HeapEvent>, period: Option<u64>) -> String {
    let text = |heap| period.map(|period| amount(heap, period)).unwrap_or_default();
    heap.map(|heap| format!("{:>WIDTH$} ", text(heap))).unwrap_or_default()
}

/// What stands above a column of them.
pub(crate) fn heading(event: HeapEvent) -> &'static str {
    if event.weighs_bytes() { "Bytes" } else { "Count" }
}

/// Such as `477 MiB ± 30.6 MiB`, or `477 MiB (exact)`.
pub fn with_margin(estimate: &Estimate) -> String {
    let [total, margin] = [estimate.amount, estimate.margin()].map(|figure| amount(estimate.event, figure));
    if estimate.interval.is_exact() { format!("{total} (exact)") } else { format!("{total} ± {margin}") }
}

/// The comment above a table, which also says what the margin means.
pub(crate) fn total_line(estimate: &Estimate) -> String {
    let total = with_margin(estimate);
    match estimate.interval {
        interval if interval.is_exact() => format!("# Total: {total}"),
        interval => format!("# Total: {total} (95% confidence, sampled every {})", ByteSize(interval.0)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use oxperf_format::heap::SamplingInterval;

    #[test]
    fn a_total_has_its_unit_and_says_how_exact_it_is() {
        let line = |event, interval| {
            let mut estimate = Estimate::new(event, SamplingInterval(interval));
            estimate.add(1 << 20, None);
            total_line(&estimate)
        };
        assert_eq!(line(HeapEvent::PeakBytes, 1), "# Total: 1.00 MiB (exact)");
        assert_eq!(line(HeapEvent::Allocations, 1), "# Total: 1048576 (exact)");
        assert_eq!(
            line(HeapEvent::PeakBytes, 1024),
            "# Total: 1.00 MiB ± 62.8 KiB (95% confidence, sampled every 1.00 KiB)"
        );
    }
}
