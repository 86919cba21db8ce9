//! Count and sample Linux perf events, and read `perf.data` recordings.
//!
//! Events are written as for `perf -e`. `oxperf list` shows those of a machine.
//!
//! # Counting
//!
//! Events in braces are a group: they count over exactly the same time.
//!
//! ```
//! let mut counters = oxperf::Counters::for_this_thread("{task-clock,page-faults}")?;
//! let (_, counts) = counters.measure(|| std::hint::black_box(vec![1u8; 64 << 20]))?;
//! assert_eq!(counts[1].event(), "page-faults");
//! assert!(counts[1].value() >= 32);
//! # Ok::<(), oxperf::Error>(())
//! ```
//!
//! # Sampling, and reading the samples
//!
//! ```
//! let mut child = std::process::Command::new("sh").args(["-c", "while :; do :; done"]).spawn()?;
//! let path = std::env::temp_dir().join(format!("oxperf-example-{}.data", child.id()));
//!
//! let recorder = oxperf::Sampling::new("cpu-clock").frequency(999).start(child.id(), &path)?;
//! std::thread::sleep(std::time::Duration::from_millis(300));
//! let samples = recorder.finish()?;
//! child.kill()?;
//!
//! let mut seen = 0;
//! for sample in oxperf::Recording::open(&path)? {
//!     let sample = sample?;
//!     let functions: Vec<_> = sample.stack().iter().map(|frame| frame.function().unwrap_or("?")).collect();
//!     println!("{} {}", sample.thread_name(), functions.join(" < "));
//!     seen += 1;
//! }
//! assert_eq!(seen, samples);
//! # std::fs::remove_file(path)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The library installs no signal handler and changes no limit of the process.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod count;
mod read;
mod sample;

pub use count::{Count, Counters};
pub use read::{Frame, Recording, Sample};
pub use sample::{Recorder, RecordingSummary, Sampling};

/// What went wrong. Its text gives the cause and, on a further line, the cure.
#[derive(Debug)]
pub struct Error(oxperf_base::Error);

impl Error {
    /// The error number, if a system call failed.
    pub fn raw_os_error(&self) -> Option<i32> {
        self.0.errno()
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {}

/// The result of all that can fail here.
pub type Result<T> = std::result::Result<T, Error>;
