//! The file that a recording goes to. An older recording is set aside only once the new one has started.

use oxperf_base::text::printable;
use oxperf_base::{Error, Result};
use oxperf_format::write::Destination;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use tempfile::TempPath;

/// Stands for standard output.
const STANDARD_OUTPUT: &str = "-";

/// The name of a recording that is being written. Dropping it before it is published deletes what was written.
pub struct OutputFile {
    path: PathBuf,
    /// Where a regular file is until it is published.
    draft: Option<TempPath>,
}

fn cannot_create(path: &Path, error: io::Error) -> Error {
    Error::io(format_args!("cannot create {}", printable(&path.to_string_lossy())), error)
}

fn standard_output() -> Result<Destination> {
    if io::stdout().is_terminal() {
        return Err(Error::new("a recording is not text, and standard output is a terminal")
            .help("pipe it into `oxperf report -i -`, or name a file"));
    }
    Ok(Destination::Pipe(Box::new(File::from(io::stdout().as_fd().try_clone_to_owned()?))))
}

/// Opens a device or a FIFO, which is written to where it is. `None` for what is replaced: a regular file, or the
/// folder of a recording that perf made with `--threads`.
fn open_in_place(path: &Path) -> io::Result<Option<Destination>> {
    let Ok(existing) = path.metadata() else { return Ok(None) };
    if existing.is_file() || path.join("data").is_file() {
        return Ok(None);
    }
    let file = File::options().write(true).open(path)?;
    if existing.file_type().is_block_device() {
        Ok(Some(Destination::File(file)))
    } else {
        Ok(Some(Destination::Pipe(Box::new(file))))
    }
}

/// Creates `NAME.RANDOM.new` beside `path`, so that a rename can publish it.
fn create_draft(path: &Path) -> io::Result<(File, TempPath)> {
    // `file_name` overlooks a last slash or dot, which would make the rename fail once the command is running.
    let is_last = |name: &&OsStr| path.as_os_str().as_bytes().ends_with(name.as_bytes());
    let mut prefix = path.file_name().filter(is_last).ok_or(io::ErrorKind::InvalidFilename)?.to_owned();
    prefix.push(".");
    let folder = path.parent().unwrap_or(Path::new(""));
    let create = |draft: &Path| File::options().read(true).write(true).create_new(true).mode(0o600).open(draft);
    Ok(tempfile::Builder::new().prefix(&prefix).suffix(".new").make_in(folder, create)?.into_parts())
}

impl OutputFile {
    /// Opens where the recording will be written. `-` is standard output.
    pub fn create(path: &Path) -> Result<(Self, Destination)> {
        let failed =
            |error| cannot_create(path, error).help("name a file in a folder that you may write to, with `-o FILE`");
        let in_place = Self { path: path.to_owned(), draft: None };
        if path == Path::new(STANDARD_OUTPUT) {
            return Ok((in_place, standard_output()?));
        }
        if let Some(destination) = open_in_place(path).map_err(failed)? {
            return Ok((in_place, destination));
        }
        // A link stays, and its target is replaced.
        let path = match path.canonicalize() {
            Ok(target) if path.is_symlink() => target,
            _ => path.to_owned(),
        };
        let (file, draft) = create_draft(&path).map_err(failed)?;
        Ok((Self { path, draft: Some(draft) }, Destination::File(file)))
    }

    /// The name that it has once it is published.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where a regular file is until it is published.
    pub fn draft(&self) -> Option<&Path> {
        self.draft.as_deref()
    }

    /// Gives the file its name. What had that name is kept, with `.old` after it.
    pub fn publish(&mut self) -> Result<()> {
        if self.draft.is_some() && self.path.metadata().is_ok_and(|existing| existing.len() > 0) {
            let old = self.path.with_added_extension("old");
            std::fs::rename(&self.path, &old).map_err(|error| {
                Error::io(format_args!("cannot keep the last recording as {}", old.display()), error)
                    .help("move it away, or name another file with `-o FILE`")
            })?;
        }
        let Some(draft) = self.draft.take() else { return Ok(()) };
        draft.persist(&self.path).map_err(|failure| {
            self.draft = Some(failure.path);
            cannot_create(&self.path, failure.error)
        })
    }

    /// Leaves what has been written under the draft's name, for when it cannot be published. Gives that name.
    pub fn keep_draft(&mut self) -> Option<PathBuf> {
        self.draft.take()?.keep().ok()
    }

    /// Gives a published file another name.
    pub fn rename(&mut self, path: PathBuf) -> Result<()> {
        std::fs::rename(&self.path, &path).map_err(|error| cannot_create(&path, error))?;
        self.path = path;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use oxperf_base::machine::list_folder;
    use std::io::Write;

    fn draft_with(contents: &str, path: &Path) -> OutputFile {
        let (output, Destination::File(mut file)) = OutputFile::create(path).unwrap() else { panic!("not a file") };
        file.write_all(contents.as_bytes()).unwrap();
        output
    }

    #[test]
    fn the_last_recording_is_untouched_until_the_next_is_published_and_then_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("perf.data");
        std::fs::write(&path, "first").unwrap();
        drop(draft_with("abandoned", &path));
        assert_eq!(list_folder(folder.path()), ["perf.data"]);

        let mut second = draft_with("second", &path);
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "first");
        second.publish().unwrap();
        second.publish().unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "second");
        assert_eq!(std::fs::read_to_string(folder.path().join("perf.data.old")).unwrap(), "first");
        assert_eq!(list_folder(folder.path()).len(), 2);
    }

    #[test]
    fn a_link_stays_and_its_target_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let [link, target] = ["link", "target"].map(|name| folder.path().join(name));
        std::fs::write(&target, "").unwrap();
        std::os::unix::fs::symlink(&target, &link).unwrap();
        draft_with("new", &link).publish().unwrap();
        assert!(link.is_symlink());
        assert_eq!(std::fs::read_to_string(&target).unwrap(), "new");
    }

    #[test]
    fn the_name_of_a_folder_is_refused_at_once() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["absent/", "absent/.", "absent/.."] {
            let error = OutputFile::create(&folder.path().join(name)).err().unwrap();
            assert!(error.to_string().contains("help: name a file"), "{error}");
        }
        assert_eq!(list_folder(folder.path()).len(), 0);
    }

    #[test]
    fn a_missing_folder_is_an_error_with_its_number() {
        let error = OutputFile::create(Path::new("/absent/perf.data")).err().unwrap();
        assert_eq!(error.errno(), Some(2));
        assert!(error.to_string().starts_with("cannot create /absent/perf.data"), "{error}");
    }
}
