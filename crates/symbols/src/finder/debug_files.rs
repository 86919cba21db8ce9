//! Finds the debug information that was stripped from a binary.

use super::search::{Missing, Search, Verdict};
use super::{DEBUG_DIRECTORY, Finder};
use crate::cache::FileKind;
use crate::elf::Elf;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

impl Finder {
    /// The separate debug file of a binary.
    pub(crate) fn debug_file(&self, elf: &Elf) -> Option<Elf> {
        let search = Search { what: "debug file", subject: &elf.path };
        let installed = elf.build_id().and_then(|id| self.by_build_id(&search, id));
        installed
            .or_else(|| self.by_debug_link(&search, elf))
            .or_else(|| self.fetch(elf.build_id()?, &elf.path, FileKind::Debug))
    }

    /// The file into which dwz moved part of a file's debug information. `None` if it moved nothing.
    pub(crate) fn supplement(&self, elf: &Elf) -> Result<Option<Elf>, Missing> {
        let Some(link) = elf.section_bytes(".gnu_debugaltlink") else { return Ok(None) };
        let Some(end_of_name) = memchr::memchr(0, &link) else { return Ok(None) };
        let name = Path::new(OsStr::from_bytes(&link[..end_of_name]));
        let id = &link[end_of_name + 1..];
        let path = if name.is_absolute() {
            self.rooted(name)
        } else {
            // From where the file really is: one that was found by its build id is often a link.
            elf.path.canonicalize().as_ref().unwrap_or(&elf.path).with_file_name(name)
        };

        let search = Search { what: "dwz file", subject: &elf.path };
        let found = search
            .first_with_id([path.clone()], id)
            .or_else(|| self.by_build_id(&search, id))
            .or_else(|| self.fetch(id, &path, FileKind::Debug));
        found.map(Some).ok_or(Missing::Absent)
    }

    /// Installed under `--symfs` or on this machine, or in a cache.
    fn by_build_id(&self, search: &Search, id: &[u8]) -> Option<Elf> {
        let (first, rest) = id.split_first()?;
        let installed = PathBuf::from(format!("{DEBUG_DIRECTORY}/.build-id/{first:02x}/{}.debug", hex::encode(rest)));
        let mut paths = vec![self.rooted(&installed), installed];
        paths.dedup();
        search.first_with_id(paths.into_iter().chain(self.cached(id, FileKind::Debug)), id)
    }

    /// By the name in `.gnu_debuglink`, which ends with a checksum of the debug file.
    fn by_debug_link(&self, search: &Search, elf: &Elf) -> Option<Elf> {
        let link = elf.section_bytes(".gnu_debuglink")?;
        let name = OsStr::from_bytes(link.split(|byte| *byte == 0).next()?);
        let checksum = object::Endian::read_u32(elf.endian, *link.last_chunk()?);
        let judge = |candidate: &Elf| {
            // A debug file may have the binary's name, and then the first candidate is the binary.
            if candidate.contents().len() == elf.contents().len() {
                return Verdict::Different("it has the size of the binary itself");
            }
            match elf.build_id() {
                Some(id) => Verdict::by_build_id(candidate, id),
                None if crc32fast::hash(candidate.contents()) == checksum => Verdict::Same("its checksum matches"),
                None => Verdict::Different("its checksum differs"),
            }
        };
        let folder = elf.path.parent()?;
        let folders = [folder.to_owned(), folder.join(".debug"), self.in_debug_directory(folder)];
        folders.iter().find_map(|folder| search.try_path(&folder.join(name), judge).ok())
    }

    /// `/usr/lib/debug/usr/bin` for `/usr/bin`, where both may be under `--symfs`.
    fn in_debug_directory(&self, folder: &Path) -> PathBuf {
        let from_symfs = self.symfs.as_ref().and_then(|root| folder.strip_prefix(root).ok());
        let relative = from_symfs.or(folder.strip_prefix("/").ok()).unwrap_or(folder);
        self.rooted(&Path::new(DEBUG_DIRECTORY).join(relative))
    }
}
