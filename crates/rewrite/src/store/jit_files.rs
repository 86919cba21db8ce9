//! Takes the files in which JIT compilers name their code into the recording, through each process's own view.

use oxperf_analysis::timeline::{is_anonymous, is_jitdump};
use oxperf_format::extension::Pairs;
use oxperf_format::features::{Features, feature};
use oxperf_format::sideband::Mmap;
use oxperf_symbols::mapped::open_regular;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MOST_PROCESSES: usize = 1024;
/// For all files together. Those that do not fit are read from where they are.
const MOST_BYTES: u64 = 512 << 20;

struct Runtime {
    /// Its `/tmp`, which this keeps alive, and its map's name there. Java writes the map only as it exits.
    folder: Option<File>,
    map_name: String,
    /// In case they are deleted.
    map: Option<File>,
    dump: Option<File>,
}

impl Runtime {
    fn new(pid: u32) -> Self {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        let own_pid =
            status.lines().find_map(|line| line.strip_prefix("NSpid:")?.split_whitespace().last()?.parse().ok());
        // The last dot makes anything but a folder fail to open.
        let folder = File::open(format!("/proc/{pid}/root/tmp/.")).or_else(|_| File::open("/tmp/.")).ok();
        Self { folder, map_name: format!("perf-{}.map", own_pid.unwrap_or(pid)), map: None, dump: None }
    }

    /// A link is not followed: it would put a file that its maker could not read into our recording.
    fn open_map(&self) -> Option<File> {
        let path = PathBuf::from(format!("/proc/self/fd/{}/{}", self.folder.as_ref()?.as_raw_fd(), self.map_name));
        (!path.is_symlink()).then(|| open_regular(&path).ok())?
    }
}

#[derive(Default)]
pub struct JitFiles(BTreeMap<u32, Runtime>);

impl JitFiles {
    pub fn add(&mut self, mmap: &Mmap) {
        if !(is_anonymous(mmap.path) || is_jitdump(mmap.path))
            || (self.0.len() >= MOST_PROCESSES && !self.0.contains_key(&mmap.pid.0))
        {
            return;
        }
        let runtime = self.0.entry(mmap.pid.0).or_insert_with(|| Runtime::new(mmap.pid.0));
        if is_jitdump(mmap.path) {
            let paths = mmap.live_paths().into_iter().chain([Path::new(OsStr::from_bytes(mmap.path)).to_owned()]);
            runtime.dump = paths.into_iter().find_map(|path| open_regular(&path).ok());
        } else if runtime.map.is_none() {
            runtime.map = runtime.open_map();
        }
    }

    pub fn store(self, features: &mut Features) -> std::io::Result<()> {
        let (mut files, mut room) = (Pairs::new(), MOST_BYTES);
        for (pid, runtime) in self.0 {
            let map = runtime.open_map().or(runtime.map);
            let (suffix, file) = if runtime.dump.is_some() { ("dump", runtime.dump) } else { ("map", map) };
            let mut contents = Vec::new();
            if let Some(file) = file.filter(|file| file.metadata().is_ok_and(|status| status.len() <= room))
                && file.take(room).read_to_end(&mut contents).is_ok()
            {
                room -= contents.len() as u64;
                files.push((format!("{pid}.{suffix}").into_bytes(), contents));
            }
        }
        features.set_pairs(feature::JIT_FILES, &files)
    }
}
