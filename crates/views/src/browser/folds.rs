//! Which rows, and which branches of their call graphs, are unfolded.

use foldhash::{HashMap, HashSet};

/// A row's cells as text and the names of the branches taken below it, which stay the same in a newer profile.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Path(usize);

/// The paths that have been met. Each is only its last name and the path above it, however deep it is.
#[derive(Default)]
pub(super) struct Folds {
    paths: HashMap<(Option<Path>, String), Path>,
    /// By path; `None` for a row.
    above: Vec<Option<Path>>,
    unfolded: HashSet<Path>,
}

impl Folds {
    /// That of a branch, or without one above it, that of a row.
    pub fn path(&mut self, above: Option<Path>, name: String) -> Path {
        *self.paths.entry((above, name)).or_insert_with(|| {
            self.above.push(above);
            Path(self.above.len() - 1)
        })
    }

    /// All that lead to a path.
    pub fn ancestors(&self, path: Path) -> HashSet<Path> {
        std::iter::successors(self.above[path.0], |path| self.above[path.0]).collect()
    }

    pub fn is_unfolded(&self, path: Path) -> bool {
        self.unfolded.contains(&path)
    }

    /// `label` is asked for only if anything is unfolded.
    pub fn is_row_unfolded(&self, label: impl FnOnce() -> String) -> bool {
        !self.unfolded.is_empty() && self.paths.get(&(None, label())).is_some_and(|path| self.is_unfolded(*path))
    }

    pub fn unfold(&mut self, path: Path) {
        self.unfolded.insert(path);
    }

    pub fn fold(&mut self, path: Path) {
        self.unfolded.remove(&path);
    }
}
