//! Samples a running process for two seconds into `perf.data`: `cargo run -p oxperf --example sample -- PID`

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pid = std::env::args().nth(1).ok_or("name a process id")?.parse()?;
    let recorder = oxperf::Sampling::new("cpu-clock").start(pid, "perf.data")?;
    std::thread::sleep(std::time::Duration::from_secs(2));
    println!("{} samples", recorder.finish()?);
    Ok(())
}
