//! Finds the file that a recording means, and its debug information. A file of another build is never used.

use crate::cache::{self, Cache, FileKind};
use crate::debuginfod::Debuginfod;
use crate::elf::Elf;
use crate::kernel;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fmt, io};

const DEBUG_DIRECTORY: &str = "/usr/lib/debug";

/// What is known about a file that was mapped.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    pub path: PathBuf,
    pub build_id: Option<Vec<u8>>,
    /// See [`Elf::fingerprint`].
    pub fingerprint: Option<Vec<u8>>,
    /// The last resorts, for a recording that has neither of those.
    pub inode: Option<u64>,
    pub recorded_by: Option<SystemTime>,
    /// Where the process that mapped it can be asked for it, while it lives.
    pub live_paths: Vec<PathBuf>,
}

/// Why a file gives no names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Missing {
    Absent,
    Changed,
    Unreadable(String),
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Absent => "not found",
            Self::Changed => "not the build that was recorded",
            Self::Unreadable(reason) => reason,
        })
    }
}

/// Where to look.
#[derive(Debug, Default)]
pub struct Finder {
    /// A folder that stands for the root of the recorded machine.
    pub symfs: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    pub vmlinux: Option<PathBuf>,
    pub cache: Option<Cache>,
    /// perf's own cache, which is only read.
    pub perf_cache: Option<PathBuf>,
    pub debuginfod: Option<Debuginfod>,
}

impl Finder {
    /// Looks in the usual places for this user.
    pub fn from_environment() -> Self {
        Self {
            cache: Cache::default_directory().map(|directory| Cache { directory, limit: cache::DEFAULT_LIMIT }),
            perf_cache: std::env::var_os("HOME").map(|home| Path::new(&home).join(".debug")),
            debuginfod: Debuginfod::from_environment(),
            ..Self::default()
        }
    }

    /// The same places, but never a server: for callers that cannot wait for one.
    #[must_use]
    pub fn offline(self) -> Self {
        Self { debuginfod: None, ..self }
    }

    /// A path of the recorded machine, on this one.
    pub fn rooted(&self, path: &Path) -> PathBuf {
        match &self.symfs {
            Some(root) => root.join(path.strip_prefix("/").unwrap_or(path)),
            None => path.to_owned(),
        }
    }

    /// Copies in the caches. perf pads short ids in old recordings, but not in its cache.
    pub fn cached(&self, id: &[u8], kind: FileKind) -> impl Iterator<Item = PathBuf> {
        let in_perf_cache =
            self.perf_cache.iter().map(move |directory| Cache::link(directory, id).join(kind.file_name()));
        self.cache.iter().filter_map(move |cache| cache.find(id, kind)).chain(in_perf_cache)
    }

    pub fn binary(&self, wanted: &Wanted) -> Result<Elf, Missing> {
        let id = wanted.build_id.as_deref().or(wanted.fingerprint.as_deref());
        let open = |path: &Path| match Elf::open(path) {
            Ok(elf) if self.is_wanted(&elf, wanted) => Ok(elf),
            Ok(_) => Err(Missing::Changed),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Err(Missing::Absent)
            }
            Err(error) => Err(Missing::Unreadable(error.to_string())),
        };
        let live = || wanted.live_paths.iter().find_map(|path| open(path).ok());
        // Without an id, only the process itself knows which file it has mapped.
        let in_place = id.is_none().then(live).flatten().map_or_else(|| open(&self.rooted(&wanted.path)), Ok);
        let mut elf = match in_place {
            Ok(elf) if !elf.is_damaged => elf,
            _ => {
                let flat = self.symfs.iter().filter_map(|root| Some(root.join(wanted.path.file_name()?)));
                let elsewhere =
                    id.and_then(|id| flat.chain(self.cached(id, FileKind::Binary)).find_map(|path| open(&path).ok()));
                let fetched = || self.fetch(wanted.build_id.as_deref()?, &wanted.path, FileKind::Binary);
                elsewhere.or_else(live).or_else(fetched).map_or(in_place, Ok)?
            }
        };
        // Debug files are looked for beside the original.
        elf.path = self.rooted(&wanted.path);
        Ok(elf)
    }

    fn is_wanted(&self, elf: &Elf, wanted: &Wanted) -> bool {
        use std::os::unix::fs::MetadataExt;
        match (&wanted.build_id, &wanted.fingerprint) {
            (Some(id), _) => elf.has_build_id(id),
            (None, Some(fingerprint)) => elf.fingerprint() == *fingerprint,
            // The user vouches for the files under `--symfs`, which are copies.
            (None, None) if self.symfs.is_some() => true,
            (None, None) => elf.path.metadata().is_ok_and(|file| {
                let is_newer = wanted
                    .recorded_by
                    .zip(file.modified().ok())
                    .is_some_and(|(recorded, modified)| modified > recorded);
                !is_newer && wanted.inode.is_none_or(|inode| inode == file.ino())
            }),
        }
    }

    /// `is_same_kernel` vouches for our own vdso where the recording gives no build id.
    pub fn vdso(&self, build_id: Option<&[u8]>, is_same_kernel: bool) -> Result<Elf, Missing> {
        let own = kernel::running_vdso();
        let own = own.filter(|own| build_id.map_or(is_same_kernel, |id| own.has_build_id(id)));
        own.or_else(|| first_with_id(self.cached(build_id?, FileKind::Vdso), build_id?)).ok_or(Missing::Absent)
    }

    /// The uncompressed kernel, from `--vmlinux` or where distributions install it.
    pub fn kernel_image(&self, build_id: Option<&[u8]>, release: &str) -> Result<Elf, Missing> {
        if let Some(path) = &self.vmlinux {
            let elf = Elf::open(path).map_err(|error| Missing::Unreadable(error.to_string()))?;
            return if build_id.is_none_or(|id| elf.has_build_id(id)) { Ok(elf) } else { Err(Missing::Changed) };
        }
        let id = build_id.ok_or(Missing::Absent)?;
        let installed = [
            format!("/boot/vmlinux-{release}"),
            format!("{DEBUG_DIRECTORY}/boot/vmlinux-{release}"),
            format!("{DEBUG_DIRECTORY}/lib/modules/{release}/vmlinux"),
            format!("/lib/modules/{release}/build/vmlinux"),
        ];
        let installed = installed.iter().map(|path| self.rooted(Path::new(path)));
        first_with_id(installed.chain(self.cached(id, FileKind::Binary)), id).ok_or(Missing::Absent)
    }

    fn by_build_id(&self, id: &[u8]) -> Option<Elf> {
        let (first, rest) = id.split_first()?;
        let installed = PathBuf::from(format!("{DEBUG_DIRECTORY}/.build-id/{first:02x}/{}.debug", hex::encode(rest)));
        first_with_id([self.rooted(&installed), installed].into_iter().chain(self.cached(id, FileKind::Debug)), id)
    }

    pub(crate) fn debug_file(&self, elf: &Elf) -> Option<Elf> {
        elf.build_id()
            .and_then(|id| self.by_build_id(id))
            .or_else(|| self.by_debug_link(elf))
            .or_else(|| self.fetch(elf.build_id()?, &elf.path, FileKind::Debug))
    }

    fn fetch(&self, id: &[u8], original: &Path, kind: FileKind) -> Option<Elf> {
        let elf = self.debuginfod.as_ref()?.fetch(id, original, kind == FileKind::Debug)?;
        if let Some(cache) = self.cache.as_ref().filter(|cache| elf.contents().len() as u64 <= cache.limit) {
            // Without a copy it is only fetched again.
            _ = cache.add(id, original, kind, &mut elf.contents()).and_then(|_| cache.prune());
        }
        Some(elf)
    }

    fn by_debug_link(&self, elf: &Elf) -> Option<Elf> {
        let link = elf.section_bytes(".gnu_debuglink")?;
        let name = OsStr::from_bytes(link.split(|byte| *byte == 0).next()?);
        let checksum = object::Endian::read_u32(elf.endian, *link.last_chunk()?);
        let folder = elf.path.parent()?;
        let recorded_folder = self.symfs.as_ref().and_then(|root| folder.strip_prefix(root).ok());
        let mirrored =
            Path::new(DEBUG_DIRECTORY).join(recorded_folder.or(folder.strip_prefix("/").ok()).unwrap_or(folder));
        let candidates = [folder.to_owned(), folder.join(".debug"), self.rooted(&mirrored)];
        candidates.iter().filter_map(|folder| Elf::open(&folder.join(name)).ok()).find(|debug| {
            let is_other_file = debug.contents().len() != elf.contents().len();
            is_other_file
                && elf
                    .build_id()
                    .map_or_else(|| crc32fast::hash(debug.contents()) == checksum, |id| debug.has_build_id(id))
        })
    }

    /// The file that dwz made, or `Some(None)` if there should be one and it is missing.
    pub(crate) fn supplement(&self, elf: &Elf) -> Option<Option<Elf>> {
        let link = elf.section_bytes(".gnu_debugaltlink")?;
        let (name, id) = link.split_at(memchr::memchr(0, &link)?);
        let (name, id) = (Path::new(OsStr::from_bytes(name)), &id[1..]);
        let real_path = elf.path.canonicalize().unwrap_or_else(|_| elf.path.clone());
        let named = if name.is_absolute() { self.rooted(name) } else { real_path.with_file_name(name) };
        Some(
            first_with_id([&named].into_iter().cloned(), id)
                .or_else(|| self.by_build_id(id))
                .or_else(|| self.fetch(id, &named, FileKind::Debug)),
        )
    }
}

fn first_with_id(paths: impl IntoIterator<Item = PathBuf>, id: &[u8]) -> Option<Elf> {
    paths.into_iter().filter_map(|path| Elf::open(&path).ok()).find(|elf| elf.has_build_id(id))
}
