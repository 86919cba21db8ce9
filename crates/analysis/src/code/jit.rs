//! Reads what a JIT compiler has written about its code: a jitdump file, or else a map.

use super::contents::Contents;
use super::sources::NameSources;
use oxperf_base::{Nanos, Pid};
use oxperf_symbols::Missing;
use oxperf_symbols::jit::JitCode;
use oxperf_symbols::mapped::open_regular;
use std::io::Read;
use std::path::{Path, PathBuf};

const LARGEST_FILE: u64 = 4 << 30;
/// A compiler loads its first function within this long of starting its file, if both times are on one clock.
const LONGEST_START: Nanos = Nanos::from_millis(10_000);

/// A process's jitdump file, which it maps only to make it known.
pub(super) struct Jitdump {
    pub path: PathBuf,
    pub mapped_at: Nanos,
}

pub(super) fn load(pid: Pid, dump: Option<&Jitdump>, map: &Path, sources: &NameSources) -> Result<Contents, Missing> {
    if let Some(dump) = dump
        && let Some(bytes) = read(&format!("{pid}.dump"), &dump.path, sources)
    {
        let code = JitCode::from_dump(&bytes);
        let is_on_our_clock = sources.has_monotonic_clock || dump.mapped_at == Nanos::ZERO;
        // The file is mapped as it is started, which ties the compiler's clock to the recording's.
        let started = if is_on_our_clock { None } else { start_on_compilers_clock(&code) };
        let clock_offset = started.map_or(0, |started| started.0.wrapping_sub(dump.mapped_at.0));
        log::debug!(
            "process {pid}: its compiler's clock is {} ns ahead of the recording's",
            clock_offset.cast_signed()
        );
        return Ok(Contents::Jit { code, clock_offset });
    }
    let bytes = read(&format!("{pid}.map"), map, sources).ok_or(Missing::Absent)?;
    Ok(Contents::Jit { code: JitCode::from_map(&String::from_utf8_lossy(&bytes)), clock_offset: 0 })
}

/// V8 puts the time of day into the header, but the monotonic clock into its records.
fn start_on_compilers_clock(code: &JitCode) -> Option<Nanos> {
    let first_load = code.functions.first()?.time;
    let header = code.start_time.filter(|start| *start <= first_load && first_load - *start < LONGEST_START);
    Some(header.unwrap_or(first_load))
}

/// The recording's own copy comes first, since the file may belong to a later process by now.
fn read(key: &str, path: &Path, sources: &NameSources) -> Option<Vec<u8>> {
    if let Some(bytes) = sources.jit_files.get(key.as_bytes()) {
        log::debug!("{}: JIT names from the copy in the recording", path.display());
        return Some(bytes.clone());
    }
    let path = sources.finder.rooted(path);
    let mut bytes = Vec::new();
    match open_regular(&path).and_then(|file| file.take(LARGEST_FILE).read_to_end(&mut bytes)) {
        Ok(_) => {
            log::debug!("{}: JIT names from the file", path.display());
            Some(bytes)
        }
        Err(error) => {
            log::debug!("{}: no JIT names: {error}", path.display());
            None
        }
    }
}
