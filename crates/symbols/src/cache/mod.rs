//! Copies of profiled files by their identity, so that a recording keeps its names after a rebuild.
//!
//! The layout is perf's: `DIR/<path>/<id>/elf`, and a link `DIR/.build-id/<id's first byte>/<the rest>` to that folder.

#[cfg(test)]
mod tests;

use crate::elf::RECORDED_ID_SIZE;
use oxperf_base::parse_size;
use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

/// The most bytes that a cache keeps, unless its user says otherwise.
pub const DEFAULT_LIMIT: u64 = 2 << 30;

/// The folder of the links.
const LINKS: &str = ".build-id";
/// From a link's folder to the top of the cache.
const LINK_TO_TOP: &str = "../..";
/// A copy may be of a file that others must not read.
const PRIVATE_FILE: u32 = 0o600;
const PRIVATE_FOLDER: u32 = 0o700;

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

/// A folder of copies, which several processes may use at once.
#[derive(Clone, Debug)]
pub struct Cache {
    /// Made when the first copy is added.
    pub directory: PathBuf,
    /// The most bytes to keep.
    pub limit: u64,
}

/// The copies that share one identity.
#[derive(Clone, Debug)]
pub struct CacheEntry {
    /// In hexadecimal.
    pub id: String,
    /// Where the file was copied from.
    pub original: PathBuf,
    /// Of all its copies, in bytes.
    pub size: u64,
    /// When one of them was last added or found.
    pub last_used: SystemTime,
    link: PathBuf,
    folder: PathBuf,
}

/// The link to the folder of an identity, in our cache or in perf's.
pub(crate) fn link_path(directory: &Path, id: &[u8]) -> PathBuf {
    let id = &id[..id.len().min(RECORDED_ID_SIZE)];
    let (first, rest) = id.split_at(id.len().min(1));
    // A linker takes an id of one byte too.
    let name = if rest.is_empty() { "-".to_owned() } else { hex::encode(rest) };
    directory.join(LINKS).join(hex::encode(first)).join(name)
}

impl Cache {
    /// The user's cache, with the limit that `OXPERF_CACHE_LIMIT` sets. `directory` replaces the usual one, and
    /// `/dev/null` stands for no cache.
    pub fn from_environment(directory: Option<PathBuf>) -> oxperf_base::Result<Option<Self>> {
        let limit = match std::env::var("OXPERF_CACHE_LIMIT") {
            Ok(text) => parse_size(&text).map_err(|error| error.prefixed("OXPERF_CACHE_LIMIT:"))?,
            Err(_) => DEFAULT_LIMIT,
        };
        let directory = directory.or_else(Self::default_directory).filter(|path| path != Path::new("/dev/null"));
        Ok(directory.map(|directory| Self { directory, limit }))
    }

    /// `$XDG_CACHE_HOME/oxperf`, or `~/.cache/oxperf`.
    pub fn default_directory() -> Option<PathBuf> {
        let absolute_path_in =
            |variable| std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        let caches = match absolute_path_in("XDG_CACHE_HOME") {
            Some(caches) => caches,
            None => absolute_path_in("HOME")?.join(".cache"),
        };
        Some(caches.join("oxperf"))
    }

    /// The path of a copy, if there is one. Counts as using it.
    pub fn find(&self, id: &[u8], kind: FileKind) -> Option<PathBuf> {
        let folder = link_path(&self.directory, id);
        let path = folder.join(kind.file_name());
        if !path.is_file() {
            return None;
        }
        // A cache that cannot be written still serves its copies.
        _ = File::open(folder).and_then(|folder| folder.set_modified(SystemTime::now()));
        Some(path)
    }

    /// Stores a copy, and gives its path. Call [`Self::prune`] when all are added.
    pub fn add(&self, id: &[u8], original: &Path, kind: FileKind, contents: &mut dyn io::Read) -> io::Result<PathBuf> {
        let folder = self.make_folder(id, original)?;
        // Others may be reading the cache, so a copy gets its name only when it is whole.
        let mut draft = tempfile::Builder::new()
            .prefix(&format!("{}.", kind.file_name()))
            .suffix(".partial")
            .make_in(&folder, |path| File::options().write(true).create_new(true).mode(PRIVATE_FILE).open(path))?;
        io::copy(contents, draft.as_file_mut())?;
        let path = folder.join(kind.file_name());
        draft.persist(&path)?;
        Ok(path)
    }

    /// Stores a hard link in the place of a copy, if `file` is still at its path.
    ///
    /// That survives a rebuild, which makes a new file, but not a write to the old one.
    pub fn add_link(&self, id: &[u8], original: &Path, kind: FileKind, file: &File) -> io::Result<()> {
        let identity = |status: fs::Metadata| (status.dev(), status.ino());
        if identity(original.symlink_metadata()?) != identity(file.metadata()?) {
            return Err(io::ErrorKind::NotFound.into());
        }
        fs::hard_link(original, self.make_folder(id, original)?.join(kind.file_name()))
    }

    /// Gives the link to the identity's folder, and makes both if need be.
    fn make_folder(&self, id: &[u8], original: &Path) -> io::Result<PathBuf> {
        let link = link_path(&self.directory, id);
        if link.is_dir() {
            return Ok(link);
        }
        // The path comes from a recording, and must not lead out of the cache.
        let mut relative: PathBuf = original.components().filter(is_plain_name).collect();
        relative.push(hex::encode(id));

        let mut folders = DirBuilder::new();
        folders.recursive(true).mode(PRIVATE_FOLDER);
        folders.create(self.directory.join(&relative))?;
        if let Some(parent) = link.parent() {
            folders.create(parent)?;
        }
        // There may be a link whose folder has gone.
        _ = fs::remove_file(&link);
        match symlink(Path::new(LINK_TO_TOP).join(relative), &link) {
            Ok(()) => Ok(link),
            // Another process was faster.
            Err(_) if link.is_dir() => Ok(link),
            Err(error) => Err(error),
        }
    }

    /// All that it holds, the most recently used first.
    pub fn entries(&self) -> Vec<CacheEntry> {
        let mut entries = Vec::new();
        for folder in children(&self.directory.join(LINKS)) {
            entries.extend(children(&folder).filter_map(|link| self.entry_behind(link)));
        }
        entries.sort_by_key(|entry| Reverse(entry.last_used));
        entries
    }

    /// `None` for a link that leads out of the cache, so that nothing outside it is ever removed.
    fn entry_behind(&self, link: PathBuf) -> Option<CacheEntry> {
        let target = fs::read_link(&link).ok()?;
        let relative = target.strip_prefix(LINK_TO_TOP).ok()?;
        if !relative.components().all(|part| is_plain_name(&part)) {
            return None;
        }
        let folder = self.directory.join(relative);
        let original = relative.parent()?;
        // Such as `[vdso]`.
        let is_pseudo_file = original.to_string_lossy().starts_with('[');
        Some(CacheEntry {
            id: relative.file_name()?.to_string_lossy().into_owned(),
            original: if is_pseudo_file { original.to_owned() } else { Path::new("/").join(original) },
            size: children(&folder).filter_map(|file| file.metadata().ok()).map(|status| status.len()).sum(),
            last_used: folder.metadata().ok()?.modified().ok()?,
            link,
            folder,
        })
    }

    /// Removes an entry's copies, and the folders that this leaves empty.
    pub fn remove(&self, entry: &CacheEntry) -> io::Result<()> {
        fs::remove_file(&entry.link)?;
        fs::remove_dir_all(&entry.folder)?;
        for parent in entry.folder.ancestors().skip(1) {
            // Removing a folder fails unless it is empty.
            if parent == self.directory || fs::remove_dir(parent).is_err() {
                break;
            }
        }
        Ok(())
    }

    /// Removes the least recently used entries until the rest fit the limit, and gives those removed.
    pub fn prune(&self) -> io::Result<Vec<CacheEntry>> {
        let mut removed = Vec::new();
        let mut total_size = 0;
        for entry in self.entries() {
            total_size += entry.size;
            if total_size > self.limit {
                self.remove(&entry)?;
                removed.push(entry);
            }
        }
        Ok(removed)
    }
}

fn is_plain_name(part: &Component) -> bool {
    matches!(part, Component::Normal(_))
}

/// What can be listed of a folder.
fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listing = fs::read_dir(folder).into_iter().flatten();
    listing.filter_map(Result::ok).map(|entry| entry.path())
}
