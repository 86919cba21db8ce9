//! Prints the stack of each sample in `perf.data`: `cargo run -p oxperf --example read`

fn main() -> oxperf::Result<()> {
    let mut recording = oxperf::Recording::open("perf.data")?;
    for sample in &mut recording {
        let sample = sample?;
        println!("{} at {:?}", sample.thread_name(), sample.time());
        sample
            .stack()
            .iter()
            .for_each(|frame| println!("    {} {:?}", frame.function().unwrap_or("[unknown]"), frame.source()));
    }
    recording.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    Ok(())
}
