//! The keys under which a recording holds maps and dumps. `docs/file-format.md` gives them.

use super::file::JitFormat;
use oxperf_base::{Nanos, Pid};
use std::collections::BTreeMap;

/// Its value is when the recording ended, in decimal nanoseconds since 1970. A copy of the recording keeps that.
pub const END_KEY: &[u8] = b"end";

/// Its value is two moments, each in ticks of the processor's counter and in nanoseconds of the monotonic clock.
pub const TICKS_KEY: &[u8] = b"ticks";

/// What a recording holds for a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    /// The file's contents.
    Copy(JitFormat),
    /// Why its file was not taken, or nothing if it had none.
    Refusal,
}

/// Tells apart the processes of one recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProcessKey {
    /// Its id.
    pub pid: Pid,
    /// When the one before it with that id ended, on the recording's clock. Zero for the first.
    pub after: Nanos,
}

impl ProcessKey {
    /// Such as `7.map`, or `7@1500.dump` for a later process.
    pub fn encode(self, stored: Stored) -> Vec<u8> {
        let suffix = match stored {
            Stored::Copy(JitFormat::Map) => "map",
            Stored::Copy(JitFormat::Dump) => "dump",
            Stored::Refusal => "refused",
        };
        match self.after {
            Nanos::ZERO => format!("{}.{suffix}", self.pid).into_bytes(),
            Nanos(after) => format!("{}@{after}.{suffix}", self.pid).into_bytes(),
        }
    }

    /// That of the process with this id and start, among the keys of a recording.
    pub fn find(pid: Pid, started: Nanos, stored: &BTreeMap<Vec<u8>, Vec<u8>>) -> Self {
        let prefix = format!("{pid}@");
        let from_prefix = stored.range(prefix.clone().into_bytes()..).map(|(key, _)| key.as_slice());
        let keys = from_prefix.take_while(|key| key.starts_with(prefix.as_bytes()));
        let time_in = |key: &[u8]| {
            let (time, _suffix) = str::from_utf8(key).ok()?.strip_prefix(&prefix)?.split_once('.')?;
            time.parse().ok().map(Nanos)
        };
        Self { pid, after: keys.filter_map(time_in).filter(|after| *after <= started).max().unwrap_or(Nanos::ZERO) }
    }
}
