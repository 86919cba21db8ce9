//! Where a recording is written to.

mod file;
mod writer;

pub use file::OutputFile;
pub use writer::{CompressedSizes, RecordingWriter, Written};
