//! Deletes the oldest files that agents have written for this host, and nothing else.

use oxperf_fleet::layout;
use std::collections::BTreeMap;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

/// Others may add and remove files too. Listing a month of them for each new one would cost more than sampling does.
const FILES_BETWEEN_LISTINGS: u32 = 60;

/// What the files may come to. The default is no limit. The newest always stays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// In bytes, of all together.
    pub size: Option<u64>,
    /// Since the start of a file's interval.
    pub age: Option<Duration>,
}

pub struct Retention {
    folder: PathBuf,
    host_folder: String,
    limits: Limits,
    /// Their sizes, by their start and their path.
    files: BTreeMap<(i64, PathBuf), u64>,
    total: u64,
    until_listing: u32,
    deleted: Arc<AtomicU64>,
}

/// Links are not followed, so nothing outside is found.
fn entries(
    folder: &Path,
    is_wanted: fn(&std::fs::FileType) -> bool,
) -> impl Iterator<Item = (String, DirEntry)> + use<> {
    let all = folder.read_dir().into_iter().flatten().flatten();
    let wanted = all.filter(move |entry| entry.file_type().is_ok_and(|kind| is_wanted(&kind)));
    wanted.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry)))
}

/// Also for the draft that a kill can leave on a file system without unnamed files: `NAME.RANDOM.new`.
fn start_of(name: &str) -> Option<i64> {
    let of_draft = name.strip_suffix(".new").and_then(|draft| Some(draft.rsplit_once('.')?.0));
    Some(layout::start_in_name(of_draft.unwrap_or(name))?.start)
}

impl Retention {
    pub fn new(folder: &Path, host: &str, limits: Limits, deleted: Arc<AtomicU64>) -> Self {
        let (folder, host_folder) = (folder.to_owned(), layout::folder_of_host(host));
        Self { folder, host_folder, limits, files: BTreeMap::new(), total: 0, until_listing: 0, deleted }
    }

    fn list(&mut self) {
        self.files.clear();
        self.total = 0;
        let days =
            entries(&self.folder, std::fs::FileType::is_dir).filter(|(name, _)| layout::day_of_folder(name).is_some());
        for (_, day) in days {
            let of_host = day.path().join(&self.host_folder);
            if !of_host.symlink_metadata().is_ok_and(|status| status.is_dir()) {
                continue;
            }
            for (_, file) in entries(&of_host, std::fs::FileType::is_file) {
                self.note(file.path(), file.metadata().map_or(0, |status| status.len()));
            }
        }
    }

    /// Counts a file in, if it has the name that an agent gives.
    pub fn note(&mut self, path: PathBuf, size: u64) {
        let start = path.file_name().and_then(|name| start_of(name.to_str()?));
        if let Some(start) = start.filter(|_| self.limits != Limits::default()) {
            self.total += size;
            self.total -= self.files.insert((start, path), size).unwrap_or(0);
        }
    }

    /// Deletes what is too old, and what a new file of this size leaves no room for.
    pub fn make_room(&mut self, size: u64, now: SystemTime) {
        if self.limits == Limits::default() {
            return;
        }
        if self.until_listing == 0 {
            self.list();
            self.until_listing = FILES_BETWEEN_LISTINGS;
        }
        self.until_listing -= 1;
        let now = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let earliest = self.limits.age.map_or(i64::MIN, |age| now.saturating_sub(age).as_nanos() as i64);
        while let Some(oldest) = self.files.first_entry()
            && (oldest.key().0 < earliest || self.limits.size.is_some_and(|most| self.total + size > most))
        {
            let ((_, path), size) = oldest.remove_entry();
            self.total -= size;
            self.delete(&path);
        }
    }

    fn delete(&self, path: &Path) {
        match std::fs::remove_file(path) {
            Ok(()) => _ = self.deleted.fetch_add(1, Ordering::Relaxed),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
            Err(error) => log::warn!("cannot delete {}, so `--keep` is exceeded: {error}", path.display()),
        }
        // That works only for those that are empty.
        for folder in path.ancestors().skip(1).take(2) {
            _ = std::fs::remove_dir(folder);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn create(folder: &Path, path: impl AsRef<Path>) -> PathBuf {
        let path = folder.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, [0; 100]).unwrap();
        path
    }

    fn path_at(host: &str, hour: u32) -> PathBuf {
        layout::path_of(host, (HOUR * hour).as_nanos() as i64, 7)
    }

    /// Which of the files of the hours 0, 10, 30 and 40 are there after room was made for a fifth at hour 50.
    fn left_with(limits: Limits) -> [bool; 4] {
        let folder = tempfile::tempdir().unwrap();
        let paths = [0, 10, 30, 40].map(|hour| create(folder.path(), path_at("a", hour)));
        Retention::new(folder.path(), "a", limits, Arc::default()).make_room(100, SystemTime::UNIX_EPOCH + 50 * HOUR);
        assert_eq!(folder.path().join("date=1970-01-01").exists(), paths[1].exists());
        paths.map(|path| path.exists())
    }

    #[test]
    fn the_oldest_go_until_every_limit_holds() {
        assert_eq!(left_with(Limits::default()), [true; 4]);
        assert_eq!(left_with(Limits { size: Some(500), age: Some(50 * HOUR) }), [true; 4]);
        assert_eq!(left_with(Limits { size: Some(499), age: None }), [false, true, true, true]);
        assert_eq!(left_with(Limits { size: Some(499), age: Some(25 * HOUR) }), [false, false, true, true]);
    }

    #[test]
    fn only_this_hosts_own_files_are_ever_deleted() {
        let (folder, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let own = create(folder.path(), path_at("a", 1));
        let draft = create(folder.path(), own.with_added_extension("Xy12ab.new"));
        let linked = create(outside.path(), path_at("a", 30));
        std::os::unix::fs::symlink(outside.path().join("date=1970-01-02"), folder.path().join("date=1970-01-02"))
            .unwrap();
        let others = [
            path_at("b", 0),
            own.with_file_name("answer.parquet"),
            own.with_added_extension("bak"),
            Path::new("saved").join(path_at("a", 0)),
            own.file_name().unwrap().into(),
        ];
        let others = others.map(|path| create(folder.path(), path));
        let deleted = Arc::new(AtomicU64::new(0));
        let limits = Limits { size: Some(1), age: None };
        Retention::new(folder.path(), "a", limits, deleted.clone()).make_room(100, SystemTime::now());
        assert!(!own.exists() && !draft.exists() && deleted.load(Ordering::Relaxed) == 2);
        assert!(linked.exists() && others.iter().all(|path| path.exists()));
    }
}
