//! The files of one run, under their names. They are finished in turn, on another thread, while the next is being
//! written.
//!
//! A name with a time in it means a whole file. So a file keeps the plain name until it is finished, and meanwhile the
//! later ones are drafts.

use super::open_file::{ClosedFile, FinishedFile};
use super::settings::RecordSettings;
use crate::threads;
use oxperf_base::{Error, Result};
use oxperf_rewrite::OutputFile;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

/// A whole file, under its final name.
pub struct NamedFile {
    pub path: PathBuf,
    pub finished: FinishedFile,
}

struct FileNames {
    settings: RecordSettings,
    /// Has the plain name.
    current: OutputFile,
    /// The finished files that are kept, if their number is limited; the oldest first.
    kept: VecDeque<PathBuf>,
}

/// `path` with the local time after it, down to hundredths of a second.
fn name_with_time(path: &Path, time: SystemTime) -> PathBuf {
    let time = chrono::DateTime::<chrono::Local>::from(time);
    path.with_added_extension(format!("{}{:02}", time.format("%Y%m%d%H%M%S"), time.timestamp_subsec_millis() / 10))
}

impl FileNames {
    /// Gives the current file its final name.
    fn add_time_to_current(&mut self) -> Result<PathBuf> {
        let mut time = SystemTime::now();
        while name_with_time(self.current.path(), time).exists() {
            time += Duration::from_millis(10);
        }
        let path = name_with_time(self.current.path(), time);
        self.current.rename(path.clone())?;
        Ok(path)
    }

    fn delete_oldest(&mut self, newest: &Path) {
        let Some(most) = self.settings.rotation.most_files else { return };
        self.kept.push_back(newest.to_owned());
        while self.kept.len() > most
            && let Some(oldest) = self.kept.pop_front()
        {
            _ = std::fs::remove_file(oldest);
        }
    }

    fn finish_last(&mut self, file: ClosedFile) -> Result<NamedFile> {
        let finished = file.finish(&self.settings)?;
        if !self.settings.renames_files() {
            return Ok(NamedFile { path: self.settings.path.clone(), finished });
        }
        let path = self.add_time_to_current()?;
        self.delete_oldest(&path);
        Ok(NamedFile { path, finished })
    }

    /// Finishes the current file, and gives its name to `next`. Whatever fails, neither is deleted.
    fn finish_before(&mut self, file: ClosedFile, mut next: OutputFile) -> Result<NamedFile> {
        let named = self.finish_last(file).and_then(|named| next.publish().map(|()| named));
        if let Err(error) = named {
            let Some(draft) = next.keep_draft() else { return Err(error) };
            return Err(error.prefixed(format_args!("samples are in {}, since", draft.display())));
        }
        self.current = next;
        named
    }
}

struct Finished {
    names: FileNames,
    outcome: Result<NamedFile>,
}

/// A file that has ended, with the one that follows it.
struct EndedFile {
    file: ClosedFile,
    next: OutputFile,
}

/// Gives each file of a run the rest of its header, and its name.
pub struct FileSeries {
    /// While no file is being finished.
    names: Option<FileNames>,
    finisher: Option<JoinHandle<Finished>>,
    /// Those that have ended while an earlier one was being finished.
    waiting: VecDeque<EndedFile>,
}

impl FileSeries {
    pub fn new(first: OutputFile, settings: RecordSettings) -> Self {
        let names = FileNames { settings, current: first, kept: VecDeque::new() };
        Self { names: Some(names), finisher: None, waiting: VecDeque::new() }
    }

    fn take_names(&mut self) -> Result<FileNames> {
        self.names.take().ok_or_else(|| Error::new("the recording has already failed"))
    }

    /// Gives the first file its name.
    pub fn publish_first(&mut self) -> Result<()> {
        match &mut self.names {
            Some(names) => names.current.publish(),
            None => Ok(()),
        }
    }

    /// The number of files that have ended, and are not yet whole.
    pub fn unfinished(&self) -> usize {
        self.waiting.len() + usize::from(self.finisher.is_some())
    }

    /// Has the latest file finished, after those before it. `next` follows it.
    pub fn finish_in_background(&mut self, file: ClosedFile, next: OutputFile) -> Result<()> {
        self.waiting.push_back(EndedFile { file, next });
        if self.finisher.is_none() { self.start_finisher() } else { Ok(()) }
    }

    fn start_finisher(&mut self) -> Result<()> {
        let Some(EndedFile { file, next }) = self.waiting.pop_front() else { return Ok(()) };
        let mut names = self.take_names()?;
        self.finisher = Some(threads::spawn("oxperf-finish", move || {
            let outcome = names.finish_before(file, next);
            Finished { names, outcome }
        })?);
        Ok(())
    }

    /// After a failure, the files that were waiting stay under the names of their drafts.
    fn keep_waiting_files(&mut self, mut error: Error) -> Error {
        for EndedFile { mut next, .. } in self.waiting.drain(..) {
            if let Some(draft) = next.keep_draft() {
                error = error.prefixed(format_args!("later samples are in {}, and", draft.display()));
            }
        }
        error
    }

    /// The file that was being finished, if it is whole by now.
    pub fn poll(&mut self) -> Result<Option<NamedFile>> {
        if self.finisher.as_ref().is_some_and(JoinHandle::is_finished) { self.wait() } else { Ok(None) }
    }

    /// The file that was being finished, if there is one, as soon as it is whole.
    pub fn wait(&mut self) -> Result<Option<NamedFile>> {
        let Some(finisher) = self.finisher.take() else { return Ok(None) };
        let Finished { names, outcome } = threads::join(finisher);
        self.names = Some(names);
        let named = outcome.and_then(|named| self.start_finisher().map(|()| named));
        named.map(Some).map_err(|error| self.keep_waiting_files(error))
    }

    /// Finishes the last file on this thread. All others must be whole.
    pub fn finish_last(&mut self, file: ClosedFile) -> Result<NamedFile> {
        self.take_names()?.finish_last(file)
    }
}

impl Drop for FileSeries {
    /// After an error elsewhere, the files still get their names.
    fn drop(&mut self) {
        while let Ok(Some(_)) = self.wait() {}
    }
}
