//! What a recording says of a process that compiles code, and what follows for the files that may be its own.

use crate::code::clock::clock_error;
use crate::code::sources::NameSources;
use oxperf_base::{Address, Nanos, Pid};
use oxperf_symbols::jit::{AnonymousCode, Author, JitCode, LiveProcess, boot_time};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, SystemTime};

/// Where the boot is not known, a process is taken to be no older than this at the recording's end.
const LONGEST_LIFE: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// A process's jitdump file, which it maps only to make it known.
pub(super) struct Jitdump {
    pub path: PathBuf,
    pub mapped_at: Nanos,
}

/// The timeline fills it in before any sample needs it.
#[derive(Default)]
pub(crate) struct JitHistory {
    pub(super) dump: OnceLock<Jitdump>,
    started: OnceLock<Nanos>,
    code: Mutex<AnonymousCode>,
    /// What it had of that before the recording started.
    older_code: Mutex<AnonymousCode>,
}

impl JitHistory {
    /// `time` is that of its fork or exec, or zero if it is older than the recording.
    pub fn note_start(&self, time: Nanos) {
        _ = self.started.set(time);
    }

    pub fn has_dump(&self) -> bool {
        self.dump.get().is_some()
    }

    pub fn note_dump(&self, path: &[u8], mapped_at: Nanos) {
        _ = self.dump.set(Jitdump { path: PathBuf::from(OsStr::from_bytes(path)), mapped_at });
    }

    pub fn note_code(&self, addresses: Range<Address>, mapped_at: Nanos) {
        if mapped_at == Nanos::ZERO {
            self.older_code.lock().unwrap_or_else(PoisonError::into_inner).add(addresses.clone());
        }
        self.code.lock().unwrap_or_else(PoisonError::into_inner).add(addresses);
    }

    pub fn started(&self) -> Nanos {
        self.started.get().copied().unwrap_or(Nanos::ZERO)
    }

    /// A process that was attached to may outlive the recording, and write its map as it exits. Addresses are random,
    /// so a map that names the code that it had is its own.
    pub(super) fn had_some_of(&self, code: &JitCode) -> bool {
        self.older_code.lock().unwrap_or_else(PoisonError::into_inner).is_named_by(code)
    }

    /// Whether a file names code that the process has mapped at any time so far.
    pub(super) fn has_some_of(&self, code: &JitCode) -> bool {
        self.code.lock().unwrap_or_else(PoisonError::into_inner).is_named_by(code)
    }

    /// What is known of the process once it is gone.
    pub(super) fn author(&self, sources: &NameSources) -> Author {
        let end = sources.recorded_by.unwrap_or_else(SystemTime::now);
        let since_boot = Duration::from(self.started());
        let least_since_boot = since_boot.saturating_sub(clock_error(since_boot));
        let in_this_boot = Some(boot_time() + least_since_boot).filter(|start| sources.is_this_host && *start <= end);
        Author::unseen(in_this_boot.unwrap_or(end - LONGEST_LIFE), Some(end))
    }
}

/// The recorded process, if it is still there. One that started after the recording only has its id.
pub(super) fn surviving_process(pid: Pid, sources: &NameSources) -> Option<LiveProcess> {
    let process = LiveProcess::observe(Path::new("/proc"), pid).filter(|_| sources.is_this_host)?;
    sources.recorded_by.is_none_or(|end| process.started() <= end).then_some(process)
}
