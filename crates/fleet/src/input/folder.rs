//! Finds the Parquet files in a folder, leaving out those whose paths show that they cannot match.

use crate::layout;
use crate::scope::Conditions;
use std::collections::{BTreeSet, HashSet};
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
}

impl Listing {
    pub fn of(folder: &Path, conditions: &Conditions) -> io::Result<Self> {
        let mut listing = Self::default();
        listing.is_new(&folder.metadata()?);
        listing.add_folder(folder, conditions)?;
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
        let mut names = folder.read_dir()?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        names.sort_unstable();
        for name in names {
            let (text, path) = (name.to_string_lossy(), folder.join(&name));
            // Engines name their drafts and their notes so.
            if text.starts_with(['.', '_']) || !self.can_match(&text, conditions) {
                continue;
            }
            let added = path.metadata().and_then(|status| {
                if status.is_dir() && self.is_new(&status) {
                    self.add_folder(&path, conditions)?;
                } else if status.is_file() && text.ends_with(".parquet") && self.is_new(&status) {
                    self.files.push(path.clone());
                }
                Ok(())
            });
            // An agent deletes its oldest files at any time.
            self.unreadable
                .extend(added.err().filter(|error| error.kind() != io::ErrorKind::NotFound).map(|error| (path, error)));
        }
        Ok(())
    }
}
