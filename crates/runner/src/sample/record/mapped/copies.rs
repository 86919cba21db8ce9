//! Copies sampled files into the cache, so that a recording keeps its names when they change.

use oxperf_base::Diagnostic;
use oxperf_symbols::cache::{Cache, FileKind};
use oxperf_symbols::elf::Elf;
use std::fs::File;
use std::io;

/// Copying a compiler's libraries would cost more than the rest of its recording, so larger files are linked if they
/// can be.
const LARGEST_PLAIN_COPY: usize = 64 << 20;

/// Makes the copies of one recording, and keeps any failure for a single warning.
pub struct Copier<'a> {
    /// `None` if no copies are wanted.
    cache: Option<&'a Cache>,
    has_copied: bool,
    last_failure: Option<io::Error>,
}

impl<'a> Copier<'a> {
    pub fn new(cache: Option<&'a Cache>) -> Self {
        Self { cache, has_copied: false, last_failure: None }
    }

    /// Keeps `elf` under `id`, unless it is there already or would not fit. `file` is what it was read from.
    pub fn copy(&mut self, id: &[u8], kind: FileKind, elf: &Elf, file: Option<&File>) {
        let Some(cache) = self.cache else { return };
        let mut contents = elf.contents();
        // A smaller file of the same build is a stripped one.
        let is_as_good =
            |copy: std::path::PathBuf| copy.metadata().is_ok_and(|copy| copy.len() >= contents.len() as u64);
        if contents.len() as u64 > cache.limit || cache.find(id, kind).is_some_and(is_as_good) {
            return;
        }
        log::debug!("keeping a copy of {}", elf.path.display());
        self.has_copied = true;
        if let Some(file) = file
            && contents.len() > LARGEST_PLAIN_COPY
            && cache.add_link(id, &elf.path, kind, file).is_ok()
        {
            return;
        }
        if let Err(error) = cache.add(id, &elf.path, kind, &mut contents) {
            self.last_failure = Some(error);
        }
    }

    /// Brings the cache back within its limit. Gives a warning if anything has failed.
    pub fn finish(self) -> Option<Diagnostic> {
        let cache = self.cache.filter(|_| self.has_copied)?;
        let pruning_failure = cache.prune().err();
        let error = self.last_failure.or(pruning_failure)?;
        Some(Diagnostic::new(
            format!("cannot keep copies of the sampled files in {}: {error}", cache.directory.display()),
            "the recording is whole, but loses their names if they change; `-N` skips this",
        ))
    }
}
