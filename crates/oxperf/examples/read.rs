//! Prints the stack of each sample in `perf.data`: `cargo run -p oxperf --example read`

fn main() -> oxperf::Result<()> {
    let mut recording = oxperf::Recording::open("perf.data")?;
    for sample in &mut recording {
        let sample = sample?;
        println!("{} at {:?}", sample.thread_name(), sample.time());
        for frame in sample.stack() {
            println!("    {} {:?}", frame.function().unwrap_or("[unknown]"), frame.source());
        }
    }
    for warning in recording.warnings() {
        eprintln!("warning: {warning}");
    }
    Ok(())
}
