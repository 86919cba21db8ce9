//! Where the name of an output leads, without trusting what other users have put in its way.
//!
//! The kernel has such rules too (`fs.protected_symlinks` and its kin), but they can be off, and a rename evades them.
//! Each folder on the way is held open, so nothing that has been checked can be swapped afterwards.

use oxperf_base::text::printable_path;
use oxperf_base::{Error, Result};
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

pub(super) fn cannot_create(path: &Path, error: impl Into<io::Error>) -> Error {
    let error = error.into();
    let cure = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "make room, or name a file on another disk",
        _ => "name a file in a folder that you may write to",
    };
    Error::io(format_args!("cannot create {}", printable_path(path)), error).help(cure)
}

pub(super) fn kind_of(status: &Stat) -> FileType {
    FileType::from_raw_mode(status.st_mode)
}

pub(super) fn is_same_file(one: &Stat, other: &Stat) -> bool {
    (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino)
}

fn open_path(folder: impl AsFd, name: &OsStr, flags: OFlags) -> Result<OwnedFd, Errno> {
    rustix::fs::openat(folder, name, flags | OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
}

/// Root, we, and whoever has made us root with `sudo`.
fn is_trusted(user: u32) -> bool {
    let we = rustix::process::geteuid();
    let is_behind_sudo = || std::env::var("SUDO_UID").is_ok_and(|invoker| invoker.parse() == Ok(user));
    user == 0 || user == we.as_raw() || (we.is_root() && is_behind_sudo())
}

/// A folder that a walk has reached.
struct Folder {
    handle: OwnedFd,
    status: Stat,
    /// For messages.
    path: PathBuf,
}

impl Folder {
    /// The root for an absolute path, and the working folder for any other.
    fn at_start_of(path: &Path) -> Result<Self, Errno> {
        let (name, path) = if path.is_absolute() { ("/", "/") } else { (".", "") };
        let handle = open_path(CWD, name.as_ref(), OFlags::DIRECTORY)?;
        Ok(Self { status: rustix::fs::fstat(&handle)?, handle, path: path.into() })
    }

    fn has_mode(&self, mode: Mode) -> bool {
        Mode::from_raw_mode(self.status.st_mode).contains(mode)
    }

    /// Only its own mode counts, so the answer is the same by whatever path it was reached.
    fn is_shared(&self) -> bool {
        self.has_mode(Mode::WOTH) || self.has_mode(Mode::WGRP | Mode::SVTX)
    }

    /// Whether an entry is that of a stranger, who was free to put it here.
    fn has_planted(&self, entry: &Stat) -> bool {
        // A plain file leads nowhere else, so it counts only where it does for `fs.protected_regular`.
        let is_harmless = kind_of(entry) == FileType::RegularFile && !self.has_mode(Mode::SVTX);
        self.is_shared() && !is_harmless && entry.st_uid != self.status.st_uid && !is_trusted(entry.st_uid)
    }

    /// The links of `/proc` are the kernel's, and lead to open files rather than to names.
    fn is_in_proc(&self) -> bool {
        rustix::fs::fstatfs(&self.handle).is_ok_and(|system| system.f_type == rustix::fs::PROC_SUPER_MAGIC)
    }

    fn look_up(&self, name: &OsStr) -> Result<(OwnedFd, Stat), Errno> {
        let flags = if self.is_in_proc() { OFlags::empty() } else { OFlags::NOFOLLOW };
        let handle = open_path(&self.handle, name, flags)?;
        let status = rustix::fs::fstat(&handle)?;
        Ok((handle, status))
    }

    fn refusal(&self, output: &Path, name: &OsStr, entry: &Stat) -> Error {
        let what = match kind_of(entry) {
            FileType::Symlink => "link",
            FileType::Fifo => "FIFO",
            _ => "file",
        };
        let planted = printable_path(&self.path.join(name));
        Error::new(format!(
            "will not write {}: {planted} is a {what} of another user ({}) in a shared folder",
            printable_path(output),
            entry.st_uid
        ))
        .help("name another file, best in a folder that only you can write to")
    }
}

/// The names in a path, the first on top. A last slash counts as a `.`, since it asks for a folder.
fn steps_of(path: &Path) -> Vec<OsString> {
    let bytes = path.as_os_str().as_bytes();
    let mut steps = Vec::from_iter(bytes.ends_with(b"/").then(|| OsString::from(".")));
    let names = bytes.rsplit(|byte| *byte == b'/').filter(|name| !name.is_empty());
    steps.extend(names.map(|name| OsStr::from_bytes(name).to_owned()));
    steps
}

/// A name in an open folder, at which there is no link.
pub(super) struct Place {
    folder: Folder,
    pub name: OsString,
    /// For messages: what the user wrote, or if that was a link, where it led.
    pub path: PathBuf,
    /// What had the name when it was found.
    pub existing: Option<Stat>,
}

impl Place {
    /// Follows `path`, and refuses if any link on the way was planted.
    pub fn find(path: &Path) -> Result<Self> {
        let failed = |error: Errno| cannot_create(path, error);
        let mut folder = Folder::at_start_of(path).map_err(failed)?;
        let mut steps = steps_of(path);
        let mut links = 0;
        let mut ends_in_link = false;
        let (name, existing) = loop {
            let name = steps.pop().ok_or_else(|| failed(Errno::NOENT))?;
            let (handle, status) = match folder.look_up(&name) {
                Err(Errno::NOENT) if steps.is_empty() => break (name, None),
                found => found.map_err(failed)?,
            };
            match kind_of(&status) {
                FileType::Symlink if folder.has_planted(&status) => return Err(folder.refusal(path, &name, &status)),
                FileType::Symlink if links == MOST_LINKS => return Err(failed(Errno::LOOP)),
                FileType::Symlink => {
                    let target = rustix::fs::readlinkat(&handle, "", Vec::new()).map_err(failed)?;
                    let target = PathBuf::from(OsString::from_vec(target.into_bytes()));
                    if target.is_absolute() {
                        folder = Folder::at_start_of(&target).map_err(failed)?;
                    }
                    links += 1;
                    ends_in_link |= steps.is_empty();
                    steps.extend(steps_of(&target));
                }
                _ if steps.is_empty() => break (name, Some(status)),
                FileType::Directory if name == "." => {}
                FileType::Directory => folder = Folder { handle, status, path: folder.path.join(name) },
                _ => return Err(failed(Errno::NOTDIR)),
            }
        };
        if name == "." || name == ".." {
            return Err(failed(Errno::ISDIR));
        }
        let path = if ends_in_link { folder.path.join(&name) } else { path.to_owned() };
        Ok(Self { folder, name, path, existing })
    }

    pub fn folder(&self) -> BorrowedFd<'_> {
        self.folder.handle.as_fd()
    }

    /// Whether it stands for something that is open already, as `/dev/stdout` does.
    pub fn is_descriptor(&self) -> bool {
        self.folder.is_in_proc()
    }

    /// Fails if what is there is a stranger's, in a shared folder.
    pub fn refuse_planted(&self) -> Result<()> {
        match self.existing.filter(|existing| self.folder.has_planted(existing)) {
            Some(planted) => Err(self.folder.refusal(&self.path, &self.name, &planted)),
            None => Ok(()),
        }
    }

    /// Whether the file has other names, which no stranger can have given it here.
    pub fn has_trusted_hard_links(&self) -> bool {
        !self.folder.is_shared() && self.existing.is_some_and(|existing| existing.st_nlink > 1)
    }

    /// Whether the folder's sticky bit will keep us from replacing what is there.
    pub fn is_stuck(&self) -> bool {
        let user = rustix::process::geteuid().as_raw();
        self.folder.has_mode(Mode::SVTX)
            && self.existing.is_some_and(|existing| ![0, existing.st_uid, self.folder.status.st_uid].contains(&user))
    }

    /// Whether a file has been mounted there, as containers do. No rename can replace it.
    pub fn is_mounted(&self) -> bool {
        rustix::fs::statx(self.folder(), &self.name, AtFlags::SYMLINK_NOFOLLOW, rustix::fs::StatxFlags::empty())
            .is_ok_and(|status| status.stx_attributes.contains(rustix::fs::StatxAttributes::MOUNT_ROOT))
    }

    /// Opens what is there for writing, unless it was planted. Where there was nothing, it creates a file.
    pub fn open_in_place(&self, flags: OFlags) -> Result<File> {
        let failed = |error: Errno| cannot_create(&self.path, error);
        let mut flags = flags | OFlags::WRONLY | OFlags::CLOEXEC | OFlags::NOCTTY;
        flags.set(OFlags::NOFOLLOW, !self.is_descriptor());
        let open = |flags| rustix::fs::openat(self.folder(), &self.name, flags, Mode::from_raw_mode(0o666));
        // Opening a FIFO waits for its reader, so this cannot be left until afterwards.
        self.refuse_planted()?;
        let file = open(if self.existing.is_some() { flags } else { flags | OFlags::CREATE }).map_err(failed)?;
        let opened = rustix::fs::fstat(&file).map_err(failed)?;
        if self.folder.has_planted(&opened) {
            return Err(self.folder.refusal(&self.path, &self.name, &opened));
        }
        // A hard link has the owner of its file, so nothing tells who made it.
        if self.folder.is_shared() && kind_of(&opened) == FileType::RegularFile && opened.st_nlink > 1 {
            let cause = "it is a hard link in a shared folder, which any user may have made";
            return Err(Error::new(format!("will not write {}: {cause}", printable_path(&self.path)))
                .help("name another file, best in a folder that only you can write to"));
        }
        Ok(file.into())
    }
}
