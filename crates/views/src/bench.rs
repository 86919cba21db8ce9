//! The results of `bench`, laid out as perf's.

use std::io::{self, Write};
use std::time::Duration;

use oxperf_analysis::counts::mean_and_error;

/// The mean of some figures, and its standard error as a percentage of it.
pub fn mean_and_spread(figures: &[f64]) -> (f64, f64) {
    let (mean, error) = mean_and_error(figures.iter().copied());
    (mean, if mean > 0.0 { 100.0 * error / mean } else { 0.0 })
}

/// Cut off after the milliseconds.
pub fn seconds(time: Duration) -> String {
    format!("{}.{:03}", time.as_secs(), time.subsec_millis())
}

/// The time that a benchmark took.
pub fn print_total(time: Duration, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, " {:>14}: {} [sec]", "Total time", seconds(time))
}

/// The total, and what that is for each of some operations.
pub fn print_operations(count: u64, time: Duration, out: &mut dyn Write) -> io::Result<()> {
    let (count, seconds) = (count as f64, time.as_secs_f64().max(1e-9));
    print_total(time, out)?;
    writeln!(out, "\n {:14.6} usecs/op\n {:14} ops/sec", 1e6 * seconds / count, (count / seconds) as u64)
}

/// What threads have taken to move some bytes each.
pub struct Throughput<'a> {
    /// How many each thread moved.
    pub bytes: f64,
    /// Each thread's nanoseconds, or cycles.
    pub costs: &'a [u64],
    /// Whether the costs are cycles.
    pub is_in_cycles: bool,
}

impl Throughput<'_> {
    /// Bytes a second, or cycles a byte, for one thread; and its spread.
    pub fn figure(&self) -> (f64, f64) {
        let (cost, spread) = mean_and_spread(&self.costs.iter().map(|cost| *cost as f64).collect::<Vec<_>>());
        (if self.is_in_cycles { cost / self.bytes } else { self.bytes * 1e9 / cost.max(1.0) }, spread)
    }

    /// That figure, in the largest unit that fits.
    pub fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        let (figure, spread) = self.figure();
        let units = [(1u64 << 30, "GB/sec"), (1 << 20, "MB/sec"), (1 << 10, "KB/sec")];
        let (size, unit) = match units.into_iter().find(|(size, _)| figure >= *size as f64) {
            _ if self.is_in_cycles => (1, "cycles/byte"),
            found => found.unwrap_or((1, "bytes/sec")),
        };
        write!(out, " {:14.6} {unit}", figure / size as f64)?;
        if self.costs.len() > 1 {
            write!(out, "/thread\t( +- {spread:6.2}% )")?;
        }
        writeln!(out)
    }
}

/// `buckets` is 0 for the kernel's one table.
pub fn print_futex_table(buckets: u32, was_chosen: bool, out: &mut dyn Write) -> io::Result<()> {
    match buckets {
        0 => writeln!(out, "Futex hashing: global hash"),
        _ if was_chosen => writeln!(out, "Futex hashing: {buckets} hash buckets"),
        _ => writeln!(out, "Futex hashing: auto resized to {buckets} buckets"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_follow_from_the_times() {
        let mut out = Vec::new();
        print_operations(1000, Duration::from_micros(85_810), &mut out).unwrap();
        Throughput { bytes: 3.0 * f64::from(1 << 20), costs: &[1_000_000_000, 3_000_000_000], is_in_cycles: false }
            .print(&mut out)
            .unwrap();
        Throughput { bytes: 1000.0, costs: &[250], is_in_cycles: true }.print(&mut out).unwrap();
        assert_eq!(
            String::from_utf8(out).unwrap(),
            "     Total time: 0.085 [sec]\n\n      85.810000 usecs/op\n          11653 ops/sec\n       \
             1.500000 MB/sec/thread\t( +-  50.00% )\n       0.250000 cycles/byte\n"
        );
    }
}
