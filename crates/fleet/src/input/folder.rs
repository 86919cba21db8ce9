//! Finds the Parquet files in a folder, leaving out those whose paths show that they cannot match.

use crate::layout;
use crate::scope::Conditions;
use std::collections::{BTreeSet, HashSet, VecDeque};
use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Listing {
    /// In the order of their paths.
    pub files: Vec<PathBuf>,
    pub unreadable: Vec<(PathBuf, io::Error)>,
    /// The keys in the names of the folders that were left out.
    pub keys_passed_over: BTreeSet<String>,
    pub has_passed_over_times: bool,
    /// By device and inode, since links can lead in a circle, or to one file twice.
    seen: HashSet<(u64, u64)>,
    /// They are followed last, so that a file is read by its own path, which has its labels.
    links: VecDeque<PathBuf>,
}

/// Engines name their drafts and their notes so.
fn is_hidden(name: &OsStr) -> bool {
    name.to_string_lossy().starts_with(['.', '_'])
}

fn is_named_parquet(path: &Path) -> bool {
    path.to_string_lossy().ends_with(".parquet")
}

/// Whether a file, which need not exist yet, would be read with a folder.
pub fn would_be_read(file: &Path, folder: &Path) -> bool {
    let below = || {
        let by_parent = || Some(std::path::absolute(file).ok()?.parent()?.canonicalize().ok()?.join(file.file_name()?));
        let whole = file.canonicalize().ok().or_else(by_parent)?;
        Some(whole.strip_prefix(folder.canonicalize().ok()?).ok()?.to_owned())
    };
    !folder.join("data").is_file() && below().is_some_and(|path| is_named_parquet(&path) && !path.iter().any(is_hidden))
}

impl Listing {
    pub fn of(folder: &Path, conditions: &Conditions) -> io::Result<Self> {
        let mut listing = Self::default();
        listing.is_new(&folder.metadata()?);
        listing.add_folder(folder, conditions)?;
        while let Some(link) = listing.links.pop_front() {
            listing.add(link, conditions);
        }
        listing.files.sort_unstable();
        Ok(listing)
    }

    /// Whether it has found anything, or might have with other conditions.
    pub fn is_of_fleet(&self) -> bool {
        !self.files.is_empty() || !self.keys_passed_over.is_empty() || self.has_passed_over_times
    }

    fn is_new(&mut self, status: &std::fs::Metadata) -> bool {
        self.seen.insert((status.dev(), status.ino()))
    }

    fn can_match(&mut self, name: &str, conditions: &Conditions) -> bool {
        let times = layout::day_of_folder(name).or_else(|| layout::start_in_name(name));
        if times.is_some_and(|times| !conditions.allows_some_of(&times)) {
            self.has_passed_over_times = true;
            return false;
        }
        let label = layout::partitions(Path::new(name)).pop().filter(|_| !name.ends_with(".parquet"));
        let Some((key, _)) = label.filter(|(key, value)| !conditions.allows(key, value)) else { return true };
        self.keys_passed_over.insert(key);
        false
    }

    fn add_folder(&mut self, folder: &Path, conditions: &Conditions) -> io::Result<()> {
        let mut entries = folder.read_dir()?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_cached_key(std::fs::DirEntry::file_name);
        for entry in entries {
            let name = entry.file_name();
            if is_hidden(&name) || !self.can_match(&name.to_string_lossy(), conditions) {
                continue;
            }
            if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                self.links.push_back(entry.path());
            } else {
                self.add(entry.path(), conditions);
            }
        }
        Ok(())
    }

    fn add(&mut self, path: PathBuf, conditions: &Conditions) {
        let added = path.metadata().and_then(|status| {
            if status.is_dir() && self.is_new(&status) {
                self.add_folder(&path, conditions)?;
            } else if status.is_file() && is_named_parquet(&path) && self.is_new(&status) {
                self.files.push(path.clone());
            }
            Ok(())
        });
        // An agent deletes its oldest files at any time.
        self.unreadable
            .extend(added.err().filter(|error| error.kind() != io::ErrorKind::NotFound).map(|error| (path, error)));
    }
}
