//! A mapped file, kept open in case it is deleted or its container goes.

use oxperf_base::Machine;
use oxperf_format::sideband::{FileIdentity, Mmap};
use oxperf_symbols::Finder;
use oxperf_symbols::elf::Elf;
use oxperf_symbols::mapped::open_regular;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

fn last_change(file: &File) -> Option<SystemTime> {
    file.metadata().ok()?.modified().ok()
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)))
}

pub struct HeldFile {
    pub file: File,
    /// When it had last changed as it was opened.
    changed: Option<SystemTime>,
    /// One that only its process can see.
    pub debug_file: Option<Elf>,
}

/// A container's debug files go with it, and nobody looks for them there later.
fn debug_file_in_container(file: &File, mmap: &Mmap, machine: &Machine) -> Option<Elf> {
    let mounts_of = |process: &str| machine.proc.join(process).join("ns/mnt").read_link().ok();
    if mounts_of(&mmap.pid.to_string())? == mounts_of("self")? {
        return None;
    }
    let root = machine.proc.join(format!("{}/root", mmap.pid));
    let finder = Finder { symfs: Some(root.clone()), ..Finder::default() };
    let elf = Elf::from_file(file, &finder.rooted(as_path(mmap.path))).ok()?;
    // Without a build id it would take a checksum of the whole file, and the rings cannot wait for that.
    elf.build_id()?;
    finder.debug_file(&elf).filter(|found| found.path.starts_with(&root) && found.build_id().is_some())
}

impl HeldFile {
    /// Tries the process's own view, and then ours, where a file at the same path may be quite another.
    pub fn open(mmap: &Mmap, mut paths: Vec<PathBuf>, machine: &Machine) -> Option<Self> {
        let is_mapped_one = |file: &File| match mmap.identity {
            FileIdentity::BuildId(id) => Elf::from_file(file, Path::new("")).is_ok_and(|elf| elf.has_build_id(id)),
            FileIdentity::Inode { inode, .. } => file.metadata().is_ok_and(|status| status.ino() == inode),
            FileIdentity::None => false,
        };
        paths.push(as_path(mmap.path).to_owned());
        let file = paths.iter().filter_map(|path| open_regular(path).ok()).find(is_mapped_one)?;
        Some(Self { changed: last_change(&file), debug_file: debug_file_in_container(&file, mmap, machine), file })
    }

    /// `None` if it is not ELF, or has been written to since it was mapped. `path` is that of the mapping.
    pub fn read_unchanged(&self, path: &[u8]) -> Option<Elf> {
        if last_change(&self.file) != self.changed {
            return None;
        }
        Elf::from_file(&self.file, as_path(path)).ok()
    }
}
