//! Reads what a JIT compiler has written about its code: a jitdump file, or else a map.

mod history;
mod loaded;

#[cfg(test)]
mod tests;

pub(crate) use history::JitHistory;
pub(super) use loaded::LoadedCode;

use super::sources::NameSources;
use history::surviving_process;
use oxperf_base::text::{printable, printable_bytes};
use oxperf_base::{Nanos, Pid};
use oxperf_symbols::Missing;
use oxperf_symbols::jit::{Author, JitCode, JitFile, JitFormat, LiveProcess, ProcessKey, Refusal, Stored};
use std::path::{Path, PathBuf};

const LARGEST_FILE: u64 = 4 << 30;
/// Of the reason that a recording gives for lacking a file.
const LONGEST_REFUSAL: usize = 1024;
/// A compiler loads its first function within this long of starting its file, if both times are on one clock.
const LONGEST_START: Nanos = Nanos::from_millis(10_000);

pub(super) fn load(pid: Pid, history: &JitHistory, map: &Path, sources: &NameSources) -> Result<LoadedCode, Missing> {
    let key = ProcessKey::find(pid, history.started(), &sources.jit_files);
    let stored = |what| sources.jit_files.get(&key.encode(what));
    // The recording's own copy comes first, since the file may belong to a later process by now.
    for format in [JitFormat::Dump, JitFormat::Map] {
        if let Some(bytes) = stored(Stored::Copy(format)) {
            log::debug!("process {pid}: JIT names from the copy in the recording");
            let mut code = parse(bytes, format);
            if let Some(map) =
                stored(Stored::Copy(JitFormat::Map)).filter(|_| format == JitFormat::Dump && code.is_damaged)
            {
                code.complete_from(parse(map, JitFormat::Map));
            }
            return Ok(with_clock(pid, code, history, sources));
        }
    }
    let refused_by_recorder = stored(Stored::Refusal).filter(|reason| !reason.is_empty());
    let search = Search {
        history,
        sources,
        process: surviving_process(pid, sources).filter(|_| sources.finder.symfs.is_none()),
        was_refused: refused_by_recorder.is_some(),
    };
    match (search.run(map), refused_by_recorder) {
        (Ok(code), _) => Ok(with_clock(pid, code, history, sources)),
        (Err(_), Some(reason)) => {
            Err(Missing::Unreadable(printable_bytes(&reason[..reason.len().min(LONGEST_REFUSAL)])))
        }
        (Err(missing), None) => Err(missing),
    }
}

/// Looks on this machine for a file that the recording does not hold.
struct Search<'a> {
    history: &'a JitHistory,
    sources: &'a NameSources,
    process: Option<LiveProcess>,
    /// Whether the recorder has refused what was there in its time.
    was_refused: bool,
}

impl Search<'_> {
    fn run(&self, map: &Path) -> Result<JitCode, Missing> {
        let mut missing = Missing::Absent;
        for (path, format) in self.places(map) {
            match self.read(&path, format) {
                Ok(Some(mut code)) => {
                    if format == JitFormat::Dump
                        && code.is_damaged
                        && let Some(map) = self.read_map(map)
                    {
                        code.complete_from(map);
                    }
                    log::debug!("{}: JIT names from the file", path.display());
                    return Ok(code);
                }
                Ok(None) => log::debug!("{}: no JIT names: not found", path.display()),
                Err(refusal) => {
                    log::debug!("{}: no JIT names: {refusal}", path.display());
                    // Warnings start with the path of the map.
                    let name = if format == JitFormat::Dump { format!("{}: ", path.display()) } else { String::new() };
                    if missing == Missing::Absent {
                        missing = Missing::Unreadable(printable(&format!("{name}{refusal}")).into_owned());
                    }
                }
            }
        }
        Err(missing)
    }

    fn read_map(&self, map: &Path) -> Option<JitCode> {
        let mut maps = self.places(map).into_iter().filter(|(_, format)| *format == JitFormat::Map);
        maps.find_map(|(path, format)| self.read(&path, format).ok()?)
    }

    /// For each format, the process's own view and then ours.
    fn places(&self, map: &Path) -> Vec<(PathBuf, JitFormat)> {
        let mut places = Vec::new();
        if let Some(dump) = self.history.dump.get() {
            places.extend(self.process.as_ref().map(|process| (process.path_of(&dump.path), JitFormat::Dump)));
            places.push((self.sources.finder.rooted(&dump.path), JitFormat::Dump));
        }
        places.extend(self.process.as_ref().map(|process| (process.folder().join(&process.map_name), JitFormat::Map)));
        places.push((self.sources.finder.rooted(map), JitFormat::Map));
        places
    }

    fn read(&self, path: &Path, format: JitFormat) -> Result<Option<JitCode>, Refusal> {
        let Some(file) = JitFile::open(path, format)? else { return Ok(None) };
        // The files under `--symfs` are copies, whose owners and times say nothing.
        let is_trusted = self.sources.finder.symfs.is_some();
        let verdict = if is_trusted { Ok(()) } else { file.judge(&self.author()) };
        let doubt = match verdict {
            // That is the file which the recorder has refused, and it knew more.
            Ok(()) | Err(Refusal::UnknownUser(_)) if self.was_refused && self.process.is_none() && !is_trusted => {
                return Ok(None);
            }
            Ok(()) => None,
            Err(doubt @ (Refusal::Later(_) | Refusal::UnknownUser(_))) => Some(doubt),
            Err(refusal) => return Err(refusal),
        };
        let too_large = || Refusal::TooLarge(LARGEST_FILE);
        let code = parse(&file.read_within(LARGEST_FILE)?.ok_or_else(too_large)?, format);
        match doubt {
            Some(later @ Refusal::Later(_)) if !self.history.had_some_of(&code) => Err(later),
            Some(unknown @ Refusal::UnknownUser(_)) if !self.history.has_some_of(&code) => Err(unknown),
            _ => Ok(Some(code)),
        }
    }

    fn author(&self) -> Author {
        match &self.process {
            Some(process) => Author::seen(process),
            None => self.history.author(self.sources),
        }
    }
}

fn parse(bytes: &[u8], format: JitFormat) -> JitCode {
    match format {
        JitFormat::Dump => JitCode::from_dump(bytes),
        JitFormat::Map => JitCode::from_map(&String::from_utf8_lossy(bytes)),
    }
}

fn with_clock(pid: Pid, mut code: JitCode, history: &JitHistory, sources: &NameSources) -> LoadedCode {
    code.convert_ticks(sources.tick_clock.get().map(|clock| |ticks| clock.time_at(ticks)));
    // The file is mapped as it is started, which ties the compiler's clock to the recording's.
    let mapped_at = history.dump.get().map_or(Nanos::ZERO, |dump| dump.mapped_at);
    let is_on_our_clock = sources.has_monotonic_clock || mapped_at == Nanos::ZERO;
    let started = if is_on_our_clock { None } else { start_on_compilers_clock(&code) };
    let clock_offset = started.map_or(0, |started| started.0.wrapping_sub(mapped_at.0));
    log::debug!("process {pid}: its compiler's clock is {} ns ahead of the recording's", clock_offset.cast_signed());
    LoadedCode { code, clock_offset, next_read: None }
}

/// V8 puts the time of day into the header, but the monotonic clock into its records. A map has no times.
fn start_on_compilers_clock(code: &JitCode) -> Option<Nanos> {
    let start = code.start_time?;
    let first_load = code.functions.first()?.time;
    Some(if start <= first_load && first_load - start < LONGEST_START { start } else { first_load })
}
