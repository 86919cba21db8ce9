//! Counts a group of events around a closure: `cargo run -p oxperf --example count`

fn main() -> oxperf::Result<()> {
    let mut counters = oxperf::Counters::for_this_thread("{task-clock,page-faults}")?;
    let (_, counts) = counters.measure(|| std::hint::black_box((0..10_000_000).collect::<Vec<u64>>()))?;
    for count in &counts {
        println!("{:>12} {}", count.value(), count.event());
    }
    Ok(())
}
