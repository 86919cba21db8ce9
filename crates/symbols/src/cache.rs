//! Copies of profiled files by their identity, so that a recording keeps its names after a rebuild.
//!
//! The layout is perf's: `DIR/<path>/<id>/elf`, and a link `DIR/.build-id/<id's first byte>/<the rest>` to that folder.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

pub const DEFAULT_LIMIT: u64 = 2 << 30;

/// What a copy is of. One identity can have a copy of each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// A program, a library or a kernel image.
    Binary,
    /// A separate debug file.
    Debug,
    /// The code that the kernel maps into every process.
    Vdso,
    /// A kernel's list of symbols, which only perf stores.
    Kallsyms,
}

impl FileKind {
    /// The name of the copy within its folder.
    pub(crate) fn file_name(self) -> &'static str {
        match self {
            Self::Binary => "elf",
            Self::Debug => "debug",
            Self::Vdso => "vdso",
            Self::Kallsyms => "kallsyms",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Cache {
    pub directory: PathBuf,
    /// The most bytes to keep.
    pub limit: u64,
}

#[derive(Clone, Debug)]
pub struct CacheEntry {
    /// In hexadecimal.
    pub id: String,
    /// Where the file was copied from.
    pub original: PathBuf,
    pub size: u64,
    pub last_used: SystemTime,
    link: PathBuf,
    folder: PathBuf,
}

impl Cache {
    /// `$XDG_CACHE_HOME/oxperf`, or `~/.cache/oxperf`.
    pub fn default_directory() -> Option<PathBuf> {
        let from = |variable| std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        Some(from("XDG_CACHE_HOME").or_else(|| Some(from("HOME")?.join(".cache")))?.join("oxperf"))
    }

    pub(crate) fn link(directory: &Path, id: &[u8]) -> PathBuf {
        let (first, rest) = id.split_at(id.len().min(1));
        directory.join(".build-id").join(hex::encode(first)).join(hex::encode(&rest[..rest.len().min(19)]))
    }

    /// The path of a copy, if there is one. Counts as using it.
    pub fn find(&self, id: &[u8], kind: FileKind) -> Option<PathBuf> {
        let folder = Self::link(&self.directory, id);
        let path = Some(folder.join(kind.file_name())).filter(|path| path.is_file())?;
        _ = File::open(folder).and_then(|folder| folder.set_modified(SystemTime::now()));
        Some(path)
    }

    /// Stores a copy under `name`. Call [`Self::prune`] when all are added.
    pub fn add(&self, id: &[u8], original: &Path, kind: FileKind, contents: &mut dyn io::Read) -> io::Result<PathBuf> {
        let folder = self.make_folder(id, original)?;
        // Others may be reading the cache, so a copy gets its name only when it is whole.
        let (partial, whole) = (
            folder.join(format!("{}.{}.partial", kind.file_name(), std::process::id())),
            folder.join(kind.file_name()),
        );
        let mut copy = File::options().write(true).create(true).truncate(true).mode(0o600).open(&partial)?;
        let copied =
            io::copy(contents, &mut copy).and_then(|_| copy.flush()).and_then(|()| fs::rename(&partial, &whole));
        copied.inspect_err(|_| _ = fs::remove_file(&partial)).map(|()| whole)
    }

    /// Stores a hard link in the place of a copy, if `file` is still at its path. That survives a rebuild, which makes a
    /// new file, but not a write to the old one.
    pub fn add_link(&self, id: &[u8], original: &Path, kind: FileKind, file: &File) -> io::Result<()> {
        let identity = |status: fs::Metadata| (status.dev(), status.ino());
        if identity(original.symlink_metadata()?) != identity(file.metadata()?) {
            return Err(io::ErrorKind::NotFound.into());
        }
        fs::hard_link(original, self.make_folder(id, original)?.join(kind.file_name()))
    }

    fn make_folder(&self, id: &[u8], original: &Path) -> io::Result<PathBuf> {
        let link = Self::link(&self.directory, id);
        let create = |folder: &Path| DirBuilder::new().recursive(true).mode(0o700).create(folder);
        if !link.is_dir() {
            // The path comes from a recording, and must not lead out of the cache.
            let mut relative: PathBuf =
                original.components().filter(|part| matches!(part, Component::Normal(_))).collect();
            relative.push(hex::encode(id));
            create(&self.directory.join(&relative))?;
            link.parent().map_or(Ok(()), create)?;
            _ = fs::remove_file(&link);
            symlink(Path::new("../..").join(relative), &link)
                .or_else(|error| if link.is_dir() { Ok(()) } else { Err(error) })?;
        }
        Ok(link)
    }

    /// The most recently used first.
    pub fn entries(&self) -> Vec<CacheEntry> {
        let children = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let entry = |link: PathBuf| {
            let relative = fs::read_link(&link).ok()?.strip_prefix("../..").ok()?.to_owned();
            relative.components().all(|part| matches!(part, Component::Normal(_))).then_some(())?;
            let folder = self.directory.join(&relative);
            let original = relative.parent()?;
            let is_pseudo_file = original.to_string_lossy().starts_with('[');
            Some(CacheEntry {
                id: relative.file_name()?.to_string_lossy().into_owned(),
                original: Path::new(if is_pseudo_file { "" } else { "/" }).join(original),
                size: children(folder.clone()).filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum(),
                last_used: folder.metadata().ok()?.modified().ok()?,
                link,
                folder,
            })
        };
        let mut entries: Vec<_> =
            children(self.directory.join(".build-id")).flat_map(children).filter_map(entry).collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.last_used));
        entries
    }

    pub fn remove(&self, entry: &CacheEntry) -> io::Result<()> {
        fs::remove_file(&entry.link)?;
        fs::remove_dir_all(&entry.folder)?;
        // Removing a folder fails unless it is empty.
        _ = entry
            .folder
            .ancestors()
            .skip(1)
            .take_while(|folder| *folder != self.directory)
            .try_for_each(fs::remove_dir);
        Ok(())
    }

    /// Removes the least recently used entries until the rest fit the limit, and gives those removed.
    pub fn prune(&self) -> io::Result<Vec<CacheEntry>> {
        let mut total = 0;
        let mut excess = self.entries();
        excess.retain(|entry| {
            total += entry.size;
            total > self.limit
        });
        excess.iter().try_for_each(|entry| self.remove(entry)).map(|()| excess)
    }
}
