//! A process that may be compiling code: what is known of it, and the files that may be its own.

use oxperf_base::{Machine, Nanos, Pid};
use oxperf_format::sideband::{FileIdentity, Mmap};
use oxperf_symbols::jit::{AnonymousCode, Author, JitFile, JitFormat, LiveProcess, Refusal, map_name};
use oxperf_symbols::mapped::open_regular;
use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// For all files together. Those that do not fit are read from where they are.
pub const MOST_BYTES: u64 = 512 << 20;

pub struct JitProcess {
    pid: Pid,
    /// When it started, unless it was gone before we saw it.
    since_boot: Option<Duration>,
    pub author: Author,
    /// Whether it was there at the last look, and could become another user.
    needs_watching: bool,
    pub code: AnonymousCode,
    /// The end of its main thread, on the recording's clock.
    pub exited_at: Option<Nanos>,
    /// Its `/tmp`, which this keeps alive. Java writes its map there only as it exits.
    folder: Option<File>,
    map_name: String,
    /// Held in case they are deleted.
    map: Option<JitFile>,
    dump: Option<(PathBuf, JitFile)>,
}

/// The last dot makes anything but a folder fail to open.
fn open_folder(path: &Path) -> Option<File> {
    File::open(path.join(".")).ok()
}

/// Where it is not known whose the process was, a map from its time is its own if it names its code.
fn judge_map(map: &JitFile, author: &Author, code: &AnonymousCode) -> Result<(), Refusal> {
    match map.judge(author) {
        Err(unknown @ Refusal::UnknownUser(_)) => match map.read_within(MOST_BYTES)? {
            Some(text) if !code.is_named_by_map(&String::from_utf8_lossy(&text)) => Err(unknown),
            // One that is too large to be stored is left for readers to judge.
            _ => Ok(()),
        },
        verdict => verdict,
    }
}

impl JitProcess {
    /// One that is gone already is taken to be no older than `recording_start`.
    pub fn new(pid: Pid, machine: &Machine, recording_start: SystemTime) -> Self {
        let live = LiveProcess::observe(&machine.proc, pid);
        let own_view = live.as_ref().and_then(|live| Some((Some(open_folder(&live.folder())?), live.map_name.clone())));
        let (folder, map_name) = own_view.unwrap_or_else(|| (open_folder(Path::new("/tmp")), map_name(pid)));
        Self {
            pid,
            since_boot: live.as_ref().map(|live| live.since_boot),
            author: live.as_ref().map_or(Author::unseen(recording_start, None), Author::seen),
            needs_watching: live.is_some_and(|live| live.can_change_user),
            code: AnonymousCode::default(),
            exited_at: None,
            folder,
            map_name,
            map: None,
            dump: None,
        }
    }

    /// Says whether it is still there, and notes any user that it has become.
    pub fn look_again(&mut self, machine: &Machine) -> bool {
        let live = LiveProcess::observe(&machine.proc, self.pid);
        self.needs_watching = false;
        let Some(live) = live.filter(|live| Some(live.since_boot) == self.since_boot) else { return false };
        self.needs_watching = live.can_change_user;
        self.author.note_look(&live);
        true
    }

    pub fn needs_watching(&self) -> bool {
        self.needs_watching
    }

    /// One that was never seen started out as its parent's users, though it need not have stayed so.
    pub fn inherit_users(&mut self, parent: impl FnOnce() -> Option<LiveProcess>) {
        if self.author.users.is_empty() {
            self.author.users = parent().map(|parent| parent.users).unwrap_or_default();
        }
    }

    /// The process ends with its last thread, which need not be the main one.
    pub fn note_exit(&mut self, is_main_thread: bool, time: Nanos) {
        if is_main_thread {
            self.exited_at = Some(time);
        }
        if self.exited_at.is_some() {
            self.author.ended = Some(SystemTime::now());
        }
    }

    fn open_map(&self) -> Result<Option<JitFile>, Refusal> {
        let Some(folder) = &self.folder else { return Ok(None) };
        JitFile::open(Path::new(&format!("/proc/self/fd/{}/{}", folder.as_raw_fd(), self.map_name)), JitFormat::Map)
    }

    pub fn has_map(&self) -> bool {
        matches!(self.open_map(), Ok(Some(_)))
    }

    pub fn hold_map(&mut self, machine: &Machine) {
        if self.map.is_none()
            && let Ok(Some(map)) = self.open_map()
        {
            self.look_again(machine);
            self.map = Some(map);
        }
    }

    /// `live_paths` are the ways to the mapped file through its process, the one by its address first.
    pub fn hold_dump(&mut self, mmap: &Mmap, live_paths: &[PathBuf], machine: &Machine) {
        let path = Path::new(OsStr::from_bytes(mmap.path));
        let is_mapped_one = |file: &JitFile| match mmap.identity {
            FileIdentity::Inode { inode, .. } => file.inode() == Some(inode),
            _ => true,
        };
        let by_address = live_paths.first().and_then(|path| open_regular(path).ok()).map(JitFile::mapped_dump);
        let names = live_paths.iter().skip(1).map(PathBuf::as_path).chain([path]);
        let mut by_name = names.filter_map(|name| JitFile::open(name, JitFormat::Dump).ok()?);
        if let Some(dump) = by_address.or_else(|| by_name.find(is_mapped_one)) {
            self.look_again(machine);
            self.dump = Some((path.to_owned(), dump));
        }
    }

    /// Its dump and its map, if it has them. If it has only files that cannot be its own, gives what is wrong with the
    /// first.
    pub fn into_files(mut self, machine: &Machine) -> Result<Vec<JitFile>, String> {
        if self.look_again(machine) {
            self.author.ended = None;
        }
        let latest_map = self.open_map();
        let mut files = Vec::new();
        let mut refusals = Vec::new();
        if let Some((path, dump)) = self.dump {
            match dump.judge(&self.author) {
                // The process has mapped this very file.
                Ok(()) | Err(Refusal::UnknownUser(_)) => files.push(dump),
                Err(refusal) => refusals.push(format!("{}: {refusal}", path.display())),
            }
        }
        for map in latest_map.transpose().into_iter().chain(self.map.map(Ok)) {
            match map.and_then(|map| judge_map(&map, &self.author, &self.code).map(|()| map)) {
                Ok(map) => {
                    files.push(map);
                    break;
                }
                Err(refusal) => refusals.push(refusal.to_string()),
            }
        }
        refusals.into_iter().next().filter(|_| files.is_empty()).map_or(Ok(files), Err)
    }
}
