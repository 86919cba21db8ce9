//! Finds the debug information that was stripped from a binary.

use super::search::{Search, Verdict};
use super::{DEBUG_DIRECTORY, Finder};
use crate::cache::FileKind;
use crate::elf::Elf;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

impl Finder {
    /// The separate debug file of a binary.
    pub fn debug_file(&self, elf: &Elf) -> Option<Elf> {
        let search = Search { what: "debug file", subject: &elf.path };
        let installed = elf.build_id().and_then(|id| search.first_with_id(self.paths_by_build_id(id), id));
        installed
            .or_else(|| self.held.as_ref()?.debug_file(elf))
            .or_else(|| self.by_debug_link(&search, elf))
            .or_else(|| self.by_path(&search, elf))
            .or_else(|| self.fetch(elf.build_id()?, &elf.path, FileKind::Debug))
            .or_else(|| self.unstripped_copy(&search, elf.build_id()?))
    }

    /// Stripping leaves the build id, so the same build may have been recorded with its names.
    fn unstripped_copy(&self, search: &Search, id: &[u8]) -> Option<Elf> {
        let judge = |copy: &Elf| match copy.section(".symtab") {
            Some(_) => Verdict::by_build_id(copy, id),
            None => Verdict::Different("it is stripped too"),
        };
        self.cached(id, FileKind::Binary).find_map(|path| search.try_path(&path, judge).ok())
    }

    /// Installed under `--symfs` or on this machine, or in a cache.
    pub(super) fn paths_by_build_id(&self, id: &[u8]) -> impl Iterator<Item = PathBuf> {
        let (first, rest) = id.split_at(id.len().min(1));
        let [first, rest] = [first, rest].map(hex::encode);
        let installed = PathBuf::from(format!("{DEBUG_DIRECTORY}/.build-id/{first}/{rest}.debug"));
        let mut paths = vec![self.rooted(&installed), installed];
        paths.dedup();
        paths.into_iter().chain(self.cached(id, FileKind::Debug))
    }

    /// Some distributions install it at the binary's own path below the debug directory, and give that no link.
    fn by_path(&self, search: &Search, elf: &Elf) -> Option<Elf> {
        let name = elf.path.file_name()?;
        let paths = self.in_debug_directory(elf.path.parent()?).map(|folder| folder.join(name));
        search.first_with_id(paths.flat_map(|path| [path.with_added_extension("debug"), path]), elf.build_id()?)
    }

    /// By the name in `.gnu_debuglink`, which ends with a checksum of the debug file.
    fn by_debug_link(&self, search: &Search, elf: &Elf) -> Option<Elf> {
        let link = elf.section_bytes(".gnu_debuglink")?;
        let name = OsStr::from_bytes(link.split(|byte| *byte == 0).next()?);
        let checksum = object::Endian::read_u32(elf.endian, *link.last_chunk()?);
        let judge = |candidate: &Elf| {
            // A debug file may have the binary's name, and then the first candidate is the binary.
            if candidate.contents() == elf.contents() {
                return Verdict::Different("it is the binary itself");
            }
            match elf.build_id().filter(|_| candidate.build_id().is_some()) {
                Some(id) => Verdict::by_build_id(candidate, id),
                None if crc32fast::hash(candidate.contents()) == checksum => Verdict::Same("its checksum matches"),
                None => Verdict::Different("its checksum differs"),
            }
        };
        let folder = elf.path.parent()?;
        let folders = [folder.to_owned(), folder.join(".debug")];
        folders
            .into_iter()
            .chain(self.in_debug_directory(folder))
            .find_map(|folder| search.try_path(&folder.join(name), judge).ok())
    }

    /// `/usr/lib/debug/usr/bin` for `/usr/bin`, where both may be under `--symfs`. Then `/usr/lib/debug/bin`, since a
    /// package may know its files by the links that lead into `/usr`.
    fn in_debug_directory<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = PathBuf> {
        let from_symfs = self.symfs.as_ref().and_then(|root| folder.strip_prefix(root).ok());
        let relative = from_symfs.or(folder.strip_prefix("/").ok()).unwrap_or(folder);
        let both = [relative].into_iter().chain(relative.strip_prefix("usr").ok());
        both.map(|relative| self.rooted(&Path::new(DEBUG_DIRECTORY).join(relative)))
    }
}
